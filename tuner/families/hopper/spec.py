"""The `hopper` family: TMA feeds a queue of stages, and warpgroups multiply them with `wgmma`.

`wgmma` multiplies 64 rows of X by `width` rows of Y. X is A and Y is B, unless the operands are swapped.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

from tuner.families.hopper.arguments import hopper_arguments, mapped_scales, warmed_tensors
from tuner.families.hopper.shared_tile import SWIZZLE_ALIGNMENT, SharedTile
from tuner.model.activations import Activation
from tuner.model.arguments import Struct
from tuner.model.dtypes import DataType
from tuner.model.integers import ceil_div, round_up
from tuner.model.problem import SIDES, Operand, Side, Size
from tuner.model.specs.base import GemmSpec
from tuner.model.targets import Target

SLAB = 64  # rows of X in one instruction
STEP_BYTES = 32  # of K in one instruction
WARPGROUP = 128
PROMOTION_DEPTH = 128  # 8-bit floats are summed this far in the tensor core, and from there on in f32
_BARRIER_BYTES = 1024  # room for the most stages and store buffers
_STORE_BUFFER_BYTES = 8192
SCALE_GROUP = 4  # f32 block scales of a row that are loaded together
OTHER_REGISTERS = 40  # that a consumer wants beside `sum_registers`, for addresses and the epilogue
_MXFP4_REGISTERS = 74  # for a slab: two runs of X, and the codes of a third
_REGISTERS_PER_SCALE = 3  # its offset, the one that is held, and the one on its way


def is_quantized(operand: Operand) -> bool:
    """int4, int8 or NVFP4 weights, which the consumers widen to 16 bits."""
    nvfp4 = operand.storage is DataType.E2M1 and operand.scales and operand.scales.dtype is DataType.E4M3
    return operand.dequantized or bool(nvfp4)


def cluster_capacity(target: Target, size: int) -> int:
    """Clusters of `size` blocks that run at once. Without a device to ask, those beyond a pair lose a few units."""
    if size <= len(target.cluster_capacity):
        return target.cluster_capacity[size - 1]
    return max(1, (target.compute_units if size <= 2 else target.compute_units * 10 // 11) // size)


@dataclass(frozen=True)
class HopperSpec(GemmSpec):
    tag = "hopper"
    template = "hopper/gemm.cpp.j2"
    JOBS: ClassVar = 64  # in a block's list, its end mark included
    WARM_CHUNK_BYTES: ClassVar = 128  # that one lane prefetches
    JOB_BYTES: ClassVar = 32 * JOBS

    a: SharedTile
    b: SharedTile
    width: int
    slabs: int  # a consumer's instructions along X
    slices: int  # and along Y
    team: tuple[int, int]  # the consumer warpgroups that share a tile, along X and Y
    stages: int
    store_stages: int = 0  # 0 stores from the registers
    defers_stores: bool = False  # a finished tile waits in registers, and leaves during the next one's main loop
    partial_sums: bool = False  # writes split-K slices, and leaves the epilogue to the reduction
    teams: int = 1  # 2 is ping-pong
    swapped: bool = False
    cluster: tuple[int, int, int] = (1, 1, 1)  # along M, N and K
    stream_k: bool = False
    blocks_per_unit: int = 1
    side: SharedTile | None = None  # X's sparse positions or block scales
    width_step: int = 0  # a tile with fewer columns takes a narrower instruction, in these steps
    unrolled: Activation | None = None  # gets an unrolled epilogue beside the loop that serves them all
    warms_c: bool = False  # C is prefetched to L2 a tile ahead of the store buffers
    scales_sums: bool = False  # integer weights stay whole numbers, and a group's scale multiplies its sums
    runs_per_pass: int = 0  # of promoted 8-bit floats, of which two are in flight; 0 where only one is
    reuses_ring: bool = False  # a block has one tile, and its store buffers and other blocks' sums replace the stages
    unaligned_output: bool = False  # TMA cannot reach C or D, so the consumers fill and empty the store buffers
    joined_buffers: int = 1  # a store buffer has the size of this many usual ones
    revision: int = 0  # from 1, a repack pads its copies, `unaligned_output` is used, and a helper prefetches

    @property
    def arguments(self) -> Struct:
        return hopper_arguments(self.type)

    @property
    def warmed(self) -> tuple[str, ...]:
        return warmed_tensors(self.type)

    def tile(self, side: Side) -> SharedTile:
        return self.a if side == "a" else self.b

    @property
    def x_side(self) -> Side:
        return "b" if self.swapped else "a"

    @property
    def y_side(self) -> Side:
        return "a" if self.swapped else "b"

    @cached_property
    def x_form(self) -> Literal["dense", "sparse", "mxfp4", "quantized"]:
        operand = self.type.operand(self.x_side)
        if self.side:
            return "sparse" if operand.sparse else "mxfp4"
        return "quantized" if is_quantized(operand) else "dense"

    @property
    def sorters(self) -> int:
        """Warps that put Y into the order in which MXFP4 is widened. They take the store servers' places."""
        return 3 if self.x_form == "mxfp4" else 0

    @property
    def interleaved_x(self) -> bool:
        return self.type.operand(self.x_side).encoding == "interleaved"

    @cached_property
    def converted_sides(self) -> tuple[Side, ...]:
        """The operands that `wgmma` cannot take as they are stored, whatever their strides."""

        def taken(side: Side) -> bool:
            operand = replace(self.type.operand(side), scale_block=0)  # f32 block scales are applied to the sums
            tile = self.tile(side)
            same_type = operand.storage is tile.dtype or (operand.storage, tile.dtype) == (DataType.F32, DataType.XF32)
            return same_type and operand.plain and operand.k_contiguous == tile.k_major

        return tuple(side for side in SIDES if not taken(side))

    def has_edge_map(self, side: Side) -> bool:
        """Whether the operand's last box has a descriptor of its own. An expert's last box may end anywhere."""
        return not (self.type.gate if side == "a" else self.type.experts)

    @property
    def skips_rows(self) -> bool:
        """Whether a consumer looks for tiles in which it has no rows."""
        ragged = self.type.grouped or (self.type.experts and self.swapped)
        return bool(ragged) and self.team[0] > 1 and not self.width_step

    @property
    def queues_scales(self) -> bool:
        """Whether quantized X has scales. They reach the consumers through a queue in their registers."""
        return self.x_form == "quantized" and self.type.operand(self.x_side).scale_block > 0

    @property
    def run_depth(self) -> int:
        """How much of K a consumer widens at a time."""
        roomy = self.slabs == 1 and self.columns <= 128
        return 128 if self.scales_sums or (roomy and self.depth % 128 == 0) else 64

    @property
    def block_scaled(self) -> bool:
        """Whether 8-bit floats have f32 block scales. They reach the consumers through a ring in shared memory."""
        return self.x_form == "dense" and (self.type.a.scale_block > 0 or self.type.b.scale_block > 0)

    def scale_segment(self, side: Side) -> int:
        """Adjacent rows of an operand in a tile that always share their block scales."""
        operand = self.type.operand(side)
        own_rows = SLAB if side == self.x_side else self.out_columns
        if not operand.scale_block:
            return own_rows
        interleaved = side == "a" and self.type.gate == "interleaved"
        return math.gcd(ceil_div(operand.scale_height, 2) if interleaved else operand.scale_height, own_rows)

    def scale_entries(self, side: Side) -> int:
        return self.tile(side).rows // self.scale_segment(side) if self.type.operand(side).scale_block else 0

    def scale_bytes(self, side: Side) -> int:
        """Of one group of scales for each entry. A TMA box starts at a multiple of 128 bytes."""
        return round_up(DataType.F32.bytes(SCALE_GROUP) * self.scale_entries(side), 128)

    def scale_box_rows(self, side: Side) -> int:
        rows = self.tile(side).rows
        return next(box for box in range(min(rows, 256), 0, -8) if rows % box == 0)

    @property
    def mapped_scales(self) -> tuple[Side, ...]:
        return mapped_scales(self.type)

    @cached_property
    def scale_group_bytes(self) -> int:
        return sum(map(self.scale_bytes, SIDES)) if self.block_scaled else 0

    @property
    def dtype(self) -> DataType:
        """Y's, which is as wide as what the instruction takes of X."""
        return self.a.dtype if self.swapped else self.b.dtype

    @property
    def promotes(self) -> bool:
        return self.dtype.is_narrow_float and (self.block_scaled or not self.type.fast_accumulation)

    @property
    def loop(self) -> str:
        """Its template in `loops/`."""
        if self.promotes:
            return "promoted_in_pairs" if self.runs_per_pass else "promoted"
        return "scaled_sums" if self.scales_sums else self.x_form

    @property
    def short_sum(self) -> int:
        return PROMOTION_DEPTH if self.promotes else -1 if self.dtype.is_narrow_float else 0

    @cached_property
    def cluster_size(self) -> int:
        return self.cluster[0] * self.cluster[1] * self.cluster[2]

    def cluster_tiles(self, size: Size) -> tuple[int, int]:
        """How many clusters cover M, and how many cover N."""
        return ceil_div(size.m, self.tile_m * self.cluster[0]), ceil_div(size.n, self.tile_n * self.cluster[1])

    @property
    def team_size(self) -> int:
        return self.team[0] * self.team[1]

    @property
    def consumers(self) -> int:
        return self.teams * self.team_size

    @property
    def columns(self) -> int:
        """A consumer's extent along Y."""
        return self.slices * self.width

    @property
    def halves(self) -> int:
        return 2 if self.type.gate else 1

    @property
    def out_slabs(self) -> int:
        """Of D. A gate halves whichever of X and Y is A."""
        return self.slabs if self.swapped else self.slabs // self.halves

    @property
    def out_columns(self) -> int:
        return self.columns // self.halves if self.swapped else self.columns

    @property
    def widths(self) -> tuple[int, ...]:
        return (*range(self.width_step, self.width, self.width_step), self.width) if self.width_step else (self.width,)

    @property
    def stored_type(self) -> DataType:
        return self.type.accumulator if self.partial_sums else self.type.dest

    @property
    def rolls_epilogue(self) -> bool:
        """Whether its code is long enough to be worth a loop."""
        long = self.type.activation_set != "none" or (not self.store_stages and self.slabs * self.columns > 96)
        return long and not self.partial_sums

    @property
    def defers_sums(self) -> bool:
        """Whether the tile that waits is still to have its epilogue, or is rounded and takes half the registers."""
        roundable = self.stored_type.bits == 16 and (self.unrolled is not None or not self.rolls_epilogue)
        return self.defers_stores and not roundable

    # The epilogue takes a slab in pieces of `piece` columns. For TMA, a few pieces fill one store buffer.

    @property
    def _crowded(self) -> bool:
        """Whether the stages and their block scales leave little room: for small store buffers and fewer barriers."""
        return self.block_scaled and self.consumers <= 2 and self.tile_m + self.tile_n >= 256

    @property
    def _most_buffer_bytes(self) -> int:
        return _STORE_BUFFER_BYTES // 2 if self._crowded else _STORE_BUFFER_BYTES

    @property
    def barrier_bytes(self) -> int:
        return _BARRIER_BYTES // 2 if self._crowded else _BARRIER_BYTES

    @cached_property
    def piece(self) -> int:
        if not self.store_stages:
            one_for_each_block = self.cluster[2] == 1 or self.out_columns >= 16 * self.cluster[2]
            options: tuple[int, ...] = (16, 8) if one_for_each_block else (8,)
        elif self.swapped:  # a piece is then one swizzled line wide
            options = tuple(n for n in (64, 32, 16, 8) if self.stored_type.bytes(SLAB * n) <= self._most_buffer_bytes)
        else:
            options = (32, 40, 24, 16, 8)
        fitting = [n for n in options if self.out_columns % n == 0]
        if self.store_stages:  # every block of a cluster that splits K should have a piece to finish
            columns = self.consumers * self.out_slabs * self.out_columns
            return next((n for n in fitting if columns >= n * self.cluster[2]), fitting[-1])
        return fitting[0]

    @property
    def pieces(self) -> int:
        return self.out_columns // self.piece

    @property
    def share_grain(self) -> int:
        """With `width_step`, a tile starts at a multiple of this along Y."""
        y = self.a if self.swapped else self.b
        return math.lcm(self.piece, y.box_lines if y.k_major else 8)

    @cached_property
    def store_box(self) -> tuple[int, int]:
        """Along M and N."""
        return (self.piece, SLAB) if self.swapped else (min(SLAB, 128 // self.stored_type.bytes()), self.piece)

    @property
    def pieces_per_buffer(self) -> int:
        usual = max(1, self._most_buffer_bytes // self.stored_type.bytes(SLAB * self.piece))
        return min(self.pieces, usual * self.joined_buffers)

    @property
    def buffers_per_tile(self) -> int:
        return self.out_slabs * ceil_div(self.pieces, self.pieces_per_buffer)

    @property
    def buffer_bytes(self) -> int:
        return round_up(self.stored_type.bytes(SLAB * self.piece * self.pieces_per_buffer), SWIZZLE_ALIGNMENT)

    @property
    def stage_bytes(self) -> int:
        return sum(tile.padded_bytes for tile in (self.a, self.b, self.side) if tile)

    @property
    def inbox_bytes(self) -> int:
        """In a cluster that splits K, one consumer's room for the other blocks' sums."""
        split = self.cluster[2]
        return ceil_div(self.out_slabs * self.pieces, split) * (split - 1) * SLAB * self.piece * self.halves * 4

    @property
    def output_bytes(self) -> int:
        """Of one consumer."""
        return self.store_stages * self.buffer_bytes + self.inbox_bytes

    @property
    def bytes_per_stage(self) -> int:
        """With its block scales."""
        return self.stage_bytes + ceil_div(self.depth, SCALE_GROUP * PROMOTION_DEPTH) * self.scale_group_bytes

    @cached_property
    def lds_bytes(self) -> int:
        fixed = self.JOB_BYTES + self.barrier_bytes
        outputs = 0 if self.reuses_ring else self.consumers * self.output_bytes
        return self.stages * self.bytes_per_stage + outputs + fixed

    @property
    def sum_registers(self) -> int:
        """A lane's sums, and all else that stays in its registers through the main loop."""
        held = self.slabs * self.columns // 2
        count = held
        if self.queues_scales:
            count += 2 * self.slabs * _REGISTERS_PER_SCALE
        if self.x_form == "mxfp4":
            count += _MXFP4_REGISTERS * self.slabs
        if self.x_form == "quantized":
            count += 2 * self.slabs * self.run_depth // 4  # the run that is multiplied, and the one that is widened
        if self.defers_stores:
            count += held if self.defers_sums else held // (2 * self.halves)
        if self.promotes:
            count += self.width if self.runs_per_pass else self.width // 2
        if self.scales_sums:
            count += 2 * held
        if self.block_scaled and self.scale_segment(self.y_side) == 1:
            count += self.width // 4
        return count

    @property
    def launch_registers(self) -> int:
        """A lane's, while every warpgroup has the same number."""
        return min(255, 65536 // (WARPGROUP * (self.consumers + 1) * self.blocks_per_unit) // 8 * 8)

    @cached_property
    def moved_registers(self) -> tuple[int, int] | None:
        """The producer's and each consumer's, where the consumers need the producer's share."""
        if self.launch_registers >= min(self.sum_registers + 96, 255):
            return None
        pool = self.launch_registers * (self.consumers + 1)
        producer = 24 if (pool - 40) // self.consumers // 8 * 8 < self.sum_registers + OTHER_REGISTERS else 40
        producer = 64 if self.sorters else producer
        consumer = min(240, (pool - producer) // self.consumers // 8 * 8)
        return min(pool - consumer * self.consumers, self.launch_registers), consumer

    @property
    def stores_by_tma(self) -> bool:
        return self.store_stages > 0 and not self.unaligned_output

    @property
    def stores_whole_buffers(self) -> bool:
        """Whether a buffer of many narrow pieces leaves as one box. Each box costs its store server 100 clocks."""
        one_gemm = not self.type.has_members
        all_pieces = self.cluster[2] == 1 and not self.width_step
        adjacent = not self.swapped and self.store_box[0] == SLAB
        return self.stores_by_tma and one_gemm and all_pieces and adjacent and self.pieces_per_buffer > 2

    @property
    def applies_alpha_first(self) -> bool:
        """Whether alpha is the sums' only factor, and the consumers apply it ahead of the epilogue unless it is 1."""
        problem_type = self.type
        has_scales = problem_type.scale_alpha_vec or any(map(problem_type.scale_mode, SIDES))
        in_f32 = problem_type.accumulator is problem_type.scalar is DataType.F32
        finished = self.cluster[2] == 1 and not (self.partial_sums or self.defers_sums or problem_type.gate)
        return self.store_stages > 0 and in_f32 and finished and not (has_scales or self.rolls_epilogue)

    @property
    def finishes_in_order(self) -> bool:
        """Where one consumer alone keeps the tensor cores busy, and may store while the others multiply."""
        stores_early = self.store_stages > 0 and not self.reuses_ring
        shares_tile = self.teams == 1 and self.team_size > 1 and not self.skips_rows
        return self.loop == "dense" and self.stages > 2 and stores_early and shares_tile

    @property
    def helpers(self) -> int:
        """Warps: the producer, and each consumer's store server, or the sorters, or one that only prefetches."""
        if self.stores_by_tma:
            return 1 + self.consumers
        if self.sorters:
            return 1 + self.sorters
        return 2 if self.revision >= 1 else 1

    @property
    def threads(self) -> int:
        """Only a whole warpgroup gives registers away."""
        return WARPGROUP * self.consumers + (WARPGROUP if self.moved_registers else 32 * self.helpers)

    @property
    def warming_warp(self) -> int:
        """A prefetch holds its warp for up to a microsecond, so a consumer's does it only where no helper can."""
        last = self.threads // 32 - 1
        return last if last > 4 * self.consumers else 3
