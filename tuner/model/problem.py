"""What is computed: the problem type fixes the kernel's features, a problem adds the run-time values."""

from dataclasses import dataclass, replace
from typing import Literal

from tuner.model.activations import ACTIVATION_SETS, Activation
from tuner.model.dtypes import DataType
from tuner.model.integers import ceil_div, round_up

Side = Literal["a", "b"]
SIDES: tuple[Side, Side] = ("a", "b")

# Values of `bias` and `scale_alpha_vec`, as in Tensile.
ALONG_M = 1
ALONG_N = 2
ALONG_EITHER = 3

# A scalar scale is one number for the operand. A vector has one for each of its rows.
ScaleMode = Literal["", "scalar", "vector"]
# How a 4-bit code q, from 0 to 15, is stored. docs/inference.md has the layouts.
Encoding = Literal["signed", "unsigned_bias8", "interleaved"]
Experts = Literal["", "offsets", "masked"]
Gate = Literal["", "halves", "interleaved"]

WHOLE_ROW = 1 << 30  # a scale block that is longer than any K
INTERLEAVED_RUN = 32  # the elements along K that the "interleaved" encoding permutes
INT4_ZERO_POINT = 8  # of an operand without zero points


@dataclass(frozen=True)
class Scales:
    """An operand's block scales. A value is (stored - zero point) * scale."""

    block: int  # elements along K that share a scale
    height: int  # rows that share a scale
    dtype: DataType
    zero_points: bool = False
    shuffled: bool = False
    swizzled: bool = False  # hipBLASLt's 32_8 layout

    @property
    def microscaled(self) -> bool:
        """MX and NVFP4: 8-bit scales, of which only the magnitude counts. Wider scales are signed."""
        return self.dtype.bits == 8

    def blocks(self, k: int) -> int:
        return ceil_div(k, self.block)

    def rows(self, operand_rows: int) -> int:
        return ceil_div(operand_rows, self.height)


@dataclass(frozen=True)
class Operand:
    """A or B. Its "rows" are the M rows of A or the N columns of B, so that both are rows x K."""

    storage: DataType
    multiplier: DataType
    k_contiguous: bool
    conjugate: bool = False
    scale_block: int = 0  # elements along K that share one block scale; 0 for none
    scale_type: DataType = DataType.UE8M0  # E4M3 stands for UE4M3: only a scale's magnitude counts
    shuffled_scales: bool = False
    sparse: bool = False  # 2:4 along K
    swizzled: bool = False
    scale_from_amax: bool = False
    scale_height: int = 1
    swizzled_scales: bool = False
    zero_points: bool = False
    encoding: Encoding = "signed"  # of int4
    own_scale_mode: ScaleMode = ""  # set only where A's and B's differ; read `ProblemType.scale_mode`

    @property
    def scales(self) -> Scales | None:
        """The fields are flat because stored files name them."""
        if not self.scale_block:
            return None
        return Scales(
            block=self.scale_block,
            height=self.scale_height,
            dtype=self.scale_type,
            zero_points=self.zero_points,
            shuffled=self.shuffled_scales,
            swizzled=self.swizzled_scales,
        )

    def with_scales(self, scales: Scales) -> "Operand":
        return replace(
            self,
            scale_block=scales.block,
            scale_height=scales.height,
            scale_type=scales.dtype,
            zero_points=scales.zero_points,
            shuffled_scales=scales.shuffled,
            swizzled_scales=scales.swizzled,
        )

    @property
    def dequantized(self) -> bool:
        """Stored as int4 or int8, and multiplied as floats."""
        return self.storage.is_integer and not self.multiplier.is_integer

    @property
    def narrowed(self) -> bool:
        """Stored wider than it is multiplied, so its scalar scale applies before rounding and not in the epilogue."""
        return self.storage.bits > self.multiplier.bits

    @property
    def rounded(self) -> bool:
        """The multiplier's type lacks some stored values. xf32 does not count: matrix units cut it themselves."""
        return self.multiplier is not DataType.XF32 and not self.multiplier.holds(self.storage)

    @property
    def k_pack(self) -> int:
        """Kernels see int8x4 as int8, with a K this many times the problem's."""
        return 4 if self.storage is DataType.I8X4 else 1

    @property
    def element(self) -> DataType:
        """The stored type, as kernels see it."""
        return DataType.I8 if self.k_pack > 1 else self.storage

    @property
    def value_type(self) -> DataType:
        """A type to multiply in, with the block scale applied. Only scaled integers and f32 scales round in it."""
        if self.scale_block and not self.dequantized:
            return DataType.F32 if self.scale_type is DataType.F32 else DataType.BF16
        return DataType.I8 if self.k_pack > 1 else self.multiplier

    @property
    def swizzle_run(self) -> int:
        """The elements along K that a swizzle keeps together."""
        return 128 // self.storage.bits

    @property
    def scale_run(self) -> int:
        """The block scales that a shuffle keeps together."""
        return 128 // self.scale_block

    @property
    def plain(self) -> bool:
        """A dense matrix whose stored values are the multiplied ones."""
        reshaped = self.sparse or self.swizzled or self.k_pack > 1 or self.storage is DataType.I4
        return not (reshaped or self.scale_block or self.rounded or self.conjugate)


