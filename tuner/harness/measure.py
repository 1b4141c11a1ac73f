"""Checks and times candidates on one problem."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from tuner.harness.fixture import Binder, Fixture
from tuner.harness.timing import SAMPLE_US, Batch, Times, interleave, screen, time_once
from tuner.model.measurement import Measurement, Status
from tuner.runtime.plan import Plan

_FINAL_ROUNDS = range(3, 15)
_FINAL_BUDGET_US = 500_000.0


def binder_of(fixture: Fixture, plan: Plan) -> Binder:
    return partial(fixture.executor.bind, plan)


def measure(fixture: Fixture, binder: Binder, short_sum: int = 0, best_us: float | None = None) -> Measurement:
    """The full check, and only then the time."""
    checked_us: list[float] = []

    def timed(*binding: object) -> partial[None]:
        call = binder(*binding)  # type: ignore[arg-type]
        return partial(lambda: checked_us.append(time_once(fixture, call)))

    verdict = fixture.check(timed if fixture.settings.timing.timed else binder, short_sum)
    if verdict.fault:
        return Measurement(Status.WRONG, message=verdict.fault)
    if not checked_us:
        return Measurement(Status.OK, error=verdict.error)
    times = screen(fixture, binder, min(checked_us), best_us)
    clock, power = (None, None) if times.stopped_early else fixture.executor.device.sensors()
    return Measurement(Status.OK, times.median, times.spread, verdict.error, "", times.stopped_early, clock, power)


def retime(fixture: Fixture, entrants: Sequence[tuple[Binder, float]], sample_us: float = 4 * SAMPLE_US) -> list[Times]:
    """Times finalists against each other in alternating rounds. Each comes with an estimate of its time."""
    with ExitStack() as stack:
        batches = [stack.enter_context(closing(Batch(fixture, binder, us, sample_us))) for binder, us in entrants]
        round_us = sum(batch.launches * us for batch, (_, us) in zip(batches, entrants, strict=True))
        return interleave(batches, max(_FINAL_ROUNDS.start, min(int(_FINAL_BUDGET_US / round_us), _FINAL_ROUNDS.stop)))
