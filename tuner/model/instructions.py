"""The matrix instructions of the `tiled` family, and which lane holds which element."""

from dataclasses import dataclass
from typing import Literal

from tuner.model.dtypes import DataType


@dataclass(frozen=True)
class Term:
    """`source / divisor % modulus * weight`. A coordinate is a sum of these."""

    source: Literal["lane", "element"]
    divisor: int
    modulus: int
    weight: int = 1


@dataclass(frozen=True)
class LaneLayout:
    """A is (m, k), B is (n, k) and D is (m, n)."""

    elements: int  # per lane
    row: tuple[Term, ...]
    column: tuple[Term, ...]

    def position(self, lane: int, element: int) -> tuple[int, int]:
        source = {"lane": lane, "element": element}
        row, column = (
            sum(source[term.source] // term.divisor % term.modulus * term.weight for term in terms)
            for terms in (self.row, self.column)
        )
        return row, column


@dataclass(frozen=True)
class Instruction:
    name: str  # the assembly mnemonic
    style: Literal["mfma", "mma", "fma"]  # how the template issues it
    m: int
    n: int
    k: int
    a_type: DataType
    b_type: DataType
    accumulator: DataType
    a: LaneLayout
    b: LaneLayout
    d: LaneLayout


def _lane(divisor: int, modulus: int, weight: int = 1) -> Term:
    return Term("lane", divisor, modulus, weight)


def _element(divisor: int, modulus: int, weight: int = 1) -> Term:
    return Term("element", divisor, modulus, weight)


def _mfma(suffix: str, size: int, k: int, a_type: DataType, b_type: DataType) -> Instruction:
    groups = 64 // size
    run = k // groups
    operand = LaneLayout(run, (_lane(1, size),), (_element(1, run), _lane(size, groups, run)))
    count = size * size // 64
    rows = (_element(1, 4), _lane(size, groups, 4), _element(4, count // 4, 4 * groups))
    d = LaneLayout(count, rows, (_lane(1, size),))
    name = f"v_mfma_f32_{size}x{size}x{k}{suffix}"
    return Instruction(name, "mfma", size, size, k, a_type, b_type, DataType.F32, operand, operand, d)


def _mma(dtype: DataType) -> Instruction:
    k = (_element(1, 2), _lane(1, 4, 2))
    a = LaneLayout(8, (_lane(4, 8), _element(2, 2, 8)), (*k, _element(4, 2, 8)))
    b = LaneLayout(4, (_lane(4, 8),), (*k, _element(2, 2, 8)))
    d = LaneLayout(4, (_lane(4, 8), _element(2, 2, 8)), k)
    name = f"mma.sync.aligned.m16n8k16.row.col.f32.{dtype}.{dtype}.f32"
    return Instruction(name, "mma", 16, 8, 16, dtype, dtype, DataType.F32, a, b, d)


def multiply_add(dtype: DataType, wave: int) -> Instruction:
    """One plain multiply-add in each lane, seen as an instruction with K = 1."""
    rows, columns = (_lane(1, 8),), (_lane(8, wave // 8),)
    a, b, d = LaneLayout(1, rows, ()), LaneLayout(1, columns, ()), LaneLayout(1, rows, columns)
    return Instruction("fma", "fma", 8, wave // 8, 1, dtype, dtype, dtype, a, b, d)


_FNUZ = {"fp8": DataType.E4M3FNUZ, "bf8": DataType.E5M2FNUZ}

CDNA3 = tuple(
    _mfma(suffix, size, k * 16 // size, a_type, b_type)
    for suffix, k, a_type, b_type in (
        ("f32", 4, DataType.F32, DataType.F32),
        ("f16", 16, DataType.F16, DataType.F16),
        ("bf16_1k", 16, DataType.BF16, DataType.BF16),
        *((f"_{a}_{b}", 32, _FNUZ[a], _FNUZ[b]) for a in _FNUZ for b in _FNUZ),
    )
    for size in (16, 32)
)
AMPERE = (_mma(DataType.F16), _mma(DataType.BF16))
INSTRUCTION_SETS = {"cdna3": CDNA3, "ampere": AMPERE}
