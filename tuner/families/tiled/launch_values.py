"""What a `tiled` solution decides without changing its kernel."""

from tuner.families.common.stages import Stages
from tuner.families.common.tiling import LAUNCH_PARAMETERS, launch_of, launch_parameters, stagger_stride
from tuner.model.candidate import LaunchValues
from tuner.model.parameters import Value
from tuner.model.targets import Target

LAUNCH = (
    *LAUNCH_PARAMETERS,
    *("GlobalSplitUAlgorithm", "StreamK", "WorkGroupMappingXCC", "WorkGroupMappingXCCGroup"),
    *("StaggerU", "StaggerUStride", "StaggerUMapping"),
)
# How the parts of K are summed, as `GlobalSplitUAlgorithm`.
ATOMICS = "SingleBuffer"
SLICES = "MultipleBuffer"
SINGLE_KERNEL = "MultipleBufferSingleKernel"
_ATOMICS_IN_D = "AtomicDest"  # would round each split to D's type, so the sums go to the workspace instead


def _summing(stream_k: int, splits: int, asked: str, grouped: bool) -> str:
    if not grouped and stream_k:
        return SINGLE_KERNEL
    if grouped or splits < 2:
        return SLICES
    return ATOMICS if asked == _ATOMICS_IN_D else asked


def summing_of(stage: Stages, grouped: bool) -> str:
    """How parts of K are summed, as a `GlobalSplitUAlgorithm`. Stream-K sums in its kernel, and a group in slices."""
    return stage(_summing, stage["StreamK"], stage["GlobalSplitU"], stage["GlobalSplitUAlgorithm"], grouped)


def _chiplet_span(asked: int, chiplets: int, target: Target) -> int:
    if chiplets == 1:
        return 0
    return target.compute_units if asked < 0 else asked


def tiled_launch(stage: Stages, tile_bytes: int, grouped: bool, target: Target) -> LaunchValues:
    """`tile_bytes` is the length of one K tile in a row of A, or 0 for a kernel that takes them in order."""
    stream_k = 0 if grouped else stage(min, stage.integer("StreamK"), 3)
    chiplets = stage(lambda asked: target.chiplets if asked < 0 else asked, stage["WorkGroupMappingXCC"])
    stagger = stage(lambda asked, length: asked if length and asked > 1 else 0, stage["StaggerU"], tile_bytes)
    return launch_of(
        stage,
        splits=stage(lambda asked, stream_k: 1 if stream_k else max(1, asked), stage["GlobalSplitU"], stream_k),
        stream_k=stream_k,
        chiplets=chiplets,
        chiplet_span=stage(_chiplet_span, stage["WorkGroupMappingXCCGroup"], chiplets, target),
        stagger=stagger,
        stagger_stride=stage(stagger_stride, stage["StaggerUStride"], stagger, tile_bytes),
        stagger_mapping=stage(lambda asked, stagger: asked if stagger else 0, stage["StaggerUMapping"], stagger),
    )


def launch_names(launch: LaunchValues, summing: str, tile_bytes: int, target: Target) -> dict[str, Value]:
    """The parameters that give it."""
    usual_span = launch.chiplet_span == _chiplet_span(-1, launch.chiplets, target)
    found = launch_parameters(launch)
    found |= {
        "StreamK": launch.stream_k,
        "WorkGroupMappingXCC": launch.chiplets,
        "StaggerU": launch.stagger,
        "WorkGroupMappingXCCGroup": -1 if usual_span else launch.chiplet_span,
        "GlobalSplitUAlgorithm": summing if launch.splits > 1 else SLICES,
    }
    if launch.stagger:
        strides = (256, *(16 << shift for shift in range(8)), 0)
        spelled = next(it for it in strides if stagger_stride(it, launch.stagger, tile_bytes) == launch.stagger_stride)
        found |= {"StaggerUStride": spelled, "StaggerUMapping": launch.stagger_mapping}
    return found
