"""A problem's two rounds of timing, the screening and the final, as one list of times."""

from collections.abc import Callable
from dataclasses import replace

from tuner.store.records import CampaignResult, ProblemResult


def _each(screened: CampaignResult, change: Callable[[ProblemResult], ProblemResult]) -> CampaignResult:
    groups = (replace(group, problems=tuple(map(change, group.problems))) for group in screened.groups)
    return replace(screened, groups=tuple(groups))


def _with_finals(result: ProblemResult) -> ProblemResult:
    return replace(result, measurements={**result.measurements, **result.standing.finals})


def _levelled(result: ProblemResult) -> ProblemResult:
    best = _with_finals(result).best
    times = [found.time_us for found in result.measurements.values() if found.time_us]
    drift = best.time_us / min(times) if best and best.time_us and times else 1
    if drift > 1:
        slowed = {n: replace(m, time_us=m.time_us and m.time_us * drift) for n, m in result.measurements.items()}
        result = replace(result, measurements=slowed)
    return _with_finals(result)


def as_measured(screened: CampaignResult) -> CampaignResult:
    """`screened` is a store read without its finals."""
    return _each(screened, _with_finals)


def levelled(screened: CampaignResult) -> CampaignResult:
    """For comparing solutions. The final's sustained load can slow a GPU by a fifth, and then those that missed it
    would seem to beat the winner. So each keeps its ratio to the screening's best, applied to the winner's time.
    """
    return _each(screened, _levelled)
