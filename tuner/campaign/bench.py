"""What a worker does with its device. Requests and answers are plain records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tuner.devices.protocol import Device
from tuner.harness.fixture import Fixture
from tuner.harness.measure import binder_of, measure, retime
from tuner.harness.timing import Times
from tuner.model.errors import DeviceMemoryError
from tuner.model.launch import Binary
from tuner.model.measurement import Measurement, Status
from tuner.model.problem import Problem
from tuner.model.settings import Settings
from tuner.model.specs.base import KernelSpec
from tuner.runtime.executor import Executor
from tuner.runtime.plan import Plan


@dataclass(frozen=True)
class Entrant:
    """A candidate, ready to run on one problem."""

    plan: Plan
    binaries: Mapping[KernelSpec, Binary]
    short_sum: int


class Bench:
    def __init__(self, open_device: Callable[[], Device], harness: Mapping[KernelSpec, Binary], settings: Settings):
        self._executor = Executor(open_device())
        self._executor.load(harness)
        self._settings = settings
        self._fixture: Fixture | None = None

    def _fixture_for(self, problem: Problem) -> Fixture:
        if self._fixture and self._fixture.problem != problem:
            self._fixture.close()
            self._fixture = None
            self._executor.release_scratch()
        self._fixture = self._fixture or Fixture(self._executor, problem, self._settings)
        return self._fixture

    def measure(self, problem: Problem, entrant: Entrant, best_us: float | None) -> Measurement:
        try:
            fixture = self._fixture_for(problem)
            self._executor.load(entrant.binaries)
            found = measure(fixture, binder_of(fixture, entrant.plan), entrant.short_sum, best_us)
        except DeviceMemoryError as error:
            found = Measurement(Status.SKIPPED, message=str(error))
        self._executor.unload(entrant.binaries)
        self._executor.release_scratch(keep_current=True)
        return found

    def finals(self, problem: Problem, entrants: Sequence[tuple[Entrant, float]]) -> list[Times]:
        fixture = self._fixture_for(problem)
        for entrant, _ in entrants:
            self._executor.load(entrant.binaries)
        times = retime(fixture, [(binder_of(fixture, entrant.plan), time_us) for entrant, time_us in entrants])
        self._executor.unload(spec for entrant, _ in entrants for spec in entrant.binaries)
        return times
