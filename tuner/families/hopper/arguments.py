"""The struct that a `hopper` kernel is launched with."""

from functools import cache

from tuner.families.hopper.support_specs import MAPS
from tuner.model.arguments import Field, Struct, fields, gemm_arguments
from tuner.model.dtypes import DataType
from tuner.model.problem import SIDES, ProblemType, Side

# What is prefetched of a tensor: `lines` runs of `line_bytes`, in each of `parts` places.
REGION = Struct(
    "Region",
    (
        *fields("pointer", "data"),
        *fields("i64", "pitch part_pitch"),
        *fields("u32", "lines line_bytes chunk_bits parts"),
    ),
)

_DIVISOR = Struct("Divisor", fields("u32", "value factor shift"))
_TILE_ORDER = Struct(
    "TileOrder",
    (
        *fields(_DIVISOR, "per_batch per_band width last_width"),
        *fields("u32", "length last_band"),
        *fields("i32", "share longer_shares"),
        *fields(_DIVISOR, "per_split k_tiles"),
    ),
)


@cache
def warmed_tensors(problem_type: ProblemType) -> tuple[str, ...]:
    """Those that a kernel prefetches as it starts. A group's and the experts' depend on tables in device memory."""
    if problem_type.has_members:
        return ()
    scales = [f"block_scales_{side}" for side in SIDES if problem_type.operand(side).scales]
    zero_points = [f"zero_points_{side}" for side in SIDES if problem_type.operand(side).zero_points]
    return (*scales, *zero_points, *SIDES)


def mapped_scales(problem_type: ProblemType) -> tuple[Side, ...]:
    """The operands with an f32 scale for each row, which have a TMA descriptor."""
    operands = {side: problem_type.operand(side).scales for side in SIDES}
    return tuple(side for side, own in operands.items() if own and own.dtype is DataType.F32 and own.height == 1)


@cache
def hopper_arguments(problem_type: ProblemType) -> Struct:
    optional = fields("tensor_map", "up_map") if problem_type.gate else ()
    optional += tuple(Field(f"scale_map_{side}", "tensor_map") for side in mapped_scales(problem_type))
    if problem_type.experts == "masked":
        optional += fields("i32", "expert_columns")  # from one expert's first column of D to the next one's
    optional += tuple(Field(f"warm_{name}", REGION) for name in warmed_tensors(problem_type))
    if not problem_type.has_members:
        optional += (Field("order", _TILE_ORDER), Field("buffer_map", "tensor_map"))
    return Struct(
        "Hopper",
        (
            *fields(MAPS, "maps"),
            *fields(gemm_arguments(problem_type), "gemm"),
            *fields("pointer", "table"),  # of each member's maps, in a grouped GEMM
            *fields("i32", "first_item whole_items run"),
            *fields("i32", "shared_steps"),  # read only by kernels that were stored in format 1
            *fields("i32", "sharing_units balances keeps_operands"),
            *fields("i32", "paces_start early_prefetch"),  # and so are these
            *fields("i32", "streaming"),
            *optional,
        ),
    )
