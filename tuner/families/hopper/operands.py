"""How a `hopper` main loop reaches its tensors: TMA descriptors, and copies of what TMA cannot take as stored."""

import math
from dataclasses import replace
from typing import cast

from tuner.families.common.gemm_call import GemmCall, Member
from tuner.families.hopper.shared_tile import SharedTile
from tuner.families.hopper.spec import SCALE_GROUP, HopperSpec
from tuner.families.hopper.support_specs import GatherSpec, PadScalesSpec, PositionsSpec, RepackSpec
from tuner.model.dtypes import DataType
from tuner.model.integers import ceil_div, round_up
from tuner.model.launch import Geometry, TensorMap
from tuner.model.plan import Argument, Inapplicable, MapOf, Pointer, Step, nested
from tuner.model.problem import SIDES, Side
from tuner.model.specs.support import PARTIAL_ROWS
from tuner.model.tensors import Tensor, matrix

TMA_ALIGNMENT = 16
Placed = tuple[Pointer, Tensor]


def suits_tma(tensor: Tensor) -> bool:
    step = math.gcd(tensor.ld, tensor.stride) if tensor.batch > 1 else tensor.ld
    return step * tensor.dtype.bits % (8 * TMA_ALIGNMENT) == 0


def _require_tma_strides(tensor: Tensor) -> None:
    if not suits_tma(tensor):
        raise Inapplicable(f"TMA cannot take a leading dimension of {tensor.ld} {tensor.dtype} elements")


def _placed(member: Member, name: str) -> Placed:
    return cast(Pointer, member.arguments[f"{name}.data"]), member.tensors[name]


def _map(placed: Placed, box: tuple[int, int], swizzled: bool = True) -> MapOf:
    pointer, tensor = placed
    _require_tma_strides(tensor)
    dtype, batch = tensor.dtype, tensor.batch if tensor.stride else 1
    strides = (dtype.bytes(tensor.ld), dtype.bytes(tensor.stride if batch > 1 else tensor.ld * tensor.columns))
    if dtype.bits < 8:  # moved as the bytes that they are packed in
        dtype, tensor = DataType.I8, replace(tensor, rows=dtype.bytes(tensor.rows))
    swizzle = dtype.bytes(box[0]) if swizzled and dtype.bytes(box[0]) > 16 else 0
    return MapOf(pointer, TensorMap(dtype, (tensor.rows, tensor.columns, batch), strides, box, swizzle))


def needs_repack(spec: HopperSpec, side: Side, stored: Tensor) -> bool:
    if side == spec.x_side and spec.x_form != "dense":
        return False
    return side in spec.converted_sides or not suits_tma(stored)


