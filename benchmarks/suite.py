"""Tunes each row of a suite file from the automatic space, then holds the winner against the vendor's library.

python -m benchmarks.suite benchmarks/suite.csv > results/suite.csv
"""

import argparse
import csv
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.rows import FAMILY_FORMS, Row, in_native_fp8, read_rows
from benchmarks.versus_vendor import Comparison, VendorComparison
from tuner.campaign.api import tune
from tuner.campaign.options import SearchOptions
from tuner.campaign.scheduler import Observer
from tuner.devices.discovery import Choice, choose_target
from tuner.model.config import Config, Group
from tuner.model.errors import InputError, TunerError
from tuner.model.targets import Target
from tuner.store.database import Store

COLUMNS = ("name", "ours_us", "peer_us", "ratio", "floor_us", "error", "peer_error")


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _group(index: int, row: Row, target: Target) -> Group:
    group = Group(f"row_{index:02d}", row.problem.type, (), row.problem.sizes, (row.problem,), auto=True)
    if row.form not in FAMILY_FORMS:
        return group
    family = FAMILY_FORMS[row.form]
    proposals = tuple(one.values for one in family.propose(row.problem, target)) if family.runs_on(target) else ()
    if not proposals:
        raise InputError(f"{row.name}: the {family.name} family has no solution for this row on {target.name}")
    return replace(group, auto=False, axes=(proposals,))


def _config(rows: Sequence[Row], target: Target) -> Config:
    """One campaign for all rows, so that they share kernels and the compilers never idle."""
    groups = tuple(_group(index, row, target) for index, row in enumerate(rows))
    return Config("suite", replace(rows[0], beta=1, form="").settings, groups)  # a row whose beta is 0 has no C


def comparisons(
    rows: Sequence[Row], choice: Choice, folder: Path, kernels: int
) -> Iterator[tuple[Row, Comparison | None]]:
    search = SearchOptions("model", kernels_per_problem=kernels)
    campaign = tune(
        _config(rows, choice.target), choice, folder, search, observer=Observer(note), outputs=False
    ).campaign
    vendor = VendorComparison(choice.target)
    note(f"{choice.model}, {vendor.describe()}")
    with closing(Store(folder)) as store:
        for row, group in zip(rows, campaign.groups, strict=True):
            winner = group.problems[0].standing.winner
            yield row, None if winner is None else vendor.compare(row, group.candidates[winner], store)


def _cells(result: Comparison) -> list[str]:
    figures = (result.ours_us, result.peer_us, result.ratio, result.floor_us, result.errors[0], result.peer_errors[0])
    return ["" if figure is None else f"{figure:.5g}" for figure in figures]


def summary(ratios: Sequence[float]) -> str:
    return (
        f"geometric mean {geometric_mean(ratios):.3f}, median {median(ratios):.3f}, "
        f"lowest {min(ratios):.3f} of {len(ratios)} rows"
    )


def _run(words: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these rows")
    parser.add_argument("--kernels", type=int, default=40, help="new kernels to build for each row")
    parser.add_argument("--out", type=Path, help="keep the run folder here")
    options = parser.parse_args(words)
    started = time.monotonic()
    choice = choose_target("auto")
    rows = [row for path in options.suites for row in read_rows(path) if row.name in (options.only or [row.name])]
    rows = [in_native_fp8(row, choice.target) for row in rows]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(COLUMNS)
    ratios = defaultdict[str, list[float]](list)
    sound = True
    with tempfile.TemporaryDirectory(prefix="gemm-tuner-") as scratch:
        for row, result in comparisons(rows, choice, options.out or Path(scratch), options.kernels):
            note(f"{row.name}: {result.remarks if result else 'no winner'}")
            sound &= bool(result and result.sound)
            if result:
                table.writerow([row.name, *_cells(result)])
            if result and result.ratio:
                ratios[row.suite].append(result.ratio)
    for suite, found in ratios.items():
        note(f"{suite}: {summary(found)}")
    note(f"{time.monotonic() - started:.0f} s in all")
    return 0 if sound else 1


def reporting_errors(run: Callable[[], int]) -> int:
    """Its exit status, or 2 after an error that the user can mend."""
    try:
        return run()
    except (TunerError, OSError) as error:
        note(f"error: {error}")
        return 2


def main(words: Sequence[str] | None = None) -> int:
    """1 if a row has no winner, or one that is wrong or less accurate than the method allows."""
    return reporting_errors(partial(_run, words))


if __name__ == "__main__":
    sys.exit(main())
