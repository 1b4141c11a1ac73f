"""What the tensors hold: the config's data, and the random data of the second check."""

import math
import random
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.harness.kernels import run_job, view
from tuner.model.dtypes import DataType
from tuner.model.errors import InputError
from tuner.model.problem import Problem, Scalars
from tuner.model.settings import Fill, Fills
from tuner.model.specs.harness import HarnessSpec
from tuner.model.tensors import Tensor, tensors_of
from tuner.runtime.executor import Executor


@dataclass(frozen=True)
class Pattern:
    name: str
    low: float = 0.0
    high: float = 0.0


@dataclass(frozen=True)
class DataSet:
    patterns: Mapping[str, Pattern]  # for each input tensor
    scalars: Scalars
    seed: int


_CONSTANTS: dict[Fill, float] = {
    0: 0,
    1: 1,
    2: 2,
    4: math.nan,
    5: math.inf,
    6: math.nan,
    7: math.inf,
    17: -1,
    "zero": 0,
}
_SHAPES: dict[Fill, Pattern] = {
    **{mode: Pattern(name) for mode, name in enumerate(("serial", "row", "column", "identity"), 8)},
    **{first + i: Pattern(name) for first in (12, 23) for i, name in enumerate(("sin", "cos", "abs_sin", "abs_cos"))},
    16: Pattern("uniform", -0.25, 0.25),
    21: Pattern("uniform", -1, 1),
    "hpl": Pattern("uniform", -0.5, 0.5),
    "norm_dist": Pattern("normal"),
    "uniform_01": Pattern("uniform", 0, 1),
    "finite_codes": Pattern("finite_codes"),
}


def pattern_of(fill: Fill, dtype: DataType) -> Pattern:
    if fill in _CONSTANTS:
        return Pattern("constant", _CONSTANTS[fill])
    if fill == 3:
        limit = {DataType.F32: 100, DataType.F64: 1000}.get(dtype, 3)
        return Pattern("integers", -limit, limit)
    if fill in _SHAPES:
        return _SHAPES[fill]
    raise InputError(f"the fill {fill!r} is not known")


def _scalar(given: float | None, fill: Fill, dtype: DataType, seed: int) -> float:
    if given is not None:
        return given
    pattern = pattern_of(fill, dtype)
    drawn = random.Random(seed).uniform(pattern.low, pattern.high)
    return {"constant": pattern.low, "integers": round(drawn)}.get(pattern.name, drawn)


def config_data(problem: Problem, fills: Fills) -> DataSet:
    """Where the config names no fill for A or B they are full-mantissa random: small integers draw less power."""
    patterns = {}
    for name, tensor in tensors_of(problem).items():
        if not tensor.output:
            fill = getattr(fills, name)
            patterns[name] = pattern_of("norm_dist" if fill is None else fill, tensor.dtype)
    kind = problem.type
    alpha = _scalar(fills.alpha_value, fills.alpha, kind.scalar, fills.seed)
    beta = _scalar(fills.beta_value, fills.beta, kind.scalar, fills.seed + 1) if kind.use_beta else 0
    return DataSet(patterns, Scalars(alpha, beta, *fills.activation_arguments), fills.seed)


def random_data(problem: Problem, fills: Fills) -> DataSet:
    """No value is 0 or 1, and alpha keeps the product near 1, so that every term of the epilogue shows in D."""
    patterns = {
        name: Pattern("uniform", 0.6, 1.4) if name.startswith("scale") else Pattern("normal")
        for name, tensor in tensors_of(problem).items()
        if not tensor.output
    }
    alpha = 1.25 * 2.0 ** -round(math.log2(max(problem.size.k, 1)) / 2)
    return DataSet(patterns, Scalars(alpha, -0.75 if problem.type.use_beta else 0, 0.375, 1.5), fills.seed + 1)


def fill_tensor(executor: Executor, name: str, tensor: Tensor, address: int, data: DataSet) -> None:
    pattern = data.patterns[name]
    shared = Tensor(
        tensor.dtype, tensor.rows, tensor.columns, tensor.batch if tensor.stride else 1, tensor.ld, tensor.stride
    )
    seed = zlib.crc32(f"{name} {data.seed}".encode())
    arguments = {"pattern": HarnessSpec.PATTERNS.index(pattern.name), "low": pattern.low, "high": pattern.high}
    run_job(executor, "fill", shared.count, view("out", shared, address) | arguments | {"seed": seed})
