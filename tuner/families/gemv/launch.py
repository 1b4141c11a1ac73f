"""The `gemv` family's one step: a block for each tile."""

from tuner.families.common.gemm_call import GemmCall
from tuner.families.gemv.spec import LOAD_BYTES, GemvSpec
from tuner.model.launch import Geometry
from tuner.model.plan import Argument, Inapplicable, Plan, Step
from tuner.model.problem import SIDES


def _check_whole_loads(spec: GemvSpec, call: GemmCall) -> None:
    size = call.problem.size
    counts = {"K": size.k}
    for side in SIDES:
        counts[f"the leading dimension of {side.upper()}"] = call.tensors[side].ld
        if size.batch > 1:
            counts[f"the batch stride of {side.upper()}"] = call.tensors[side].stride
    for name, count in counts.items():
        if count % spec.vector:
            raise Inapplicable(f"{name} is {count}, which is not a multiple of {spec.vector}")


def steps(spec: GemvSpec, call: GemmCall) -> list[Step]:
    _check_whole_loads(spec, call)
    call.alignment = LOAD_BYTES
    blocks = call.capped(call.tiles)
    # Each block reads B again, so the kernel needs its L1.
    geometry = Geometry(blocks, spec.threads, dependent=call.launch.dependent, default_carveout=True)
    return [Step(spec, geometry, call.arguments)]


def resized_arguments(plan: Plan, n: int) -> list[dict[str, Argument]] | None:
    """For one matrix, whose batch strides are not read."""
    is_one_step = len(plan.steps) == 1 and plan.steps[0].arguments["batch"] == 1
    return [{"n": n}] if is_one_step else None
