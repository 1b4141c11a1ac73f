"""From measured costs to what runs at each token count."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from tuner.pytorch.modes import Mode, Model
from tuner.pytorch.records import Comparison, Cost, Operation, Trial, Way

GPU_MARGIN = 0.005  # a smaller gain is within the noise of the measurement
CPU_MARGIN = 0.05
_DYNAMIC_LOSS = 0.02  # what the model's GEMMs may lose at one token count, where most counts gain
_MOST_DECODE_TOKENS = 128
# What an eager model's GEMMs may lose on the device for the host's sake. Leaving them to PyTorch would cost it more.
_EAGER_LOSS = 0.01


@dataclass(frozen=True)
class Span:
    """Token counts, and what runs at them in each mode. None is PyTorch."""

    low: int
    high: int
    graph: Way | None = None
    eager: Way | None = None
    compiled: Way | None = None

    @property
    def in_operator(self) -> Way | None:
        """A graph for a symbolic token count calls the operator even where the compiler's own code won."""
        return self.compiled or self.graph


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


def _wins_most_counts(schedule: Schedule, trials: Sequence[Trial], first: int, last: int) -> bool:
    inside = [trial for trial in trials if first <= trial.tokens <= last]
    if not inside or inside[-1].tokens != last or not all(trial.alternatives for trial in inside):
        return False
    wins = [trial for trial in inside if (span := schedule.at(trial.tokens)) and span.compiled]
    return 2 * len(wins) > len(inside)


def _operator_us(schedule: Schedule, trial: Trial, operator: Cost) -> float:
    """The operator calls PyTorch's eager code where that won."""
    span = schedule.at(trial.tokens)
    cost = trial.alternatives[span.in_operator] if span and span.in_operator else trial.original
    return cost.device_us + operator.device_us


def _dynamic_operations(
    model: Model, schedules: Mapping[Operation, Schedule], first: int, last: int, operator: Cost
) -> list[Operation]:
    """Those that a graph for any token count from `first` to `last` calls as the operator."""
    chosen = [one for one, trials in model.trials.items() if _wins_most_counts(schedules[one], trials, first, last)]
    for tokens in {trial.tokens for one in chosen for trial in model.trials[one] if first <= trial.tokens <= last}:
        before_us = after_us = 0.0
        for operation, places, trial in model.at(tokens):
            theirs_us = trial.compiled.device_us
            ours_us = _operator_us(schedules[operation], trial, operator) if operation in chosen else theirs_us
            before_us += places * theirs_us
            after_us += places * ours_us
        if after_us > before_us * (1 + _DYNAMIC_LOSS):
            return []
    return chosen


def _with_dynamic_ranges(
    model: Model, schedules: Mapping[Operation, Schedule], comparison: Comparison
) -> dict[Operation, Schedule]:
    """Decode batches, prefills, or both. All operations have the same bounds, since each bound costs a compilation."""
    low, high = comparison.tokens
    found = dict(schedules)
    for first, last in ((low, min(high, _MOST_DECODE_TOKENS)), (max(low, _MOST_DECODE_TOKENS + 1), high)):
        for operation in _dynamic_operations(model, schedules, first, last, comparison.operator):
            earlier = found[operation].dynamic
            found[operation] = replace(found[operation], dynamic=(earlier[0] if earlier else first, last))
    return found


def decide(comparison: Comparison, places: Mapping[Operation, int], margin: float) -> dict[Operation, Schedule]:
    """`places` says how often the model has each operation."""
    model = Model(comparison, places)
    operator = comparison.operator

    def in_graph(cost: Cost) -> Cost:
        return Cost(cost.device_us)

    def as_operator(cost: Cost) -> Cost:
        return Cost(cost.device_us + operator.device_us, cost.host_us + operator.host_us)

    graph = Mode(in_graph, lambda trial: in_graph(trial.original), model, margin, whole_margin=margin)
    eager = Mode(lambda cost: cost, lambda trial: trial.original, model, margin, whole_margin=-_EAGER_LOSS)
    compiled = Mode(as_operator, lambda trial: trial.compiled, model, margin, whole_margin=margin)
    schedules = dict.fromkeys(places, Schedule())
    for operation, trials in model.trials.items():
        spans = []
        for low, high, ends in _stretches(trials):
            span = Span(low, high, graph.best_way(ends), eager.best_way(ends), compiled.best_way(ends))
            if span.graph or span.eager or span.compiled:
                spans.append(span)
        schedules[operation] = Schedule(_joined(spans))
    return _with_dynamic_ranges(model, schedules, comparison)
