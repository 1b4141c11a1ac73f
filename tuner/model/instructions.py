"""The matrix instructions of the `tiled` family, and which lane holds which element."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Literal

from tuner.model.dtypes import DataType

F16, BF16, F32, F64, XF32, I8 = (DataType[name] for name in ("F16", "BF16", "F32", "F64", "XF32", "I8"))

# In the order of the format codes that gfx950's scaled instructions take.
SCALED_TYPES = (DataType.E4M3, DataType.E5M2, DataType.E2M3, DataType.E3M2, DataType.E2M1)
SCALED_BLOCK = 32
_PARTS = {DataType.C32: F32, DataType.C64: F64}


@dataclass(frozen=True)
class Term:
    """`source / divisor % modulus * weight`. A coordinate is a sum of these."""

    source: Literal["lane", "element"]
    divisor: int
    modulus: int
    weight: int = 1


@dataclass(frozen=True)
class Holding:
    """What a lane has along one axis: `count` places from its own first one, in runs that are `stride` apart."""

    lane: tuple[Term, ...]  # the first place
    count: int
    run: int
    stride: int
    step: int  # in the lane's elements, from one place to the next; 0 where there is only one

    @staticmethod
    def of(coordinate: tuple[Term, ...]) -> "Holding":
        varying = [term for term in coordinate if term.modulus > 1]
        own = [term for term in varying if term.source == "element"]
        places = [0]
        for term in own:
            places = sorted(place + index * term.weight for index in range(term.modulus) for place in places)
        run, stride = next(((i, place) for i, place in enumerate(places) if place != i), (len(places), 0))
        step = min((term.divisor for term in own), default=0)
        return Holding(tuple(term for term in varying if term.source == "lane"), len(places), run, stride, step)


@dataclass(frozen=True)
class LaneLayout:
    """A is (m, k), B is (n, k) and D is (m, n). A sparse A's k counts its kept values."""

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

    @cached_property
    def rows(self) -> Holding:
        return Holding.of(self.row)

    @cached_property
    def columns(self) -> Holding:
        return Holding.of(self.column)

    @cached_property
    def transposed(self) -> "LaneLayout":
        return LaneLayout(self.elements, self.column, self.row)


@dataclass(frozen=True)
class Instruction:
    name: str  # the assembly mnemonic
    style: Literal["mfma", "smfmac", "scaled", "wmma", "mma", "mma.sp", "fma"]  # how the template issues it
    m: int
    n: int
    k: int  # a sparse instruction's counts the zeros too
    a_type: DataType
    b_type: DataType
    accumulator: DataType
    a: LaneLayout
    b: LaneLayout
    d: LaneLayout
    builtin: str = ""  # AMD's, after `__builtin_amdgcn_`
    # The bytes that go with an operand, as (row, byte along k): a sparse A's positions, one byte for 8 of k, or
    # the block scales of A and of B, one byte for SCALED_BLOCK of k.
    side: LaneLayout | None = None

    @property
    def sparse(self) -> bool:
        return self.style in ("smfmac", "mma.sp")

    @property
    def format_codes(self) -> tuple[int, int]:
        """How a scaled instruction is told its operands' types."""
        scaled = self.style == "scaled"
        return (SCALED_TYPES.index(self.a_type), SCALED_TYPES.index(self.b_type)) if scaled else (0, 0)

    @property
    def real(self) -> "Instruction":
        """The instruction that is issued: a complex product is four real ones."""
        part = _PARTS.get(self.a_type) if self.style != "fma" else None
        return replace(self, a_type=part, b_type=part, accumulator=part) if part else self

    def shape(self, swapped: bool) -> tuple[int, int]:
        """The rows and columns of the GEMM's D that it covers. Swapped, its first operand is the GEMM's B."""
        return (self.n, self.m) if swapped else (self.m, self.n)

    def sums_layout(self, swapped: bool) -> LaneLayout:
        return self.d.transposed if swapped else self.d


def lane(divisor: int, modulus: int, weight: int = 1) -> Term:
    return Term("lane", divisor, modulus, weight)


def element(divisor: int, modulus: int, weight: int = 1) -> Term:
    return Term("element", divisor, modulus, weight)


def _sum_type(dtype: DataType) -> DataType:
    return {I8: DataType.I32, F64: F64}.get(dtype, F32)


