"""Plans every config of a folder, verifies one kernel of each group, and prints a table.

An `expected.tsv` in the folder gives each config's target and counts. Without one, every config goes to gfx942.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

_COUNTS = ("permutations", "sizes", "problems")


@dataclass(frozen=True)
class Row:
    config: str
    target: str
    plan_s: float
    planned: bool = False
    groups: int = 0
    solved: int = 0
    verified: int = 0
    trouble: str = ""

    def __str__(self) -> str:
        cells = (self.config, self.target, f"{self.plan_s:.1f}", self.groups, self.solved, self.verified)
        return "| " + " | ".join(map(str, (*cells, self.trouble.replace("|", "/") or "ok"))) + " |"


def _tuner(*words: object) -> tuple[Any, str]:
    """Its JSON, or else its complaint."""
    command = [sys.executable, "-m", "tuner", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.stdout.startswith("{"):
        return json.loads(done.stdout), ""
    return None, " ".join(done.stderr.rpartition("error: ")[2].split())[-300:] or f"exit status {done.returncode}"


def examine(path: Path, name: str, target: str, expected: Mapping[str, str]) -> Row:
    start = time.perf_counter()
    plan, complaint = _tuner("plan", path, "--target", target)
    plan_s = time.perf_counter() - start
    if plan is None:
        return Row(name, target, plan_s, trouble=complaint)
    groups = plan["groups"]
    totals = {count: sum(group[count] for group in groups) for count in _COUNTS}
    if wrong := [count for count in _COUNTS if count in expected and totals[count] != int(expected[count])]:
        trouble = f"{totals[wrong[0]]} {wrong[0]}, and {expected[wrong[0]]} are expected"
        return Row(name, target, plan_s, False, len(groups), trouble=trouble)
    verdict, trouble = _tuner("verify", path, "--target", target, "--sample", 1)
    if verdict and verdict["failed"]:
        trouble = "{group} {solution} at {size}: {fault}".format(**verdict["failures"][0])
    solved = sum(group["solutions"] > 0 for group in groups)
    verified = verdict["checked"] - verdict["failed"] if verdict else 0
    return Row(name, plan["target"], plan_s, True, len(groups), solved, verified, trouble)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", help="one for every config; `auto` verifies on the GPU that is present")
    parser.add_argument("--only", default="*", help="a pattern for the configs' names")
    parser.add_argument("--jobs", type=int, default=1, help="configs at once")
    options = parser.parse_args()
    folder = options.corpus / "configs" if (options.corpus / "configs").is_dir() else options.corpus
    table = options.corpus / "expected.tsv"
    lines = table.read_text(encoding="utf-8-sig").splitlines() if table.is_file() else []
    expected = {row["config"]: row for row in csv.DictReader(lines, delimiter="\t")}
    names = expected or sorted(str(path.relative_to(folder)) for path in folder.rglob("*.yaml"))
    if not (chosen := [name for name in names if fnmatch(name, options.only)]):
        parser.error(f"no config was found in {folder}")

    def row_of(name: str) -> Row:
        facts = expected.get(name, {})
        return examine(folder / name, name, options.target or facts.get("target", "gfx942"), facts)

    print("| Config | Target | Plan, s | Groups | With a solution | Verified | Result |\n|" + "---|" * 7)
    rows = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for row in pool.map(row_of, chosen):
            print(row, flush=True)
            rows.append(row)
    planned, passed = sum(row.planned for row in rows), sum(not row.trouble for row in rows)
    slowest = max(row.plan_s for row in rows)
    print(f"\nOf {len(rows)} configs, {planned} were planned (the slowest in {slowest:.1f} s) and {passed} verified.")
    return int(passed < len(rows))


if __name__ == "__main__":
    sys.exit(main())
