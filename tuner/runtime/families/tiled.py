"""The `tiled` family's steps: one block for each tile and split."""

from tuner.model.launch import Geometry
from tuner.model.specs.tiled import TiledSpec
from tuner.runtime.gemm_call import GemmCall
from tuner.runtime.plan import Step


def steps(spec: TiledSpec, call: GemmCall) -> list[Step]:
    reduction = call.reduction()
    dynamic_lds = spec.lds_bytes if call.target.dialect == "cuda" else 0
    return [
        Step(spec, Geometry(call.tiles * call.launch.splits, spec.threads, dynamic_lds), call.arguments),
        *reduction,
    ]
