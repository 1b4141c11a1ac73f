"""Which problem types `wgmma` takes, and as what."""

from functools import cache

from tuner.model.dtypes import DataType
from tuner.model.problem import SIDES, ProblemType, Side
from tuner.space.rules import Rejected

T = DataType
_EIGHT_BIT = (T.E4M3, T.E5M2)


def packed_side(kind: ProblemType) -> Side | None:
    """The operand that is sparse or block-scaled. It must be X, the only one that `wgmma` takes from registers."""
    return next((side for side in SIDES if kind.operand(side).sparse or kind.operand(side).scale_block), None)


def _packed_types(kind: ProblemType, side: Side) -> DataType | None:
    x, y = (kind.a, kind.b) if side == "a" else (kind.b, kind.a)
    if y.sparse or y.scale_block or x.swizzled or x.shuffled_scales:
        return None
    if x.sparse:
        return x.storage if x.storage is x.multiplier is y.multiplier and x.storage.bits == 16 else None
    mxfp4 = (x.storage, x.scale_block, x.scale_type, x.k_contiguous) == (T.E2M1, 32, T.UE8M0, True)
    return T.BF16 if mxfp4 and y.multiplier is T.BF16 else None


@cache
def instruction_types(kind: ProblemType) -> tuple[DataType, DataType]:
    """What `wgmma` multiplies. Other narrow floats, FNUZ among them, widen exactly to f16. Raises Rejected."""
    a, b, side = kind.a.multiplier, kind.b.multiplier, packed_side(kind)
    forms = {
        "pointer-array batches": kind.pointer_batched,
        "stochastic rounding": kind.rounds_stochastically,
        "sparsity but in 16-bit types, and no block scales but MXFP4 against bf16": side
        and not _packed_types(kind, side),
    }
    if lacks := next((name for name, used in forms.items() if used), None):
        raise Rejected("hopper_lacks_form", f"the hopper family has no {lacks}; use an instruction with M below 64")
    if side and (dtype := _packed_types(kind, side)):
        return dtype, dtype
    if (a is b and a in (T.F16, T.BF16, T.XF32, T.I8)) or (a in _EIGHT_BIT and b in _EIGHT_BIT):
        return a, b
    if all(t.is_narrow_float or t is T.F16 for t in (a, b)):
        return T.F16, T.F16
    raise Rejected("hopper_lacks_type", f"wgmma does not multiply {a} by {b}; use an instruction with M below 64")


def usual_depth(kind: ProblemType) -> int:
    """One swizzled line of 128 bytes, or what fills 16 bytes of a row's block scales, the least that TMA moves."""
    return 512 if kind.a.scale_block or kind.b.scale_block else 128 // instruction_types(kind)[0].bytes()


def is_k_major(kind: ProblemType, side: Side) -> bool:
    """Only 16-bit types may have their rows along the lines, and not against MXFP4. A repack transposes the rest."""
    scaled = bool(kind.a.scale_block or kind.b.scale_block)
    return kind.operand(side).k_contiguous or scaled or instruction_types(kind)[0].bits != 16
