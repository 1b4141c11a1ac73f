"""The `cpu` family's steps: pack both operands whole, then multiply the panels."""

from tuner.model.integers import round_up
from tuner.model.launch import Geometry
from tuner.model.problem import SIDES
from tuner.model.specs.cpu import CpuSpec
from tuner.runtime.gemm_call import GemmCall
from tuner.runtime.plan import Step, flat_geometry, nested

_BLOCKS_PER_THREAD = 32  # enough that threads end together, few enough that a block's tiles share a cache
_FLOPS_WORTH_THREADS = 1 << 20


def steps(spec: CpuSpec, call: GemmCall) -> list[Step]:
    reduction, size, packing = call.reduction(), call.problem.size, []
    arguments = dict(call.arguments)
    for side in SIDES:
        pack = spec.pack(side)
        elements = round_up(size.rows(side), pack.width) * size.k
        panels = call.workspace.take(spec.type.accumulator.bytes(elements * size.batch))
        geometry = flat_geometry(pack, elements * size.batch // 16, call.target)
        packing.append(Step(pack, geometry, nested("gemm", call.arguments) | {"panels": panels}))
        arguments |= {f"{side}.data": panels, f"{side}.stride": elements}
    blocks = call.compute_units if call.limits.compute_units else _BLOCKS_PER_THREAD * call.compute_units
    blocks = min(blocks, call.tiles * call.launch.splits) if call.problem.flops >= _FLOPS_WORTH_THREADS else 1
    return [*packing, Step(spec, Geometry(blocks, 1), arguments), *reduction]