def _runs(rows: int, k: int, wave: int, run: int = 0) -> LaneLayout:
    """AMD's operands: a lane has one row, and the groups of lanes take runs of k in turn."""
    groups = wave // rows
    each = k // groups
    run = run or each
    along_k = (element(1, run), lane(rows, groups, run), element(run, each // run, run * groups))
    return LaneLayout(each, (lane(1, rows),), along_k)


def _mfma(size: int, k: int, a: DataType, b: DataType, suffix: str, builtin_suffix: str = "") -> Instruction:
    sums = _sum_type(a)
    operand, d = _runs(size, k, 64), _runs(size, size, 64, 1 if sums is F64 else 4).transposed
    stem = f"mfma_{sums}_{size}x{size}x{k}"
    builtin = stem + (builtin_suffix or suffix)
    return Instruction(f"v_{stem}{suffix}", "mfma", size, size, k, a, b, sums, operand, operand, d, builtin)


def _both_sizes(k: int, a: DataType, b: DataType, suffix: str, builtin_suffix: str = "") -> Iterator[Instruction]:
    """The 16x16 instruction of this depth, and the 32x32 one of half of it."""
    return (_mfma(size, k * 16 // size, a, b, suffix, builtin_suffix) for size in (16, 32))


def _byte_floats(fnuz: bool) -> list[tuple[DataType, DataType, str]]:
    types = (DataType.E4M3FNUZ, DataType.E5M2FNUZ) if fnuz else (DataType.E4M3, DataType.E5M2)
    named = list(zip(types, ("fp8", "bf8"), strict=True))
    return [(a, b, f"_{first}_{second}") for (a, first), (b, second) in product(named, named)]


def _smfmac(dense: Instruction) -> Instruction:
    builtin = "s" + dense.builtin.replace("mfma", "mfmac")
    a, side = _runs(dense.m, dense.k // 2, 64), _runs(dense.m, dense.k // 8, 64)
    return replace(dense, name=f"v_{builtin}", style="smfmac", a=a, builtin=builtin, side=side)


def _scaled(dense: Instruction) -> Instruction:
    """An 8-bit operand comes as two runs of 16 bytes, a narrower one as one block."""
    a, b = (_runs(dense.m, dense.k, 64, 16 if t.bits == 8 else 32) for t in (dense.a_type, dense.b_type))
    builtin, side = dense.builtin.replace("mfma", "mfma_scale"), _runs(dense.m, dense.k // SCALED_BLOCK, 64)
    return replace(dense, name=f"v_{builtin}", style="scaled", a=a, b=b, builtin=builtin, side=side)


def _cdna2() -> Iterator[Instruction]:
    for k, dtype, suffix in ((4, F32, "f32"), (16, F16, "f16"), (16, BF16, "bf16_1k"), (16, I8, "i8")):
        yield from _both_sizes(k, dtype, dtype, suffix)
    yield _mfma(16, 4, F64, F64, "f64")


def _cdna3_and_later(fnuz: bool) -> Iterator[Instruction]:
    for k, dtype, builtin_suffix in ((4, F32, "f32"), (16, F16, "f16"), (16, BF16, "bf16_1k")):
        yield from _both_sizes(k, dtype, dtype, f"_{dtype}", builtin_suffix)
    yield _mfma(16, 4, F64, F64, "_f64", "f64")
    for a, b, suffix in ((I8, I8, "_i8"), *_byte_floats(fnuz)):
        yield from _both_sizes(32, a, b, suffix)
        yield from map(_smfmac, _both_sizes(64, a, b, suffix))
    for dtype in (F16, BF16):
        yield from map(_smfmac, _both_sizes(32, dtype, dtype, f"_{dtype}"))


def _cdna4() -> Iterator[Instruction]:
    yield from _cdna3_and_later(fnuz=False)
    for k, dtype in ((32, F16), (32, BF16), (64, I8)):
        yield from _both_sizes(k, dtype, dtype, f"_{dtype}")
    for a, b in product(SCALED_TYPES, SCALED_TYPES):
        yield from map(_scaled, _both_sizes(128, a, b, "_f8f6f4"))


def _wmma(generation: int) -> Iterator[Instruction]:
    rows = [(F16, F16, "_f16"), (BF16, BF16, "_bf16"), (I8, I8, "_iu8")]
    for a, b, suffix in rows + _byte_floats(fnuz=False) * (generation == 4):
        if generation == 3:  # both halves of the wave hold the whole operand
            operand, d, ending = _runs(16, 16, 16), _runs(16, 16, 32, 1).transposed, "_w32"
        else:
            operand, d, ending = _runs(16, 16, 32, 64 // a.bits), _runs(16, 16, 32).transposed, "_w32_gfx12"
        stem = f"wmma_{_sum_type(a)}_16x16x16{suffix}"
        yield Instruction(f"v_{stem}", "wmma", 16, 16, 16, a, b, _sum_type(a), operand, operand, d, stem + ending)


def _quads(rows: int, k: int, run: int) -> LaneLayout:
    """NVIDIA's operands: four lanes share a row, a register each, and a lane's rows are 8 apart."""
    lines, each = rows // 8, k // 4
    along_k = (element(1, run), lane(1, 4, run), element(run * lines, each // run, 4 * run))
    return LaneLayout(each * lines, (lane(4, 8), element(run, lines, 8)), along_k)


def _mma(dtype: DataType, k: int, m: int = 16) -> Instruction:
    sums, run = _sum_type(dtype), max(1, 32 // dtype.bits)
    given, summed = {XF32: "tf32", I8: "s8"}.get(dtype, str(dtype)), "s32" if dtype is I8 else str(sums)
    name = f"mma.sync.aligned.m{m}n8k{k}.row.col.{summed}.{given}.{given}.{summed}"
    return Instruction(name, "mma", m, 8, k, dtype, dtype, sums, _quads(m, k, run), _quads(8, k, run), _quads(m, 8, 2))


def _mma_sparse(dtype: DataType, k: int) -> Instruction:
    if dtype is I8:
        side = LaneLayout(4, (lane(4, 8), lane(1, 2, 8)), (element(1, 4), lane(2, 2, 4)))
    else:
        side = LaneLayout(4, (lane(4, 8), element(2, 2, 8)), (element(1, 2), lane(1, 2, 2)))
    dense = _mma(dtype, k)
    name = dense.name.replace("mma.", "mma.sp::ordered_metadata.")
    return replace(dense, name=name, style="mma.sp", a=_mma(dtype, k // 2).a, side=side)


def _ampere() -> Iterator[Instruction]:
    yield from (_mma(F16, 16), _mma(BF16, 16), _mma(XF32, 8), _mma(I8, 32), _mma(F64, 4, m=8))
    yield from (_mma_sparse(F16, 32), _mma_sparse(BF16, 32), _mma_sparse(I8, 64))


@cache
def multiply_add(dtype: DataType, rows: int, columns: int) -> Instruction:
    """One plain multiply-add in each of rows x columns lanes, seen as an instruction. int8 takes four at once."""
    k = 4 if dtype is I8 else 1
    down, across, along_k = (lane(1, rows),), (lane(rows, columns),), (element(1, k),)
    a, b, d = LaneLayout(k, down, along_k), LaneLayout(k, across, along_k), LaneLayout(1, down, across)
    sums = DataType.I32 if dtype is I8 else dtype
    return Instruction(f"fma {rows}x{columns}", "fma", rows, columns, k, dtype, dtype, sums, a, b, d)


INSTRUCTION_SETS: dict[str, tuple[Instruction, ...]] = {
    "cdna2": tuple(_cdna2()),
    "cdna3": (*_cdna3_and_later(fnuz=True), *_both_sizes(8, XF32, XF32, "_xf32")),
    "cdna4": tuple(_cdna4()),
    "rdna3": tuple(_wmma(3)),
    "rdna4": tuple(_wmma(4)),
    "ampere": tuple(_ampere()),
    "hopper": (*(_mma(F64, k) for k in (8, 4, 16)), *_ampere()),
}


@cache
def usable_instructions(instruction_set: str) -> tuple[Instruction, ...]:
    """The set's own, and its f32 and f64 ones once more as complex ones."""
    rows = INSTRUCTION_SETS.get(instruction_set, ())
    pairs = ((row, whole) for row in rows for whole, part in _PARTS.items() if row.a_type is part)
    return (*rows, *(replace(row, a_type=whole, b_type=whole, accumulator=whole) for row, whole in pairs))


@cache
def instruction_named(instruction_set: str, name: str, a_type: DataType, b_type: DataType) -> Instruction:
    """Specs store these four, and not the layouts."""
    if name.startswith("fma "):
        return multiply_add(a_type, *map(int, name.removeprefix("fma ").split("x")))
    rows = usable_instructions(instruction_set)
    return next(row for row in rows if (row.name, row.a_type, row.b_type) == (name, a_type, b_type))
