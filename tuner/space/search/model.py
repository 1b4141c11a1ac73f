"""`model`: the candidate that could well be fastest, by the analytic estimate and the measurements so far."""

import math

import numpy as np

from tuner.space.search.pool import Pool
from tuner.space.search.surrogate import Surrogate

_BOLD, _CAREFUL = 1.5, 0.5  # standard deviations of hope, at a search's start and at its end
_RELAUNCH_HOPE = 1.5
_HOPELESS = 0.02  # behind the best, in log time, even with that hope
_RELAUNCHES_PER_KERNEL = 3
_SPARE_RELAUNCHES = (8, 32)  # while kernels are being added, and after


class Model:
    """`kernels` is how many new ones it may ask for, so that it knows when to stop exploring."""

    def __init__(self, pool: Pool, kernels: int | None, seed: int) -> None:
        self._pool, self._kernels = pool, kernels
        self._surrogate = Surrogate(pool)
        self._untried = np.ones(len(pool), bool)
        self._unclaimed = np.ones(len(pool), bool)
        self._built = np.zeros(len(pool), bool)
        self._tie_breaks = np.random.default_rng(seed).uniform(0, 1e-4, len(pool))
        self._best = math.inf
        self._new = self._relaunches = self._out = 0
        self._spent_early = 0

    def offer(self, kernel: int) -> None:
        self._built |= self._pool.kernels == kernel
        self._unclaimed &= ~self._built

    def _may_relaunch(self) -> bool:
        adding = self._unclaimed.any() and (self._kernels is None or self._new < self._kernels)
        if adding or self._out > 4:
            self._spent_early = self._relaunches
            return self._relaunches < _SPARE_RELAUNCHES[0] + _RELAUNCHES_PER_KERNEL * self._new
        return self._relaunches < self._spent_early + _SPARE_RELAUNCHES[1]

    def ask(self, new_kernel: bool) -> int | None:
        rows = np.flatnonzero(self._unclaimed if new_kernel else self._untried & self._built)
        if not (rows.size and (new_kernel or self._may_relaunch() or (self._best == math.inf and not self._out))):
            return None
        progress = self._new / self._kernels if self._kernels else 0.0
        hope = _BOLD + (_CAREFUL - _BOLD) * progress if new_kernel else _RELAUNCH_HOPE
        mean, deviation = self._surrogate.predict()
        scores = (mean - hope * deviation + self._tie_breaks)[rows]
        if not new_kernel and scores.min() > self._best + _HOPELESS:
            return None
        self._new += new_kernel
        self._relaunches += not new_kernel
        self.take(row := int(rows[scores.argmin()]))
        return row

    def take(self, row: int) -> None:
        self._untried[row] = False
        self._out += 1
        self._unclaimed &= self._pool.kernels != self._pool.kernels[row]
        self._surrogate.expect(row)

    def tell(self, row: int, time_us: float | None) -> None:
        self._out -= 1
        if time_us:
            self.offer(self._pool.kernels[row])
            self._surrogate.observe(row, time_us)
            self._best = min(self._best, math.log(time_us))
