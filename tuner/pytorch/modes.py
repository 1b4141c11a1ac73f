"""Whether a way to compute an operation wins in one mode of running a model.

A model takes about the longer of the device's time and the host's. So a change never slows it if the device's time
falls, and the host's rises by no more than a negligible share of the device's. A CUDA graph has no host time.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from tuner.pytorch.records import Comparison, Cost, Operation, Trial, Way

_NEGLIGIBLE = 0.005
# Beside our calls, a GEMM that stays with PyTorch takes the host several times as long as in its trial. On an H100's
# host, Llama-3-8B's eager prefill of 73 tokens was 1.09x with all its GEMMs switched, and 0.90x to 0.99x with some.
_MIXING_PENALTY = 4.0  # in multiples of that GEMM's host time
_DEVICE_BOUND = 8.0  # that model was bound by the host until its GEMMs took 4 times their host time on the device


class Model:
    """Its measured operations. `places` says how often it has each."""

    def __init__(self, comparison: Comparison, places: Mapping[Operation, int]) -> None:
        measured = (one for one in comparison.measured if one.trials and one.operation in places)
        self.trials = {one.operation: one.trials for one in measured}
        self._places = places
        self.at = cache(self._nearest_trials)

    def _nearest_trials(self, tokens: int) -> list[tuple[Operation, int, Trial]]:
        """Each operation, its places, and its trial that is nearest to this count."""
        return [
            (operation, self._places[operation], min(trials, key=lambda trial: abs(trial.tokens - tokens)))
            for operation, trials in self.trials.items()
        ]


class Mode:
    """Calls in a graph, eager or compiled. `in_mode` adapts a way's measured cost, and `theirs` is PyTorch's.

    A model that is switched as a whole must gain `whole_margin` of the device's time.
    """

    def __init__(
        self,
        in_mode: Callable[[Cost], Cost],
        theirs: Callable[[Trial], Cost],
        model: Model,
        margin: float,
        whole_margin: float,
    ) -> None:
        self._in_mode = in_mode
        self._theirs = theirs
        self._model = model
        self._margin = margin
        self._whole_margin = whole_margin
        # These are of the whole model, and each operation asks them for each of its ways.
        self._is_device_bound = cache(self._device_time_dominates)
        self._host_has_slack = cache(self._savings_cover_losses)
        self._may_switch_whole = cache(self._whole_switch_gains)

    def _ours(self, trial: Trial, way: Way) -> Cost:
        return self._in_mode(trial.alternatives[way])

    def _saves_device_time(self, trial: Trial, way: Way) -> bool:
        return self._ours(trial, way).device_us < self._theirs(trial).device_us * (1 - self._margin)

    def _host_excess_us(self, trial: Trial, way: Way) -> float:
        theirs = self._theirs(trial)
        return self._ours(trial, way).host_us - theirs.host_us - _NEGLIGIBLE * theirs.device_us

    def _device_time_dominates(self, tokens: int) -> bool:
        costs = [(places, self._theirs(trial)) for _, places, trial in self._model.at(tokens)]
        device_us = sum(places * cost.device_us for places, cost in costs)
        host_us = sum(places * cost.host_us for places, cost in costs)
        return device_us >= _DEVICE_BOUND * host_us

    def _savings_cover_losses(self, tokens: int) -> bool:
        """The host's time that fused operations save may pay for others' dearer launches."""
        excess_us = 0.0
        for _, places, trial in self._model.at(tokens):
            winners = [way for way in trial.alternatives if self._saves_device_time(trial, way)]
            excess_us += places * max((self._host_excess_us(trial, way) for way in winners), default=0)
        return excess_us <= 0

    def _joins_whole_switch(self, trial: Trial) -> bool:
        """A tuned kernel may lose as much of the device's time as PyTorch's call beside ours would cost the host."""
        if trial.library is None:
            return False
        theirs = self._theirs(trial)
        return self._ours(trial, Way.LIBRARY).device_us - theirs.device_us < _MIXING_PENALTY * theirs.host_us

    def _whole_switch_gains(self, tokens: int) -> bool:
        before_us = after_us = host_excess_us = 0.0
        for _, places, trial in self._model.at(tokens):
            theirs = self._theirs(trial)
            before_us += places * theirs.device_us
            if self._joins_whole_switch(trial):
                after_us += places * self._ours(trial, Way.LIBRARY).device_us
                host_excess_us += places * self._host_excess_us(trial, Way.LIBRARY)
            else:
                after_us += places * theirs.device_us
                host_excess_us += places * _MIXING_PENALTY * theirs.host_us
        return after_us < before_us * (1 - self._whole_margin) and host_excess_us <= 0

    def _wins(self, trial: Trial, way: Way) -> bool:
        """While the host may bound the model, it is switched to the tuned kernels as a whole or not at all."""
        if way not in trial.alternatives:
            return False
        if not self._is_device_bound(trial.tokens):
            return way is Way.LIBRARY and self._joins_whole_switch(trial) and self._may_switch_whole(trial.tokens)
        if not self._saves_device_time(trial, way):
            return False
        return self._host_excess_us(trial, way) <= 0 or self._host_has_slack(trial.tokens)

    def best_way(self, trials: Sequence[Trial]) -> Way | None:
        """The quickest of those that win in every one of the trials."""
        winners = [way for way in Way if all(self._wins(trial, way) for trial in trials)]
        return min(winners, key=lambda way: sum(trial.alternatives[way].device_us for trial in trials), default=None)
