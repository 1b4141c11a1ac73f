"""Tunes each row of a suite file from the automatic space, then holds the winner against the vendor's library.

python -m benchmarks.suite benchmarks/suite.csv > results/suite.csv
"""

import argparse
import csv
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.duel import Duel, Referee
from benchmarks.rows import Row, read_rows
from tuner.campaign.api import tune
from tuner.campaign.loop import Observer
from tuner.campaign.search import Search
from tuner.devices.discovery import Choice, choose_target
from tuner.model.config import Config, Group
from tuner.model.errors import TunerError
from tuner.store.database import Store

COLUMNS = ("name", "ours_us", "peer_us", "ratio", "floor_us", "error", "peer_error")


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _config(rows: Sequence[Row]) -> Config:
    """One campaign for all rows, so that they share kernels and the compilers never idle."""
    groups = tuple(
        Group(f"row_{index:02d}", row.problem.type, (), row.problem.sizes, (row.problem,), auto=True)
        for index, row in enumerate(rows)
    )
    return Config("suite", replace(rows[0], beta=1).settings, groups)  # a row whose beta is 0 has no C


def duels(rows: Sequence[Row], choice: Choice, folder: Path, kernels: int) -> Iterator[tuple[Row, Duel | None]]:
    search = Search(kernels_per_problem=kernels)
    campaign = tune(_config(rows), choice, folder, search, observer=Observer(note), outputs=False).campaign
    referee = Referee(choice.target)
    note(f"{choice.model}, {referee.describe()}")
    with closing(Store(folder)) as store:
        for row, group in zip(rows, campaign.groups, strict=True):
            winner = group.problems[0].standing.winner
            yield row, None if winner is None else referee.duel(row, group.candidates[winner], store)


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these rows")
    parser.add_argument("--kernels", type=int, default=48, help="new kernels to build for each row")
    parser.add_argument("--out", type=Path, help="keep the run folder here")
    options, started = parser.parse_args(words), time.monotonic()
    rows = [row for path in options.suites for row in read_rows(path) if row.name in (options.only or [row.name])]
    table, ratios, sound = csv.writer(sys.stdout, lineterminator="\n"), [], True
    table.writerow(COLUMNS)
    with tempfile.TemporaryDirectory(prefix="gemm-tuner-") as scratch:
        for row, duel in duels(rows, choose_target("auto"), options.out or Path(scratch), options.kernels):
            note(f"{row.name}: {duel.remarks if duel else 'no winner'}")
            sound &= bool(duel and duel.sound)
            if duel:
                figures = (duel.ours_us, duel.peer_us, duel.ratio, duel.floor_us, duel.errors[0], duel.peer_errors[0])
                table.writerow([row.name, *("" if figure is None else f"{figure:.5g}" for figure in figures)])
                ratios += [duel.ratio] if duel.ratio else []
    if ratios:
        note(f"geometric mean {statistics.geometric_mean(ratios):.3f}, lowest {min(ratios):.3f}, {len(ratios)} rows")
    note(f"{time.monotonic() - started:.0f} s in all")
    return 0 if sound else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (TunerError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2)
