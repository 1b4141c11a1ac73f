"""Times a whole plan: batches of launches over the rotating buffers, as a graph where the device has them."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary

from tuner.harness.fixture import Binder, Fixture
from tuner.harness.memory import Arena
from tuner.harness.stopping import sample_by_rule, spread_of
from tuner.model.dtypes import DataType
from tuner.model.integers import round_up
from tuner.model.launch import Geometry
from tuner.model.plan import WORKSPACE, Plan, Step
from tuner.model.problem import Scalars
from tuner.model.settings import StoppingRule
from tuner.model.specs.timing import ControlSpec, FlushSpec, PrecedingSpec, follows_kernel
from tuner.runtime.executor import Executor

SAMPLE_US = 500.0  # a batch is long enough that the timer's resolution and one launch's latency vanish in it
_MOST_LAUNCHES = 128
_SCREENING_COPIES = 32  # binding is the cost of timing a small problem, and each copy is bound apart
_LEAST_US = 1e-3  # a plan with no steps takes no time, and times are divided by
_LOSER_COPIES = 4  # for a candidate whose check already showed it to be far behind
_LAUNCH_US = 5.0  # that a launch may take longer alone than in a batch
_FEWEST_SAMPLES = 3
_MOST_SAMPLES = 10
_STEADY = 0.01  # a spread below which sampling stops
_USUAL_WARMUPS = 2  # launches; the check has made as many
_CONTROL_STEPS = {"host": 200_000, "cuda": 20_000, "hip": 20_000}
_SHORTEST_ESTIMATE_US = 0.1
_CLEAR_LOSER = 1.3  # times the best so far
_LONG_US = 50_000.0  # a launch this long needs no warm-up, and few repeats
_MOST_WARMUPS = 8
_DISTURBED_ROUND = 1.1  # times the usual round
_FLUSH_BLOCKS_PER_UNIT = 60  # so that every unit gets one
_PRECEDING_BLOCKS = 32  # 16,384 values: the activations of a few tokens
_PRECEDING_LAUNCHES = 256  # in the batch that times it alone, so that the batch's own start vanishes
_OVERHEAD_SAMPLES = 5
_WORKSPACE_ALIGNMENT = 1024

Call = Callable[[], None]


class Sampler(Protocol):
    def sample(self) -> float:
        """Microseconds a launch."""


@dataclass(frozen=True)
class Times:
    samples: tuple[float, ...]  # microseconds a launch
    stopped_early: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def scaled(self, factor: float) -> "Times":
        return Times(tuple(factor * us for us in self.samples), self.stopped_early)

    @property
    def spread(self) -> float | None:
        return spread_of(self.samples) if len(self.samples) > 1 else None


class Control:
    """The control kernel, which must be loaded in `executor`."""

    def __init__(self, executor: Executor) -> None:
        target = executor.device.info.target
        spec = ControlSpec()
        geometry = Geometry(target.compute_units, 1 if target.dialect == "host" else spec.threads)
        step = Step(spec, geometry, {"factor": 0.5, "steps": _CONTROL_STEPS[target.dialect]})
        self._recording = executor.device.record(executor.prepare(step, {}, Scalars()))

    def sample(self) -> float:
        """The better of two, so that one slow launch does not count as a disturbance."""
        return min(self._recording.time(), self._recording.time())


def _flusher(executor: Executor) -> Call:
    spec = FlushSpec()
    geometry = Geometry(_FLUSH_BLOCKS_PER_UNIT * executor.device.info.target.compute_units, spec.threads)
    return executor.prepare(Step(spec, geometry, {}), {}, Scalars())


def _preceding_kernel(executor: Executor) -> Call:
    spec = PrecedingSpec()
    count = _PRECEDING_BLOCKS * spec.threads * spec.values_per_thread
    values = executor.scratch("preceding", DataType.F32.bytes(count))
    geometry = Geometry(_PRECEDING_BLOCKS, spec.threads, dependent=False, default_carveout=True)
    return executor.prepare(Step(spec, geometry, {"values": values}), {}, Scalars())


def _own_us(fixture: Fixture, calls: Sequence[Call], launches: int) -> float:
    """What `calls` take together, in a batch that holds nothing else."""

    def enqueue() -> None:
        for _ in range(launches):
            for call in calls:
                call()

    with closing(fixture.executor.device.record(enqueue)) as recording:
        return min(recording.time() for _ in range(_OVERHEAD_SAMPLES)) / launches


# Measured once for each problem, so that every candidate and the vendor have the same amount taken off.
_preceding_us = WeakKeyDictionary[Fixture, float]()


def preceding_us(fixture: Fixture) -> float:
    """The preceding kernel's own time."""
    if fixture not in _preceding_us:
        _preceding_us[fixture] = _own_us(fixture, [_preceding_kernel(fixture.executor)], _PRECEDING_LAUNCHES)
    return _preceding_us[fixture]