def _repacked(spec: HopperSpec, call: GemmCall, member: Member) -> tuple[list[Step], dict[Side, Placed]]:
    """One step for both operands, if either needs it, and where the main loop then finds them."""
    size, placed = member.problem.size, {side: _placed(member, side) for side in SIDES}
    copied = {side: spec.tile(side) for side in SIDES if needs_repack(spec, side, placed[side][1])}
    if not copied:
        return [], placed
    if spec.block_scaled or spec.type.experts or (spec.type.gate and "a" in copied):
        raise Inapplicable("experts, a gate and f32 block scales need operands that TMA and wgmma take as stored")
    a, b = ((copied[side].dtype, copied[side].k_major) if side in copied else None for side in SIDES)
    kernel, arguments, blocks = RepackSpec(spec.type, a, b), nested("gemm", member.arguments), 0
    depth = round_up(size.k, spec.depth) if spec.revision >= 1 else size.k  # TMA is slow to fill lines with zeros
    arguments["depth"] = depth
    for side, tile in copied.items():
        broadcast = not placed[side][1].stride
        rows, columns = (depth, size.rows(side)) if tile.k_major else (size.rows(side), depth)
        ld, batch = round_up(rows, 128 // tile.dtype.bytes()), 1 if broadcast else size.batch
        whole_lines = spec.revision >= 1 and not tile.k_major  # rows past M or N only feed sums that nobody stores
        copy = matrix(tile.dtype, ld if whole_lines else rows, columns, batch, ld, 0 if broadcast else None)
        placed[side] = (pointer := call.workspace.take(tile.dtype.bytes(ld * columns * batch)), copy)
        run, lines = kernel.patch(side)
        if tile.k_major == spec.type.operand(side).k_contiguous:
            threads = ceil_div(rows, run) * ceil_div(columns, lines)
        else:
            threads = 32 * ceil_div(columns, 16 * run) * ceil_div(rows, 2 * lines)
        own = ceil_div(threads * batch, kernel.threads)
        arguments |= nested(side, {"data": pointer, "ld": ld, "stride": copy.stride, "blocks": own})
        arguments[f"{side}.warms"] = call.launch.early_prefetch > 0
        blocks += own
    return [Step(kernel, Geometry(blocks, kernel.threads), arguments)], placed


def _beside_x(spec: HopperSpec, side: SharedTile, call: GemmCall, member: Member) -> tuple[list[Step], Placed]:
    """X's block scales as they are stored, or its metadata, which is put in order once."""
    if spec.x_form == "mxfp4":
        return [], _placed(member, f"block_scales_{spec.x_side}")
    size, stored = member.problem.size, member.tensors["metadata"]
    rows, batch = size.rows(spec.x_side), size.batch if stored.stride else 1
    words, lines = (
        ceil_div(size.k, spec.depth) * side.depth,
        round_up(ceil_div(rows, 16), side.rows * max(spec.cluster)),
    )
    pointer = call.workspace.take(4 * words * lines * batch)
    arguments = {name: value for name, value in member.arguments.items() if name.startswith("metadata.")}
    arguments |= {"out": pointer, "rows": rows, "words": words, "lines": lines, "batch": batch}
    step = Step(PositionsSpec(), call.flat(PositionsSpec(), words * lines * batch), arguments, once=True)
    return [step], (pointer, matrix(DataType.I32, words, lines, batch))


def _outputs(spec: HopperSpec, call: GemmCall, member: Member) -> dict[str, Placed]:
    if not spec.partial_sums:
        return {name: _placed(member, name) for name in "cd" if name in member.tensors}
    size = member.problem.size
    slices = matrix(spec.stored_type, round_up(size.m, PARTIAL_ROWS), size.n, size.batch * call.launch.splits)
    return {"d": (cast(Pointer, member.arguments["partials"]), slices)}


def _gathered(call: GemmCall, member: Member) -> tuple[Step, Placed]:
    source, stored = _placed(member, "b")
    size, kernel = member.problem.size, GatherSpec()
    if stored.dtype.bytes(size.k) % TMA_ALIGNMENT:
        raise Inapplicable(f"a gather moves {TMA_ALIGNMENT} bytes at a time, and K = {size.k} is not whole in those")
    vectors = stored.dtype.bytes(size.k) // TMA_ALIGNMENT
    copy = call.workspace.take(TMA_ALIGNMENT * vectors * size.n)
    arguments: dict[str, Argument] = {
        "source": source,
        "indices": member.arguments["row_indices"],
        "copy": copy,
        "source_ld": stored.dtype.bytes(stored.ld) // TMA_ALIGNMENT,
        "source_columns": stored.columns,
        "columns": size.n,
        "vectors": vectors,
    }
    threads = 32 * ceil_div(vectors, 32 * kernel.VECTORS_PER_THREAD) * size.n
    return Step(kernel, call.flat(kernel, threads), arguments), (copy, matrix(stored.dtype, size.k, size.n, 1))


def _padded_scales(call: GemmCall, member: Member, side: Side) -> tuple[Step, Placed]:
    source, stored = _placed(member, f"block_scales_{side}")
    kernel = PadScalesSpec(gathers=side == "b" and member.problem.type.gathers)
    rows = member.problem.size.n if kernel.gathers else stored.columns
    batch = stored.batch if stored.stride else 1
    copy = matrix(stored.dtype, round_up(stored.rows, SCALE_GROUP), rows, batch, stride=None if stored.stride else 0)
    pointer = call.workspace.take(copy.bytes)
    arguments: dict[str, Argument] = {"source": source, "copy": pointer, "rows": rows * batch}
    arguments |= {"blocks": stored.rows, "padded_blocks": copy.rows}
    if kernel.gathers:
        arguments |= {"indices": member.arguments["row_indices"], "source_rows": stored.columns}
    return Step(kernel, call.flat(kernel, copy.count), arguments), (pointer, copy)


def block_scales(spec: HopperSpec, call: GemmCall) -> tuple[list[Step], dict[str, Argument]]:
    """The steps that prepare f32 block scales, and the main loop's arguments that say where they then are."""
    member, steps, arguments = call.members[0], [], dict[str, Argument]()
    for side in SIDES:
        if not (spec.block_scaled and spec.type.operand(side).scales):
            continue
        placed = _placed(member, f"block_scales_{side}")
        if placed[1].rows % SCALE_GROUP or (side == "b" and spec.type.gathers):
            padding, placed = _padded_scales(call, member, side)
            steps.append(padding)
        where: dict[str, Argument] = {"data": placed[0], "ld": placed[1].ld, "stride": placed[1].stride}
        arguments |= nested(f"gemm.block_scales_{side}", where)
        if side in spec.mapped_scales:
            arguments[f"scale_map_{side}"] = _map(placed, (SCALE_GROUP, spec.scale_box_rows(side)), swizzled=False)
    return steps, arguments


def _gate_and_up(spec: HopperSpec, placed: Placed) -> tuple[Placed, Placed]:
    """Both halves of a gated A, each as a matrix of its own in the same memory."""
    pointer, tensor = placed
    _require_tma_strides(tensor)  # interleaved halves have twice the stride, which would hide a wrong one
    half = replace(tensor, columns=tensor.columns // 2)
    if spec.type.gate == "interleaved":
        half = replace(half, ld=2 * tensor.ld)
    first_up_row = 1 if spec.type.gate == "interleaved" else half.columns
    return (pointer, half), (
        replace(pointer, offset=pointer.offset + tensor.dtype.bytes(first_up_row * tensor.ld)),
        half,
    )


def _operand_maps(spec: HopperSpec, side: Side, placed: Placed) -> dict[str, Argument]:
    tile = spec.tile(side)
    box = (tile.line, tile.box_lines)
    if tile.dtype is DataType.XF32:
        placed = (placed[0], replace(placed[1], dtype=tile.dtype))
    if tile.gate_rows:
        gate, up = _gate_and_up(spec, placed)
        return {"a": _map(gate, box), "up_map": _map(up, box)}
    maps: dict[str, Argument] = {side: _map(placed, box)}
    if tile.k_major and spec.has_edge_map(side) and (last_rows := placed[1].columns % tile.box_lines):
        maps[f"edge_{side}"] = _map(placed, (tile.line, last_rows))
    return maps


def expert_columns(d: Tensor) -> int:
    """From one expert's first column of a masked D to the next one's."""
    return d.stride // d.ld


def _ragged_map(placed: Placed, box: tuple[int, int]) -> MapOf:
    """For stores that end at any column: `Fills::in_d` in the kernel says how."""
    pointer, d = placed
    columns = (d.batch - 1) * expert_columns(d) + d.columns
    early = replace(pointer, offset=pointer.offset - d.dtype.bytes(box[1] * d.ld))
    return _map((early, Tensor(d.dtype, d.rows, columns=box[1], batch=columns + 1, ld=d.ld, stride=d.ld)), box)


def reach(spec: HopperSpec, call: GemmCall, member: Member) -> tuple[list[Step], dict[str, Argument]]:
    """The steps that prepare one GEMM's operands, and its descriptors."""
    steps, operands = _repacked(spec, call, member)
    if spec.type.gathers:
        gathering, operands["b"] = _gathered(call, member)
        steps.append(gathering)
    maps = _operand_maps(spec, "a", operands["a"]) | _operand_maps(spec, "b", operands["b"])
    if spec.side:
        ordering, placed = _beside_x(spec, spec.side, call, member)
        steps = ordering + steps
        maps["side"] = _map(placed, (spec.side.depth, spec.side.rows), swizzled=False)
    if spec.stores_by_tma:
        for name, placed in _outputs(spec, call, member).items():
            maps[name] = (_ragged_map if spec.type.experts and name == "d" else _map)(placed, spec.store_box)
            if name == "d" and spec.stores_whole_buffers:
                maps["buffer_map"] = _map(placed, (spec.store_box[0], spec.piece * spec.pieces_per_buffer))
    return steps, maps
