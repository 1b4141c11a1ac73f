"""From measured costs to what runs at each token count.

A model takes about the longer of the device's time and the host's. So a change never slows it if the device's time
falls, and the host's rises by no more than a negligible share of the device's. A CUDA graph has no host time.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from tuner.pytorch.records import Comparison, Cost, Operation, Trial, Way

GPU_MARGIN = 0.005  # a smaller gain is within the noise of the measurement
CPU_MARGIN = 0.05
_NEGLIGIBLE = 0.005
_DYNAMIC_LOSS = 0.03  # what one token count may lose in an operation whose other counts gain
_MOST_DECODE_TOKENS = 128


@dataclass(frozen=True)
class Span:
    """Token counts at which `way` beats PyTorch in a CUDA graph, and whether it does so in the other modes."""

    low: int
    high: int
    way: Way
    eager: bool
    compiled: bool


@dataclass(frozen=True)
class Schedule:
    """PyTorch runs at every token count that no span holds."""

    spans: tuple[Span, ...] = ()
    dynamic: tuple[int, int] | None = None  # the range in which a graph for a symbolic token count calls the operator

    def at(self, tokens: int) -> Span | None:
        index = bisect_right(self.spans, tokens, key=lambda span: span.low) - 1
        return self.spans[index] if index >= 0 and tokens <= self.spans[index].high else None


def _joined(spans: Sequence[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for span in spans:
        if joined and replace(joined[-1], low=joined[-1].high + 1, high=span.high) == span:
            joined[-1] = replace(joined[-1], high=span.high)
        else:
            joined.append(span)
    return tuple(joined)


def _stretches(trials: Sequence[Trial]) -> Iterator[tuple[int, int, tuple[Trial, ...]]]:
    """Each measured count and each gap between two, with the trials that speak for it."""
    for trial in trials[:1]:
        yield trial.tokens, trial.tokens, (trial,)
    for below, above in pairwise(trials):
        if above.tokens - below.tokens > 1:
            yield below.tokens + 1, above.tokens - 1, (below, above)
        yield above.tokens, above.tokens, (above,)


class _Mode:
    """Eager or compiled calls. `costs` gives a way's cost and PyTorch's, in this mode."""

    def __init__(
        self,
        costs: Callable[[Trial, Way], tuple[Cost, Cost]],
        model: Sequence[tuple[int, Sequence[Trial]]],
        margin: float,
    ) -> None:
        self._costs = costs
        self._model = model  # for each operation, how many places it has and its trials
        self._margin = margin
        self._host_has_slack = cache(self._savings_cover_losses)

    def _saves_device_time(self, trial: Trial, way: Way) -> bool:
        ours, theirs = self._costs(trial, way)
        return ours.device_us < theirs.device_us * (1 - self._margin)

    def _host_excess_us(self, trial: Trial, way: Way) -> float:
        ours, theirs = self._costs(trial, way)
        return ours.host_us - theirs.host_us - _NEGLIGIBLE * theirs.device_us

    def _savings_cover_losses(self, tokens: int) -> bool:
        """The host's time that fused operations save may pay for others' dearer launches."""
        total = 0.0
        for places, trials in self._model:
            nearest = min(trials, key=lambda trial: abs(trial.tokens - tokens))
            winners = [way for way in nearest.alternatives if self._saves_device_time(nearest, way)]
            total += places * max((self._host_excess_us(nearest, way) for way in winners), default=0)
        return total <= 0

    def wins(self, trial: Trial, way: Way) -> bool:
        if not self._saves_device_time(trial, way):
            return False
        return self._host_excess_us(trial, way) <= 0 or self._host_has_slack(trial.tokens)


def _best_way(trials: Sequence[Trial], margin: float) -> Way | None:
    """The quickest of those that beat PyTorch in every one of the trials."""

    def wins(trial: Trial, way: Way) -> bool:
        cost = trial.alternatives.get(way)
        return cost is not None and cost.device_us < trial.original.device_us * (1 - margin)

    winners = [way for way in Way if all(wins(trial, way) for trial in trials)]
    return min(winners, key=lambda way: sum(trial.alternatives[way].device_us for trial in trials), default=None)


def _suits_any_count(schedule: Schedule, trials: Sequence[Trial], operator: Cost) -> bool:
    """Such a graph calls the operator at every count, and the operator calls PyTorch's eager code where it lost."""
    wins = 0
    for trial in trials:
        if not trial.alternatives:
            return False
        span = schedule.at(trial.tokens)
        cost = trial.alternatives[span.way] if span else trial.original
        if cost.device_us + operator.device_us > trial.compiled.device_us * (1 + _DYNAMIC_LOSS):
            return False
        if span and span.compiled:
            wins += 1
    return 2 * wins > len(trials)


def _dynamic_range(schedule: Schedule, trials: Sequence[Trial], comparison: Comparison) -> tuple[int, int] | None:
    """Decode batches, prefills, or both. All operations have the same bounds, since each bound costs a compilation."""
    low, high = comparison.tokens
    suited = []
    for first, last in ((low, min(high, _MOST_DECODE_TOKENS)), (max(low, _MOST_DECODE_TOKENS + 1), high)):
        inside = [trial for trial in trials if first <= trial.tokens <= last]
        if inside and inside[-1].tokens == last and _suits_any_count(schedule, inside, comparison.operator):
            suited += [first, last]
    return (suited[0], suited[-1]) if suited else None


def decide(comparison: Comparison, places: Mapping[Operation, int], margin: float) -> dict[Operation, Schedule]:
    """`places` says how often the model has each operation."""
    trials_of = {one.operation: one.trials for one in comparison.measured if one.trials and one.operation in places}
    model = [(places[operation], trials) for operation, trials in trials_of.items()]
    operator = comparison.operator

    def eager_costs(trial: Trial, way: Way) -> tuple[Cost, Cost]:
        return trial.alternatives[way], trial.original

    def compiled_costs(trial: Trial, way: Way) -> tuple[Cost, Cost]:
        cost = trial.alternatives[way]
        return Cost(cost.device_us + operator.device_us, cost.host_us + operator.host_us), trial.compiled

    eager = _Mode(eager_costs, model, margin)
    compiled = _Mode(compiled_costs, model, margin)
    schedules = dict.fromkeys(places, Schedule())
    for operation, trials in trials_of.items():
        spans = [
            Span(
                low,
                high,
                way,
                eager=all(eager.wins(trial, way) for trial in ends),
                compiled=all(compiled.wins(trial, way) for trial in ends),
            )
            for low, high, ends in _stretches(trials)
            if (way := _best_way(ends, margin))
        ]
        schedule = Schedule(_joined(spans))
        schedules[operation] = replace(schedule, dynamic=_dynamic_range(schedule, trials, comparison))
    return schedules
