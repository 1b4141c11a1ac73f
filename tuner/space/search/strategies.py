"""The strategies, by the names that `--strategy` takes."""

from collections.abc import Callable

import numpy as np

from tuner.space.search.evolve import Evolve
from tuner.space.search.model import Model
from tuner.space.search.ordered import Ordered
from tuner.space.search.pool import Pool, Strategy


def _exhaustive(pool: Pool, kernels: int | None, seed: int) -> Strategy:
    return Ordered(pool, range(len(pool)))


def _random(pool: Pool, kernels: int | None, seed: int) -> Strategy:
    return Ordered(pool, np.random.default_rng(seed).permutation(len(pool)).tolist())


# Each takes the pool, the number of new kernels that it will be asked for, and a seed.
STRATEGIES: dict[str, Callable[[Pool, int | None, int], Strategy]] = {
    "exhaustive": _exhaustive,
    "model": Model,
    "random": _random,
    "evolve": Evolve,
}
LEARNING = ("model", "evolve")