@dataclass(frozen=True)
class ProblemType:
    a: Operand
    b: Operand
    dest: DataType
    compute: DataType
    high_precision: bool = False
    silent_high_precision: bool = False
    fast_accumulation: bool = False  # the user's leave to sum 8-bit floats in Hopper's short accumulator
    batched: bool = True
    pointer_batched: bool = False
    grouped: bool = False
    use_beta: bool = True
    bias: int = 0
    bias_types: tuple[DataType, ...] = ()
    bias_source: Literal["a", "b", "d"] = "d"
    bias_per_batch: bool = False
    scale_ab: ScaleMode = ""  # set only where A's and B's agree; read `scale_mode`
    scale_cd: bool = False
    scale_alpha_vec: int = 0
    activation_set: str = "none"
    activation_type: DataType | None = None  # None is the compute type
    activation_no_guard: bool = False
    e_type: DataType | None = None  # None for no auxiliary matrix
    scale_e: bool = False
    gradient: bool = False
    amax_type: DataType | None = None  # None for no amaxD
    stochastic_rounding: bool = False
    user_arguments: bool = True
    experts: Experts = ""  # the batches of A are experts, and device memory says how many columns of B each gets
    gathers: bool = False  # B's columns are picked by `row_indices`
    gate: Gate = ""  # D = activation(gate rows) * up rows
    gate_limit: float = 0.0  # caps the gate, and clamps up to plus or minus this; 0 for no clamp
    up_offset: float = 0.0  # added to up after the clamp
    c_type: DataType | None = None  # None is D's type
    f16_accumulation: bool = False  # the main loop's running sums are rounded to f16

    @property
    def transpose_a(self) -> bool:
        return self.a.k_contiguous

    @property
    def transpose_b(self) -> bool:
        return not self.b.k_contiguous

    @property
    def accumulator(self) -> DataType:
        """The type in which sums leave the main loop, and splits of K are added. Never narrower than 32 bits."""
        if self.a.multiplier.is_integer:
            return DataType.I32
        return self.a.multiplier if self.a.multiplier in (DataType.F64, DataType.C32, DataType.C64) else DataType.F32

    @property
    def scalar(self) -> DataType:
        """The type of alpha and beta, and of the epilogue's arithmetic."""
        return DataType.F32 if self.compute.bits < 32 else self.compute

    @property
    def activations(self) -> tuple[Activation, ...]:
        return ACTIVATION_SETS[self.activation_set]

    @property
    def adds_bias(self) -> bool:
        """In a gradient problem the bias is an output."""
        return bool(self.bias) and not self.gradient

    @property
    def bias_gradient(self) -> bool:
        return bool(self.bias) and self.gradient

    @property
    def keeps_unrounded(self) -> bool:
        """A bias gradient sums D before it is rounded, so the epilogue leaves a wide copy in the workspace."""
        return self.bias_gradient and self.bias_source == "d" and self.dest is not self.scalar

    @property
    def rounds_stochastically(self) -> bool:
        return self.stochastic_rounding and self.dest.is_narrow_float

    @property
    def source(self) -> DataType:
        """The type of C."""
        return self.c_type or self.dest

    @property
    def pairs_rows(self) -> bool:
        """One thread must finish both of rows 2r and 2r + 1: they make one element of D, or one byte."""
        return bool(self.gate) or self.dest.bits < 8

    def output_rows(self, m: int) -> int:
        return m // 2 if self.gate else m

    @property
    def m_multiple(self) -> int:
        """M is a multiple of this in every problem of the type."""
        return 2 if self.pairs_rows else 1

    @property
    def k_multiple(self) -> int:
        """K is a multiple of this in every problem of the type."""
        return INTERLEAVED_RUN if "interleaved" in (self.a.encoding, self.b.encoding) else 1

    @property
    def has_members(self) -> bool:
        """Whether a launch is several GEMMs of different sizes: a group's members, or experts."""
        return self.grouped or bool(self.experts)

    def scale_mode(self, side: Side) -> ScaleMode:
        return self.scale_ab or self.operand(side).own_scale_mode

    def with_scale_modes(self, of_a: ScaleMode, of_b: ScaleMode) -> "ProblemType":
        """Equal modes are stored as `scale_ab`, so that a problem type has one spelling."""
        if of_a == of_b:
            return replace(
                self, a=replace(self.a, own_scale_mode=""), b=replace(self.b, own_scale_mode=""), scale_ab=of_a
            )
        return replace(
            self, a=replace(self.a, own_scale_mode=of_a), b=replace(self.b, own_scale_mode=of_b), scale_ab=""
        )

    def scales_on_load(self, side: Side) -> bool:
        return self.scale_mode(side) == "scalar" and self.operand(side).narrowed

    def operand(self, side: Side) -> Operand:
        return self.a if side == "a" else self.b