@dataclass(frozen=True)
class PlanBinder:
    """The `Binder` of one of our plans."""

    executor: Executor
    plan: Plan

    def __call__(self, addresses: Mapping[str, int], scalars: Scalars) -> Call:
        return self.executor.bind(self.plan, addresses, scalars)

    @property
    def prepares_operands(self) -> bool:
        return any(step.once for step in self.plan.steps)


def _bind_copies(fixture: Fixture, binder: Binder, copies: Sequence[Mapping[str, int]], arena: Arena) -> list[Call]:
    """An operand that is prepared once lives in the workspace, so then each copy has a workspace of its own."""
    if isinstance(binder, PlanBinder) and binder.prepares_operands:
        stride = round_up(binder.plan.workspace_bytes, _WORKSPACE_ALIGNMENT)
        start = arena.take(stride * len(copies))
        copies = [{**addresses, WORKSPACE: start + index * stride} for index, addresses in enumerate(copies)]
    return [binder(addresses, fixture.config.scalars) for addresses in copies]


class Batch:
    """Launches that are timed together. They pass over every copy of the tensors, so that each finds the cache cold.

    With `most_copies`, that many stand for all, and the cache is emptied before each sample instead.
    On a GPU each launch follows the preceding kernel, unless the settings ask for back-to-back timing.
    That kernel's own time is taken off, and so is that of the instruction cache's flush.
    """

    def __init__(
        self,
        fixture: Fixture,
        binder: Binder,
        estimate_us: float,
        sample_us: float = SAMPLE_US,
        *,
        most_copies: float = math.inf,
        flush: bool = False,
    ) -> None:
        self._executor = executor = fixture.executor
        self._timing = timing = fixture.settings.timing
        copies = fixture.copies()
        launches = max(timing.launches, math.ceil(timing.min_flops / max(fixture.problem.flops, 1)))
        self._evict = timing.adaptive and launches <= most_copies < len(copies)
        if self._evict:
            launches = int(most_copies)
        elif timing.adaptive:
            launches = max(
                launches, min(math.ceil(sample_us / max(estimate_us, _SHORTEST_ESTIMATE_US)), _MOST_LAUNCHES)
            )
            launches = round_up(launches, len(copies))
        caps = (timing.max_launches, timing.stopping.max_launches if timing.stopping else 0)
        self.launches = min([launches, *(cap for cap in caps if cap > 0)])

        before: list[Call] = []
        after: list[Call] = []
        self._overhead_us = 0.0  # of each launch
        if follows_kernel(timing, executor.device.info.target):
            before.append(_preceding_kernel(executor))
            self._overhead_us += preceding_us(fixture)
        if flush:
            after.append(_flusher(executor))
            self._overhead_us += _own_us(fixture, after, self.launches)

        with ExitStack() as stack:
            arena = stack.enter_context(closing(Arena(executor.device)))
            calls = _bind_copies(fixture, binder, copies[: self.launches], arena)

            def enqueue() -> None:
                for index in range(self.launches):
                    for call in (*before, calls[index % len(calls)], *after):
                        call()

            self._recording = stack.enter_context(closing(executor.device.record(enqueue)))
            self._resources = stack.pop_all()

    def sample(self) -> float:
        device = self._executor.device
        if self._evict:
            size = max(2 * device.info.target.cache_bytes, 1)
            device.fill(self._executor.scratch("eviction", size), 0, size)
        if self._timing.host_clock:
            device.synchronize()
        started = time.perf_counter()
        total = self._recording.time()
        if self._timing.host_clock:
            total = (time.perf_counter() - started) * 1e6
        if self._timing.sleep_percent:
            time.sleep(total / 1e6 * self._timing.sleep_percent / 100)
        return max(total / self.launches - self._overhead_us, _LEAST_US)

    def close(self) -> None:
        self._resources.close()


def time_once(fixture: Fixture, call: Call) -> float:
    with closing(fixture.executor.device.record(call)) as recording:
        return recording.time()


