"""Times a whole plan: batches of launches over the rotating buffers, as a graph where the device has them."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.harness.fixture import Binder, Fixture

SAMPLE_US = 500.0  # a batch is long enough that the timer's resolution and one launch's latency vanish in it
_MOST_LAUNCHES = 128
_SAMPLES = range(3, 10)
_STEADY = 0.01
_CLEAR_LOSER = 1.3  # times the best so far
_LONG_US = 50_000.0  # a launch this long needs no warm-up, and few repeats


@dataclass(frozen=True)
class Times:
    samples: tuple[float, ...]  # microseconds a launch
    stopped_early: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float | None:
        if len(self.samples) < 2:
            return None
        low, _, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / self.median


class Batch:
    """Launches that are timed together. They pass over every copy of the tensors, so that each finds the cache cold."""

    def __init__(self, fixture: Fixture, binder: Binder, estimate_us: float, sample_us: float = SAMPLE_US) -> None:
        timing, copies = fixture.settings.timing, fixture.copies()
        launches = max(timing.launches, math.ceil(timing.min_flops / max(fixture.problem.flops, 1)))
        if timing.adaptive:
            launches = max(launches, min(math.ceil(sample_us / max(estimate_us, 0.1)), _MOST_LAUNCHES))
            launches = math.ceil(launches / len(copies)) * len(copies)
        self.launches = min(launches, timing.max_launches) if timing.max_launches > 0 else launches
        self._idle = timing.sleep_percent / 100
        calls = [binder(addresses, fixture.config.scalars) for addresses in copies[: self.launches]]

        def enqueue() -> None:
            for index in range(self.launches):
                calls[index % len(calls)]()

        self._recording = fixture.executor.device.record(enqueue)

    def sample(self) -> float:
        total = self._recording.time()
        if self._idle:
            time.sleep(total * self._idle / 1e6)
        return total / self.launches

    def close(self) -> None:
        self._recording.close()


def time_once(fixture: Fixture, call: Callable[[], None]) -> float:
    recording = fixture.executor.device.record(call)
    try:
        return recording.time()
    finally:
        recording.close()


def screen(fixture: Fixture, binder: Binder, first_us: float, best_us: float | None) -> Times:
    """Samples until the time is steady, or clearly behind `best_us`. `first_us` is one launch's, from the check."""
    timing = fixture.settings.timing
    loses_at = _CLEAR_LOSER * best_us if best_us and timing.adaptive else math.inf
    if timing.adaptive and first_us > _LONG_US and timing.samples * timing.launches <= 1:
        return Times((first_us,), stopped_early=first_us > loses_at)
    batch = Batch(fixture, binder, first_us)
    try:
        for _ in range(math.ceil(max(timing.warmups, timing.adaptive) / batch.launches)):
            batch.sample()
        times = Times(tuple(batch.sample() for _ in range(max(timing.samples, 1))))
        while timing.adaptive and len(times.samples) < _SAMPLES.stop:
            if min(times.samples) > loses_at:
                return Times(times.samples, stopped_early=True)
            if len(times.samples) >= _SAMPLES.start and (times.spread or 0) < _STEADY:
                break
            times = Times((*times.samples, batch.sample()))
        return times
    finally:
        batch.close()


def interleave(batches: Sequence[Batch], rounds: int) -> list[Times]:
    """Each round starts with another batch, so that drift and position favour none. The first round is a warm-up."""
    samples: list[list[float]] = [[] for _ in batches]
    for turn in range(rounds + 1):
        for offset in range(len(batches)):
            index = (turn + offset) % len(batches)
            samples[index].append(batches[index].sample())
    return [Times(tuple(taken[1:])) for taken in samples]