@dataclass(frozen=True)
class Size:
    """Column-major extents, in elements. A leading dimension of 0 and a batch stride of None mean packed."""

    m: int
    n: int
    batch: int
    k: int
    ldd: int = 0
    ldc: int = 0
    lda: int = 0
    ldb: int = 0
    lde: int = 0
    stride_d: int | None = None
    stride_c: int | None = None
    stride_a: int | None = None
    stride_b: int | None = None
    stride_e: int | None = None
    stride_bias: int | None = None  # of a bias for each batch

    @property
    def mnbk(self) -> tuple[int, int, int, int]:
        return self.m, self.n, self.batch, self.k

    def rows(self, side: Side) -> int:
        return self.m if side == "a" else self.n

    def packed_leading(self, problem_type: ProblemType) -> tuple[int, int, int, int]:
        """The least ldd, ldc, lda and ldb. A packed column starts on a byte."""
        a, b = problem_type.a, problem_type.b
        output_rows = problem_type.output_rows(self.m)
        return (
            round_up(output_rows, problem_type.dest.per_whole_bytes),
            output_rows,
            round_up(self.k if a.k_contiguous else self.m, a.storage.per_whole_bytes),
            round_up(self.k if b.k_contiguous else self.n, b.storage.per_whole_bytes),
        )

    def for_type(self, problem_type: ProblemType) -> "Size":
        """This size with each leading dimension raised to its minimum, and to whole bytes."""
        least_d, least_c, least_a, least_b = self.packed_leading(problem_type)
        ldd = round_up(max(self.ldd, least_d), problem_type.dest.per_whole_bytes)
        ldc = max(self.ldc, least_c)
        lda = round_up(max(self.lda, least_a), problem_type.a.storage.per_whole_bytes)
        ldb = round_up(max(self.ldb, least_b), problem_type.b.storage.per_whole_bytes)
        if (ldd, ldc, lda, ldb) == (self.ldd, self.ldc, self.lda, self.ldb):
            return self
        return replace(self, ldd=ldd, ldc=ldc, lda=lda, ldb=ldb)


