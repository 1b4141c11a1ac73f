"""`results.sqlite`: one row for each measurement, under the key of all that it depends on."""

import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tuner.model.arguments import Struct
from tuner.model.candidate import Candidate
from tuner.model.canonical import from_json, to_json
from tuner.model.errors import InputError
from tuner.model.launch import Binary
from tuner.model.measurement import Measurement
from tuner.model.problem import Problem
from tuner.model.specs.base import KernelSpec
from tuner.store.records import CampaignResult, GroupResult, ProblemResult, Standing

FILE_NAME = "results.sqlite"
FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE measurements (
    key TEXT PRIMARY KEY, problem TEXT, candidate TEXT, device TEXT, status TEXT, time_us REAL, measurement TEXT);
CREATE TABLE binaries (spec TEXT PRIMARY KEY, key TEXT, symbol TEXT, arguments TEXT, image BLOB);
-- The latest campaign, and which measurements are its own.
CREATE TABLE campaign (record TEXT);
CREATE TABLE groups (grp INTEGER PRIMARY KEY, record TEXT);
CREATE TABLE candidates (grp INTEGER, candidate INTEGER, record TEXT, PRIMARY KEY (grp, candidate));
CREATE TABLE problems (grp INTEGER, problem INTEGER, record TEXT, standing TEXT, PRIMARY KEY (grp, problem));
CREATE TABLE entries (grp INTEGER, problem INTEGER, candidate INTEGER, key TEXT, PRIMARY KEY (grp, problem, candidate));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Store:
    def __init__(self, folder: Path, create: bool = False) -> None:
        path = folder / FILE_NAME
        if not create and not path.is_file():
            raise InputError(f"{folder} is not a run folder: it has no {FILE_NAME}")
        folder.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}")
        if version == 0:
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._db.close()

    def begin(self, campaign: CampaignResult) -> None:
        """Starts a campaign's description afresh. Measurements stay."""
        with self._db:
            for table in ("campaign", "groups", "candidates", "problems", "entries"):
                self._db.execute(f"DELETE FROM {table}")
            self._db.execute("INSERT INTO campaign VALUES (?)", (to_json(replace(campaign, groups=())),))

    def put_group(self, index: int, group: GroupResult) -> None:
        with self._db:
            bare = replace(group, candidates=(), problems=())
            self._db.execute("REPLACE INTO groups VALUES (?, ?)", (index, to_json(bare)))
            rows = ((index, number, to_json(candidate)) for number, candidate in enumerate(group.candidates))
            self._db.executemany("REPLACE INTO candidates VALUES (?, ?, ?)", rows)

    def put_standing(self, place: tuple[int, int], problem: Problem, standing: Standing) -> None:
        with self._db:
            self._db.execute("REPLACE INTO problems VALUES (?, ?, ?, ?)", (*place, to_json(problem), to_json(standing)))

    def find(self, key: str) -> Measurement | None:
        row = self._db.execute("SELECT measurement FROM measurements WHERE key = ?", (key,)).fetchone()
        return from_json(Measurement, row[0]) if row else None

    def put_measurement(
        self,
        place: tuple[int, int, int],
        key: str,
        problem: Problem,
        candidate: Candidate,
        device: str,
        found: Measurement,
    ) -> None:
        row = (key, to_json(problem), to_json(candidate), device, found.status.value, found.time_us, to_json(found))
        with self._db:
            self._db.execute("REPLACE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", (*place, key))

    def put_binaries(self, binaries: Mapping[KernelSpec, Binary]) -> None:
        rows = ((to_json(spec), b.key, b.symbol, to_json(b.arguments), b.image) for spec, b in binaries.items())
        with self._db:
            self._db.executemany("REPLACE INTO binaries VALUES (?, ?, ?, ?, ?)", rows)

    def binary(self, spec: KernelSpec) -> Binary | None:
        """Kept for every kernel of a winner's or a fallback's plan."""
        row = self._db.execute(
            "SELECT key, symbol, arguments, image FROM binaries WHERE spec = ?", (to_json(spec),)
        ).fetchone()
        return Binary(row[0], row[1], from_json(Struct, row[2]), row[3]) if row else None

    def _problem(self, group: int, index: int, record: str, standing_text: str) -> ProblemResult:
        query = """SELECT e.candidate, measurement FROM entries e JOIN measurements USING (key)
                   WHERE grp = ? AND e.problem = ?"""
        measured = {number: from_json(Measurement, text) for number, text in self._db.execute(query, (group, index))}
        standing = from_json(Standing, standing_text)
        return ProblemResult(from_json(Problem, record), measured | dict(standing.finals), standing)

    def read(self) -> CampaignResult:
        groups = []
        for index, record in self._db.execute("SELECT grp, record FROM groups ORDER BY grp").fetchall():
            candidates = self._db.execute("SELECT record FROM candidates WHERE grp = ? ORDER BY candidate", (index,))
            problems = self._db.execute("SELECT * FROM problems WHERE grp = ? ORDER BY problem", (index,))
            groups.append(
                replace(
                    from_json(GroupResult, record),
                    candidates=tuple(from_json(Candidate, row[0]) for row in candidates),
                    problems=tuple(self._problem(*row) for row in problems.fetchall()),
                )
            )
        head = self._db.execute("SELECT record FROM campaign").fetchone()
        if head is None:
            raise InputError(f"{FILE_NAME} holds no campaign")
        return replace(from_json(CampaignResult, head[0]), groups=tuple(groups))
