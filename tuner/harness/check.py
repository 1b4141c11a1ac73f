"""Holds an output against its reference."""

import math
from dataclasses import dataclass

import numpy as np

from tuner.harness.kernels import run_job, view
from tuner.harness.memory import GUARD_BYTES
from tuner.harness.reference import Reference
from tuner.model.dtypes import DataType
from tuner.model.problem import Problem
from tuner.model.specs.harness import HarnessSpec
from tuner.model.tensors import Tensor
from tuner.runtime.executor import Executor

_TALLY = np.dtype([(name, np.float64) for name in HarnessSpec.TALLY])
_KEPT_TALLIES = 1024


@dataclass(frozen=True)
class Tolerance:
    """Both apply to the error that is left after the output's own rounding."""

    element: float  # times the sum of |a||b| and of the epilogue's other terms
    norm: float  # relative; judged on random data only


@dataclass(frozen=True)
class Verdict:
    error: float  # relative Frobenius
    fault: str = ""


def tolerance_for(problem: Problem, short_sum: int = 0) -> Tolerance:
    """`short_sum` is the kernel's: see GemmSpec."""
    k = problem.size.k
    unit = 2.0**-52 if problem.type.accumulator in (DataType.F64, DataType.C64) else 2.0**-23
    # Matrix units truncate, so on data of one sign the error grows with the number of instructions.
    summing = unit * (16 + k / 8)
    if not short_sum:
        return Tolerance(summing, summing)
    steps = max(1.0, (k if short_sum < 0 else min(short_sum, k)) / 128)
    return Tolerance(summing + steps * 2.0**-8, summing + math.sqrt(steps) * 2.0**-10)


def tally_bytes(executor: Executor) -> int:
    return _TALLY.itemsize * 8 * executor.device.info.target.compute_units * HarnessSpec("compare").threads


def compare(
    executor: Executor,
    output: Tensor,
    address: int,
    reference: Reference,
    depth: int,
    tolerance: Tolerance,
    by_norm: bool,
) -> Verdict:
    tallies = executor.scratch("tallies", tally_bytes(executor))
    arguments = view("found", output, address) | {
        "expected": reference.expected,
        "bound": reference.bound,
        "tallies": tallies,
        "guard_before": address - GUARD_BYTES,
        "guard_after": address + output.bytes,
        "guard_bytes": GUARD_BYTES,
        "element_tolerance": tolerance.element,
        "typical_share": 1 / math.sqrt(max(depth, 1)),
    }
    count = run_job(executor, "compare", output.count, arguments)
    if count > _KEPT_TALLIES:
        run_job(executor, "fold", _KEPT_TALLIES, {"tallies": tallies, "count": count, "kept": _KEPT_TALLIES})
    parts = np.frombuffer(executor.device.download(tallies, min(count, _KEPT_TALLIES) * _TALLY.itemsize), _TALLY)
    total = {name: float(parts[name].sum()) for name in HarnessSpec.TALLY if not name.startswith("first")}
    error = math.sqrt(total["error_squares"] / (total["expected_squares"] or 1))
    if total["wrong"]:
        first = min(parts[parts["wrong"] > 0], key=lambda part: part["first_wrong"])
        line, row = divmod(int(first["first_wrong"]), output.rows)
        batch, column = divmod(line, output.columns)
        return Verdict(
            error,
            f"{int(total['wrong'])} of {output.count} elements are wrong; the first is row {row}, column {column}, "
            f"batch {batch}: expected {first['first_expected']:.8g}, found {first['first_found']:.8g}",
        )
    if total["guards_hit"]:
        return Verdict(error, f"{int(total['guards_hit'])} bytes were written outside the output")
    excess = math.sqrt(total["excess_squares"] / (total["typical_squares"] or 1))
    if by_norm and excess > tolerance.norm:
        return Verdict(error, f"the error's norm is {excess:.3g}, and at most {tolerance.norm:.3g} is allowed")
    return Verdict(error)