@dataclass(frozen=True)
class Problem:
    type: ProblemType
    size: Size  # the first member's, in a grouped GEMM
    bias_type: DataType | None = None
    activation: Activation = Activation.NONE
    factor_dim: int = 0  # 0 along M, 1 along N; counts where the type says ALONG_EITHER
    members: tuple[Size, ...] = ()  # every size of a grouped GEMM
    device_arguments: bool = False  # a grouped GEMM reads its members from device memory, and `members` bounds them
    top_k: int = 1  # the experts that each token goes to, in the routings that tuning draws
    source_rows: int | None = None  # the columns of a gathered B; None for one a token

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", self.size.for_type(self.type))
        object.__setattr__(self, "members", tuple(size.for_type(self.type) for size in self.members))

    @property
    def sizes(self) -> tuple[Size, ...]:
        return self.members or (self.size,)

    def each_member(self) -> dict[str, "Problem"]:
        """The single GEMMs, by the suffix that their tensors' names take: `.0`, `.1` and so on in a group."""
        if not self.members:
            return {"": self}
        single = replace(self, members=(), device_arguments=False)
        return {f".{index}": replace(single, size=size) for index, size in enumerate(self.members)}

    @property
    def tokens(self) -> int:
        return ceil_div(self.size.n, self.top_k) if self.type.experts == "offsets" else self.size.n

    @property
    def routed_rows(self) -> int:
        """The columns of B that all experts together multiply, in the routings that tuning draws."""
        return self.size.n * min(self.top_k, self.size.batch) if self.type.experts == "masked" else self.size.n

    def operand_shape(self, side: Side) -> tuple[int, int]:
        """The rows and the batches that A or B has in memory."""
        size = self.size
        if side == "a" or self.type.experts != "offsets":
            return size.rows(side), size.batch
        if not self.type.gathers:
            return size.n, 1
        return (self.tokens if self.source_rows is None else self.source_rows), 1

    @property
    def output_shape(self) -> tuple[int, int, int]:
        """The rows, columns and batches of D."""
        size = self.size
        return self.type.output_rows(size.m), size.n, 1 if self.type.experts == "offsets" else size.batch

    @property
    def size_conflict(self) -> str | None:
        """Why the problem type cannot have these sizes, if it cannot."""
        for size in self.sizes:
            if size.m % self.type.m_multiple:
                reason = "counts gate and up rows together" if self.type.gate else "must fill whole bytes of FP4"
                return f"M = {size.m} is odd, and it {reason}"
            if size.k % self.type.k_multiple:
                return f"K = {size.k} is not a multiple of {INTERLEAVED_RUN}, which interleaved int4 needs"
        if self.type.gathers and self.size.n and not self.operand_shape("b")[0]:
            return "B has no columns to gather from"
        return None

    @property
    def bias_along_n(self) -> bool:
        problem_type = self.type
        return (
            self.along_n(problem_type.bias)
            if problem_type.bias_source == "d" or not problem_type.gradient
            else problem_type.bias_source == "b"
        )

    @property
    def flops(self) -> int:
        multiplier = self.type.a.multiplier
        per_step = 8 if multiplier.is_complex or multiplier is DataType.I8X4 else 2
        if self.type.experts:
            return per_step * self.size.m * self.routed_rows * self.size.k
        return sum(per_step * size.m * size.n * size.batch * size.k for size in self.sizes)

    def along_n(self, mode: int) -> bool:
        """Whether a vector whose type says `mode` (bias or scaleAlphaVec) runs along N in this problem."""
        return mode == ALONG_N or (mode == ALONG_EITHER and self.factor_dim == 1)


@dataclass(frozen=True)
class Scalars:
    """The values that a launch takes by value. They change no plan."""

    alpha: complex = 1
    beta: complex = 0
    activation_a: float = 2.0
    activation_b: float = 2.0
    seed: int = 0  # of stochastic rounding
