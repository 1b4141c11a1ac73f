"""`measurements.csv`: every time as it was measured, beside the one that the benchmark CSV compares."""

from collections.abc import Iterator, Sequence

from tuner.export.cells import csv_text
from tuner.export.scores import GroupScores
from tuner.store.records import CampaignResult, GroupResult, ProblemResult

_COLUMNS = "group problem m n batch k solution status screening_us compared_us compared_is message"


def _basis(screened: ProblemResult, number: int, compared_us: float | None) -> str:
    if compared_us is None:
        return ""
    if compared_us == screened.measurements[number].time_us:
        return "measured in screening"
    if number == screened.standing.winner:
        return "measured in the final"
    return "relative to the winner in the final" if number in screened.standing.finals else "scaled"


def _rows(screened: GroupResult, compared: GroupScores) -> Iterator[list[object]]:
    for index, (result, other) in enumerate(zip(screened.problems, compared.group.problems, strict=True)):
        for number, found in sorted(result.measurements.items()):
            compared_us = other.measurements[number].time_us
            what = [screened.name, index, *result.problem.size.mnbk, compared.columns[number], found.status.value]
            yield [*what, found.time_us, compared_us, _basis(result, number, compared_us), found.message]


def measurements_csv(screened: CampaignResult, compared: Sequence[GroupScores]) -> str:
    """`screened` is a store read without its finals, and `compared` its groups once levelled."""
    rows = (row for pair in zip(screened.groups, compared, strict=True) for row in _rows(*pair))
    return csv_text([_COLUMNS.split(), *rows])
