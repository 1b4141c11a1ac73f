"""One problem's tensors and references on a device, made once and used for every candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tuner.harness.check import Verdict, compare, tolerance_for
from tuner.harness.fills import DataSet, config_data, fill_tensor, random_data
from tuner.harness.memory import Arena, guarded_bytes
from tuner.harness.reference import Reference, make_reference, reference_bytes
from tuner.model.errors import DeviceMemoryError
from tuner.model.integers import ceil_div, round_up
from tuner.model.problem import Problem, Scalars
from tuner.model.settings import Settings
from tuner.model.tensors import tensors_of
from tuner.runtime.executor import Executor

# Anything that computes the problem: given addresses and scalars, it returns the call that enqueues the work.
Binder = Callable[[Mapping[str, int], Scalars], Callable[[], None]]

_MOST_COPIES = 1024


@dataclass(frozen=True)
class Trial:
    """One data set, on the device."""

    name: str
    addresses: Mapping[str, int]
    scalars: Scalars
    reference: Reference
    by_norm: bool


class Fixture:
    """Needs the harness's kernels loaded in `executor`. Raises DeviceMemoryError if the problem does not fit."""

    def __init__(self, executor: Executor, problem: Problem, settings: Settings) -> None:
        self.executor, self.problem, self.settings = executor, problem, settings
        self.tensors = tensors_of(problem)
        self._arena = Arena(executor.device)
        self._copies: list[Mapping[str, int]] = []
        kept, passing = reference_bytes(problem)
        needed = 2 * (sum(guarded_bytes(tensor.bytes) for tensor in self.tensors.values()) + kept) + passing
        needed += settings.timing.rotating_bytes
        if needed > (free := executor.device.free_memory()):
            raise DeviceMemoryError(f"needs {needed} bytes of device memory, and {free} are free")
        try:
            self._outputs = {name: self._arena.take_guarded(t.bytes) for name, t in self.tensors.items() if t.output}
            self.config = self.trial("the config's data", config_data(problem, settings.fills), by_norm=False)
            self.random = self.trial("random data", random_data(problem, settings.fills), by_norm=True)
        except DeviceMemoryError:
            self.close()
            raise

    def trial(self, name: str, data: DataSet, by_norm: bool) -> Trial:
        addresses = dict(self._outputs)
        for label, tensor in self.tensors.items():
            if not tensor.output:
                addresses[label] = self._arena.take_guarded(tensor.bytes)
                fill_tensor(self.executor, label, tensor, addresses[label], data)
        reference = make_reference(self.executor, self._arena, self.problem, addresses, data.scalars)
        return Trial(name, addresses, data.scalars, reference, by_norm)

    def judge(self, trial: Trial, run: Callable[[], object], short_sum: int = 0) -> Verdict:
        """Poisons the outputs, runs, and compares."""
        output, address = self.tensors["d"], trial.addresses["d"]
        self._arena.poison(address, output.bytes)
        run()
        tolerance = tolerance_for(self.problem, short_sum)
        verdict = compare(
            self.executor, output, address, trial.reference, self.problem.size.k, tolerance, trial.by_norm
        )
        return Verdict(verdict.error, verdict.fault and f"on {trial.name}, {verdict.fault}")

    def check(self, binder: Binder, short_sum: int = 0) -> Verdict:
        """The full check. The error is that on random data."""
        for trial in (self.config, self.random):
            verdict = self.judge(trial, binder(trial.addresses, trial.scalars), short_sum)
            if verdict.fault:
                break
        return verdict

    def copies(self) -> list[Mapping[str, int]]:
        """The config's data, as many times as fill the rotating buffer."""
        if not self._copies:
            unread = {"c"} if self.config.scalars.beta == 0 else set()
            sizes = {name: round_up(t.bytes, 256) for name, t in self.tensors.items() if name not in unread}
            count = min(ceil_div(self.settings.timing.rotating_bytes, sum(sizes.values())), _MOST_COPIES)
            self._copies = [self.config.addresses]
            address = self._arena.take((count - 1) * sum(sizes.values())) if count > 1 else 0
            for _ in range(count - 1):
                copy = dict(self.config.addresses)
                for name, size in sizes.items():
                    self.executor.device.copy(address, copy[name], size)
                    copy[name], address = address, address + size
                self._copies.append(copy)
        return self._copies

    def close(self) -> None:
        self._arena.close()