def settle(sampler: Sampler, least: int = 1) -> float:
    """Warms up until the time stops falling, and returns the last sample."""
    last = math.inf
    for count in range(1, max(least, _MOST_WARMUPS) + 1):
        last, before = sampler.sample(), last
        if count >= least and last > before * (1 - 2 * _STEADY):
            break
    return last


def time_by_rule(fixture: Fixture, binder: Binder, estimate_us: float, rule: StoppingRule, flush: bool) -> Times:
    with closing(Batch(fixture, binder, estimate_us, 1e3 * rule.sample_ms, flush=flush)) as batch:
        return Times(sample_by_rule(batch.sample, batch.launches, rule))


def screen(fixture: Fixture, binder: Binder, first_us: float, best_us: float | None, flush: bool = False) -> Times:
    """Samples until the time is steady, or clearly behind `best_us`. `first_us` is one launch's, from the check."""
    timing = fixture.settings.timing
    if timing.stopping:
        return time_by_rule(fixture, binder, first_us, timing.stopping, flush)
    fewest = max(timing.samples, 1) * max(fixture.settings.outputs.repeats, 1)
    loses_at = _CLEAR_LOSER * best_us if best_us and timing.adaptive else math.inf
    skips_at = best_us / timing.skip_slow_ratio if best_us and timing.skip_slow_ratio else math.inf
    check_suffices = fewest * timing.launches <= 1 and timing.warmups <= _USUAL_WARMUPS
    if timing.adaptive and first_us > _LONG_US and check_suffices:
        return Times((first_us,), stopped_early=first_us > loses_at)
    copies = _LOSER_COPIES if first_us > loses_at + _LAUNCH_US else _SCREENING_COPIES
    warmups = max(timing.warmups, 1) if timing.adaptive else timing.warmups
    with closing(Batch(fixture, binder, first_us, most_copies=copies, flush=flush)) as batch:
        warm = [batch.sample() for _ in range(math.ceil(warmups / batch.launches))]
        if (warm_us := min(warm, default=first_us)) > skips_at:
            return Times((warm_us,), stopped_early=True)
        samples = [batch.sample() for _ in range(fewest)]
        while timing.adaptive and len(samples) < _MOST_SAMPLES:
            if min(samples) > loses_at:
                return Times(tuple(samples), stopped_early=True)
            long_enough = sum(samples) * batch.launches > _LONG_US
            if len(samples) >= _FEWEST_SAMPLES and (long_enough or spread_of(samples) < _STEADY):
                break
            samples.append(batch.sample())
        return Times(tuple(samples))


def _undisturbed(rounds: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    """A round counts only if no sample in it is far slower than is usual for its sampler."""
    usual = [sorted(column)[len(column) // 4] for column in zip(*rounds, strict=True)]
    return [taken for taken in rounds if all(us <= _DISTURBED_ROUND * u for us, u in zip(taken, usual, strict=True))]


def interleave(samplers: Sequence[Sampler], rounds: int) -> list[Times]:
    """Times samplers against each other. A disturbed round is dropped for all of them, and taken again.

    Each round starts with another sampler, and every other pass runs backwards, so that neither drift nor a
    neighbour's heat favours one.
    """
    count = len(samplers)
    taken: list[Sequence[float]] = []
    while len(taken) < rounds or (len(taken) < 2 * rounds and len(_undisturbed(taken)) < rounds):
        direction = -1 if len(taken) // count % 2 else 1
        order = [(len(taken) + direction * offset) % count for offset in range(count)]
        samples = {index: samplers[index].sample() for index in order}
        taken.append([samples[index] for index in range(count)])
    quiet = _undisturbed(taken)
    return [Times(column) for column in zip(*(quiet if 2 * len(quiet) >= rounds else taken), strict=True)]


def levelled(interleaved: Sequence[Times]) -> list[Times]:
    """Takes out of interleaved times what each round did to all alike, as when clocks swing at the power limit.

    Each median becomes the typical round's level, times the sampler's typical ratio to the level of its own round.
    """
    rounds = zip(*(times.samples for times in interleaved), strict=True)
    levels = [statistics.geometric_mean(taken) for taken in rounds]
    found = []
    for times in interleaved:
        ratio = statistics.median(us / level for us, level in zip(times.samples, levels, strict=True))
        found.append(times.scaled(statistics.median(levels) * ratio / times.median))
    return found
