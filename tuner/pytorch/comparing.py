"""Measures each way to compute an operation beside PyTorch's own, on the model's weights."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from tuner.campaign.scheduler import Observer
from tuner.pytorch.decisions import Schedule, Span
from tuner.pytorch.finding import Found, random_routing
from tuner.pytorch.functions import Functions, Others, Projections
from tuner.pytorch.gates import is_close
from tuner.pytorch.records import Cost, Kind, Measured, Operation, Trial, Way
from tuner.pytorch.runner import Runner
from tuner.pytorch.timers import Calls, CpuTimer, GpuTimer

_MOST_PLACES = 8  # timed together, so that the timer's own error is shared among several calls
_WORK_OF_A_ROUND = {"cuda": 1e11, "cpu": 1e8}  # beyond this, fewer places are timed
_CHECKED_ROWS = 32  # at each end of a result
_OPERATOR_CALLS = 16
_MEMORY_BOUND_TOKENS = 32  # reading the weights takes about as long as multiplying by this many tokens
_POWER_OF_TWO_PREFERENCE = 8
_STEPS_IN_A_DOUBLING = 4
_LEAST_STEP = 32  # tokens


def _work(operation: Operation, tokens: int) -> int:
    """Roughly in proportion to its time, in multiply-adds."""
    return (tokens + _MEMORY_BOUND_TOKENS) * operation.multiply_adds


def _rank(operation: Operation, tokens: int) -> int:
    """A time limit cuts off the end: the largest sizes, and among like ones those that are no power of two."""
    work = _work(operation, tokens)
    return work if tokens.bit_count() == 1 else work * _POWER_OF_TWO_PREFERENCE


def token_counts(tokens: tuple[int, int], table_tops: Sequence[int]) -> list[int]:
    """Both ends of each interval of the library's table, and of each step at which PyTorch's kernel may change."""
    low, high = tokens
    high = min(high, max(table_tops, default=high))
    tops = set(table_tops)
    for power in (1 << exponent for exponent in range(high.bit_length())):
        tops.update(range(power, 2 * power, max(power // _STEPS_IN_A_DOUBLING, _LEAST_STEP)))
    counts = {low, high, *tops, *(top + 1 for top in tops)}
    return sorted(count for count in counts if low <= count <= high)


def _ends(result: Tensor) -> Tensor:
    return torch.cat([result[:_CHECKED_ROWS], result[-_CHECKED_ROWS:]])


class _Comparer:
    def __init__(
        self, functions: Functions, places: Sequence[Found], timer: CpuTimer | GpuTimer, note: Callable[[str], None]
    ) -> None:
        self._functions = functions
        self._operation = functions.operation
        self._places = places
        self._timer = timer
        self._note = note
        self._runners = {  # each takes one way at every token count
            way: Runner("", functions, Schedule((Span(1, sys.maxsize, graph=way, eager=way),)))
            for way in (Way.LIBRARY, Way.MERGED)
        }

    def _arguments(self, x: Tensor) -> list[tuple[Found, Others]]:
        operation = self._operation
        count = max(1, min(_MOST_PLACES, int(_WORK_OF_A_ROUND[x.device.type] / _work(operation, len(x)))))
        if operation.kind is Kind.EXPERTS:
            return [(one, [*random_routing(operation, len(x), x), *one.weights]) for one in self._places[:count]]
        return [(one, one.weights) for one in self._places[:count]]

    def _original(self, found: Found, x: Tensor, others: Others) -> Callable[[], object]:
        """What the untouched model calls."""
        if self._operation.kind is Kind.EXPERTS:
            return partial(found.module.forward, x, *others[:2])
        if self._operation.kind is Kind.GATED:
            return partial(self._functions.original, x, others)
        if self._operation.kind is Kind.LINEAR:
            return partial(found.module.forward, x)
        assert isinstance(self._functions, Projections)
        return partial(self._functions.separately, x, others)

    def _alternative(self, way: Way, found: Found, x: Tensor, others: Others) -> Callable[[], object]:
        """What the switched model calls."""
        runner = self._runners[way]

        def run(x: Tensor, others: Others) -> Any:
            return runner.run(x, others) if runner.may_run(x) else None

        if self._operation.kind is Kind.EXPERTS:
            return partial(run, x, others)
        if self._operation.kind is Kind.SHARED_INPUT:
            return lambda: run(x, found.weights).split_with_sizes(self._operation.widths, -1)
        return lambda: run(x, found.weights)

    def _working_ways(self, x: Tensor, arguments: Sequence[tuple[Found, Others]]) -> list[Way]:
        """Those that take every call, and agree with PyTorch."""
        expected = cache(lambda: _ends(self._functions.original(x, arguments[0][1])))
        ways = []
        for way, runner in self._runners.items():
            result = runner.run(x, arguments[0][1])
            if result is None:
                continue
            if not is_close(_ends(result), expected()):
                self._note(f"{self._operation}: the {way.value} result for {len(x)} tokens is not PyTorch's; not used")
            elif all(runner.run(x, others) is not None for _, others in arguments[1:]):
                ways.append(way)
        return ways

    def trial(self, tokens: int) -> Trial | None:
        """None where there is nothing to compare PyTorch with."""
        x = torch.randn((tokens, self._operation.inputs), dtype=self._functions.dtype, device=self._functions.device)
        arguments = self._arguments(x)
        ways = self._working_ways(x, arguments)
        if not ways:
            return None
        variants: list[Calls] = [
            [self._original(found, x, others) for found, others in arguments],
            [self._functions.compiled_bound(x, others) for _, others in arguments],
            *([self._alternative(way, found, x, others) for found, others in arguments] for way in ways),
        ]
        original, compiled, *costs = self._timer.costs(variants)
        of_way = dict(zip(ways, costs, strict=True))
        return Trial(tokens, original, compiled, library=of_way.get(Way.LIBRARY), merged=of_way.get(Way.MERGED))


def _operator_cost(timer: CpuTimer | GpuTimer, device: torch.device) -> Cost:
    x = torch.zeros(1, device=device)
    call = partial(torch.ops.gemm_tuner.nothing.default, x, [x, x], "0" * 32)
    cost = timer.costs([[call] * _OPERATOR_CALLS])[0]
    return cost if device.type == "cpu" else Cost(0.0, cost.host_us)


def compare(
    operations: Mapping[Functions, Sequence[Found]],
    tokens: tuple[int, int],
    deadline: float,
    observer: Observer,
) -> tuple[Cost, tuple[Measured, ...]]:
    """An operator's own cost, and each operation's trials. Those that `deadline` leaves out are empty."""
    devices = dict.fromkeys(functions.device for functions in operations)
    timers = {device: CpuTimer() if device.type == "cpu" else GpuTimer(device) for device in devices}
    comparers = {
        functions.operation: _Comparer(functions, places, timers[functions.device], observer.note)
        for functions, places in operations.items()
    }
    work = [(one.operation, count) for one in operations for count in token_counts(tokens, one.table_tops)]
    work.sort(key=lambda item: _rank(*item))
    trials: dict[Operation, list[Trial]] = {operation: [] for operation in comparers}
    skipped = 0
    for done, (operation, count) in enumerate(work):
        trial = None
        if time.monotonic() > deadline:
            skipped += 1
        else:
            try:
                trial = comparers[operation].trial(count)
            except torch.OutOfMemoryError:
                observer.note(f"{operation}: {count} tokens do not fit in memory, and stay with PyTorch")
        trials[operation].append(trial or Trial(count))
        observer.advance(done + 1, len(work))
    if skipped:
        observer.note(f"the time limit left {skipped} of {len(work)} sizes unmeasured; PyTorch runs around them")
    measured = [Measured(one, tuple(sorted(found, key=lambda trial: trial.tokens))) for one, found in trials.items()]
    device, timer = timers.popitem()
    return _operator_cost(timer, device), tuple(measured)
