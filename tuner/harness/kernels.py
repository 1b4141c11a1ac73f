"""Runs the harness's own kernels."""

from collections.abc import Mapping

from tuner.model.dtypes import DataType
from tuner.model.problem import Scalars
from tuner.model.specs.harness import HarnessSpec
from tuner.model.tensors import Tensor
from tuner.runtime.executor import Executor
from tuner.runtime.plan import Argument, Step, flat_geometry


def view(name: str, tensor: Tensor, address: int) -> dict[str, Argument]:
    """The arguments of the `View` called `name`."""
    dtype = DataType.F32 if tensor.dtype is DataType.XF32 else tensor.dtype
    form = dtype.format
    fields: dict[str, Argument] = {
        "data": address,
        **{field: getattr(tensor, field) for field in ("ld", "stride", "rows", "columns", "batch")},
        "kind": HarnessSpec.KINDS.index(form.specials if form else "integer"),
        "bits": dtype.bits,
        "mantissa_bits": form.mantissa_bits if form else 0,
        "bias": form.bias if form else 0,
        "largest": form.largest if form else 2 ** (dtype.bits - 1) - 1,
    }
    return {f"{name}.{field}": value for field, value in fields.items()}


def run_job(executor: Executor, job: str, items: int, arguments: Mapping[str, Argument]) -> int:
    """Enqueues a kernel over `items` pieces of work, and returns how many threads share them."""
    spec = HarnessSpec(job)
    geometry = flat_geometry(spec, items, executor.device.info.target)
    executor.prepare(Step(spec, geometry, arguments), {}, Scalars())()
    return geometry.blocks * geometry.threads
