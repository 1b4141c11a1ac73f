"""The expected D, in float64, and for each element the size of everything that was added up for it."""

import ctypes
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.harness.kernels import run_job, view
from tuner.harness.memory import Arena
from tuner.model.activations import Activation
from tuner.model.integers import round_up
from tuner.model.problem import SIDES, Problem, Scalars
from tuner.model.specs.harness import HarnessSpec
from tuner.model.tensors import tensors_of
from tuner.runtime.executor import Executor
from tuner.runtime.plan import Argument

_HOST_COLUMNS = 256  # of the product at a time, to bound NumPy's temporaries


@dataclass(frozen=True)
class Reference:
    """Addresses of two dense M x N x batch arrays."""

    expected: int  # float64
    bound: int  # float32


def _padded(rows: int) -> int:
    return round_up(rows, HarnessSpec.ROW_PADDING)


def reference_bytes(problem: Problem) -> tuple[int, int]:
    """What a reference keeps, and what it needs while it is made."""
    size = problem.size
    return 12 * size.m * size.n * size.batch, 8 * (_padded(size.m) + _padded(size.n)) * size.k * size.batch


def _host_array(address: int, dtype: type[np.floating[Any]], *shape: int) -> NDArray[Any]:
    memory = (ctypes.c_char * (int(np.prod(shape)) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _host_product(problem: Problem, dense: Mapping[str, int], out: Reference) -> None:
    m, n, batch, k = problem.size.mnbk
    a = _host_array(dense["a"], np.float64, batch, k, _padded(m))[:, :, :m]
    b = _host_array(dense["b"], np.float64, batch, k, _padded(n))[:, :, :n].transpose(0, 2, 1)
    expected, bound = (
        _host_array(out.expected, np.float64, batch, n, m),
        _host_array(out.bound, np.float32, batch, n, m),
    )
    with np.errstate(all="ignore"):
        sizes = np.abs(a).astype(np.float32)
        for first in range(0, n, _HOST_COLUMNS):
            part = slice(first, first + _HOST_COLUMNS)
            expected[:, part] = b[:, part] @ a
            bound[:, part] = np.abs(b[:, part]).astype(np.float32) @ sizes


def _product(executor: Executor, problem: Problem, addresses: Mapping[str, int], out: Reference) -> None:
    size, tensors = problem.size, tensors_of(problem)
    with closing(Arena(executor.device)) as scratch:
        dense: dict[str, int] = {}
        for side in SIDES:
            count = _padded(size.rows(side)) * size.k * size.batch
            dense[side] = scratch.take(8 * count)
            layout = {"padded_rows": _padded(size.rows(side)), "k_contiguous": problem.type.operand(side).k_contiguous}
            run_job(
                executor,
                "decode",
                count,
                view("operand", tensors[side], addresses[side]) | layout | {"out": dense[side]},
            )
        if executor.device.host_memory:
            _host_product(problem, dense, out)
            return
        arguments = dense | {"expected": out.expected, "bound": out.bound, "m": size.m, "n": size.n, "k": size.k}
        arguments |= {"batch": size.batch, "padded_m": _padded(size.m), "padded_n": _padded(size.n)}
        run_job(executor, "product", _padded(size.m) * _padded(size.n) * size.batch // HarnessSpec.PATCH**2, arguments)


def make_reference(
    executor: Executor, arena: Arena, problem: Problem, addresses: Mapping[str, int], scalars: Scalars
) -> Reference:
    tensors, kind = tensors_of(problem), problem.type
    count = tensors["d"].count
    out = Reference(arena.take(8 * count), arena.take(4 * count))
    _product(executor, problem, addresses, out)
    active = problem.activation is not Activation.NONE
    steepest = 1.2 * max(1.0, abs(scalars.activation_a)) * max(1.0, abs(scalars.activation_b))
    arguments: dict[str, Argument] = {
        "expected": out.expected,
        "bound": out.bound,
        **{name: getattr(scalars, name) for name in ("alpha", "beta", "activation_a", "activation_b")},
        "activation": problem.activation.value,
        "steepest_slope": steepest if active else 1,
        "activation_floor": float(active),
        "bias_along_n": problem.along_n(kind.bias),
        "scale_alpha_along_n": problem.along_n(kind.scale_alpha_vec),
    }
    for name in tensors.keys() - set(SIDES):
        arguments |= view(name, tensors[name], addresses[name])
    run_job(executor, "expect", count, arguments)
    return out
