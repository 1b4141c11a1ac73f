"""One small case for each kind of `hopper` kernel."""

from dataclasses import replace

from tuner.model.activations import Activation
from tuner.model.dtypes import DataType as T
from tuner.model.problem import Operand, Problem, ProblemType, Size
from tuner.model.solution import Solution


def case(
    instruction, size=(392, 296, 2, 456), trans="TN", a=T.BF16, b=None, dest=None, fused=None, beta=True, **values
):
    width, slabs, slices, along_x, along_y = instruction
    stored = [T.F32 if dtype is T.XF32 else dtype for dtype in (a, b or a)]
    extras = {"bias": 1, "bias_types": (T.F32, T.BF16), "scale_ab": "scalar", "activation_set": "hipblaslt_all"}
    kind = ProblemType(
        Operand(stored[0], a, trans[0] == "T"),
        Operand(stored[1], b or a, trans[1] == "N"),
        dest or stored[0],
        T.I32 if a is T.I8 else T.F32,
        use_beta=beta,
        **(extras if fused else {}),
    )
    problem = Problem(kind, Size(*size), T.BF16 if fused else None, fused or Activation.NONE)
    return problem, Solution({"MatrixInstruction": (64, width, 16, 1, 1, slabs, slices, along_x, along_y), **values})


def changed(original, members=(), **fields):
    problem, solution = original
    operands = {side: replace(getattr(problem.type, side), **fields[side]) for side in fields}
    sizes = tuple(Size(*size) for size in members)
    kind = replace(problem.type, grouped=bool(members), **operands)
    return replace(problem, type=kind, size=(*sizes, Size(*problem.size.mnbk))[0], members=sizes), solution


GROUP = [(264, 16, 1, 200), (136, 0, 1, 64), (520, 300, 2, 136), (56, 77, 1, 67)]
MXFP4 = {"storage": T.E2M1, "multiplier": T.E2M1, "scale_block": 32}
MANY_TILES = (2312, 2184, 1, 328)
FP8 = {"a": T.E4M3, "b": T.E5M2, "size": (400, 296, 2, 656)}
KINDS = {
    "one_consumer": case((64, 1, 1, 1, 1)),
    "cooperative": case((256, 1, 1, 2, 1), MANY_TILES),
    "deferred_stores": case((256, 1, 1, 2, 1), MANY_TILES, DeferStores=True, ClusterShape=(1, 2, 1), beta=False),
    "deferred_short_k": case((72, 2, 1, 2, 1), (2312, 2184, 1, 72), DeferStores=True, beta=False),
    "deferred_sums": case((96, 2, 1, 2, 1), MANY_TILES, DeferStores=True, fused=Activation.GELU),
    "deferred_f32": case((128, 1, 1, 2, 1), (2312, 2184, 1, 656), dest=T.F32, DeferStores=True, StoreStages=4),
    "deferred_c_ahead": case(
        (128, 1, 1, 2, 1), MANY_TILES, dest=T.F32, DeferStores=True, StreamK=2, PrefetchEpilogue=True
    ),
    "several_launches": case((8, 1, 1, 1, 1), (2312, 1800, 1, 200), StreamK=2),
    "unrolled_gelu": case(
        (256, 1, 1, 2, 1), MANY_TILES, DeferStores=True, fused=Activation.GELU, UnrollActivation="gelu", beta=False
    ),
    "unrolled_relu": case((128, 1, 1, 2, 1), **FP8, dest=T.F32, fused=Activation.RELU, UnrollActivation="relu"),
    "unrolled_for_another": case((64, 1, 1, 2, 1), DeferStores=True, fused=Activation.SILU, UnrollActivation="none"),
    "three_consumers": case((200, 1, 1, 3, 1), a=T.F16),
    "slabs_and_slices": case((40, 2, 2, 1, 2), DepthU=128),
    "resident": case((128, 1, 1, 2, 1), MANY_TILES, Stages=6, Persistent=2, ClusterShape=(2, 1, 1), StoreStages=1),
    "wide_slabs": case((200, 2, 1, 2, 1), MANY_TILES, beta=False),
    "short_depth": case((128, 1, 1, 2, 1), DepthU=32),
    "ping_pong": case((128, 1, 1, 1, 1), MANY_TILES, PingPong=True, fused=Activation.GELU),
    "two_blocks": case((64, 1, 1, 2, 1), MANY_TILES, BlocksPerUnit=2, EarlyPrefetch=4, NonTemporalA=4),
    "ordinary_launch": case((104, 1, 1, 2, 1), GlobalSplitU=2, DependentLaunch=False),
    "swapped": case((192, 1, 1, 2, 1), SwapOperands=True, fused=Activation.RELU),
    "swapped_narrow": case((24, 1, 1, 1, 1), SwapOperands=True),
    "swapped_f32": case((96, 1, 1, 2, 1), SwapOperands=True, dest=T.F32),
    "rows_contiguous": case((256, 1, 1, 2, 1), trans="NT", ClusterShape=(2, 1, 1)),
    "rows_contiguous_64_bytes": case((96, 2, 1, 1, 1), trans="NT"),
    "rows_contiguous_32_bytes": case((48, 1, 1, 1, 1), trans="TT"),
    "multicast": case((128, 1, 1, 2, 1), MANY_TILES, ClusterShape=(2, 2, 1)),
    "multicast_ping_pong": case((128, 2, 1, 1, 1), MANY_TILES, ClusterShape=(1, 2, 1), PingPong=True),
    "stream_k": case((128, 1, 1, 2, 1), MANY_TILES, StreamK=2, ClusterShape=(2, 1, 1)),
    "stream_k_few_tiles": case((64, 1, 1, 1, 1), (200, 64, 1, 4104), StreamK=1),
    "split_k": case((128, 1, 1, 2, 1), GlobalSplitU=3, fused=Activation.RELU),
    "split_k_direct": case((64, 1, 1, 1, 1), (130, 70, 2, 456), GlobalSplitU=2, StoreStages=0),
    "cluster_split": case((16, 1, 1, 1, 1), (1000, 11, 1, 1096), ClusterShape=(1, 1, 3)),
    "cluster_split_wide": case((128, 1, 1, 2, 1), (264, 200, 1, 1096), ClusterShape=(1, 1, 8), dest=T.F32),
    "unaligned": case((64, 1, 1, 2, 1), (255, 257, 2, 259), trans="NN", a=T.F16),
    "unaligned_swapped": case((48, 1, 2, 2, 1), (2313, 1185, 1, 75), SwapOperands=True, fused=Activation.RELU),
    "unaligned_f32": case((72, 2, 1, 1, 1), (2313, 1185, 1, 75), dest=T.F32, StoreStages=1),
    "unaligned_fp8_out": case((128, 1, 1, 2, 1), (401, 296, 2, 656), a=T.E4M3, SwapOperands=True, ReuseRing=True),
    "unaligned_direct": case((64, 1, 1, 2, 1), (255, 257, 2, 259), trans="TT", a=T.F16, StoreStages=0),
    "reused_ring": case((256, 1, 1, 2, 1), MANY_TILES, ReuseRing=True, ClusterShape=(2, 1, 1)),
    "cluster_split_staged": case((152, 1, 1, 3, 1), ClusterShape=(1, 1, 2), ReuseRing=True, fused=Activation.GELU),
    "cluster_split_staged_f32": case(
        (128, 1, 1, 2, 1), (264, 200, 1, 1096), ClusterShape=(1, 1, 7), dest=T.F32, ReuseRing=True, SwapOperands=True
    ),
    "cluster_split_in_ring": case((96, 2, 1, 1, 1), (263, 200, 1, 1096), ClusterShape=(1, 1, 3), ReuseRing=True),
    "fp8": case((128, 1, 1, 2, 1), **FP8, dest=T.F32, fused=Activation.RELU, StoreStages=5),
    "fp8_two_runs": case((128, 2, 1, 2, 1), **FP8, dest=T.F32, Stages=3, StoreStages=2),
    "fp8_out": case((64, 1, 1, 1, 1), **FP8, dest=T.E4M3),
    "fp8_transposed": case((128, 1, 1, 2, 1), (400, 135, 2, 650), "NT", T.E4M3, T.E5M2, T.BF16),
    "fnuz": case((128, 1, 1, 2, 1), (400, 135, 2, 650), "TT", T.E4M3FNUZ, T.E5M2FNUZ, T.F32),
    "tf32": case((128, 1, 1, 2, 1), trans="NN", a=T.XF32),
    "grouped": changed(case((128, 1, 1, 2, 1), ClusterShape=(2, 1, 1), fused=Activation.RELU), GROUP),
    "grouped_balanced": changed(
        case((256, 1, 1, 2, 1), ClusterShape=(2, 1, 1), WidthStep=16, Persistent=3, DeferStores=True, beta=False),
        [(1544, n, 1, 136) for n in (24, 530, 0, 272, 255, 97, 1100, 300)],
    ),
    "narrowing_fp8": case((128, 1, 1, 2, 1), **FP8, dest=T.F32, fused=Activation.RELU, WidthStep=32),
    "narrowing_swapped": case((192, 1, 1, 2, 1), trans="NT", SwapOperands=True, WidthStep=48),
    "grouped_split_k": changed(case((64, 1, 1, 1, 1), GlobalSplitU=2), GROUP[::2]),
    "sparse_a": changed(
        case((128, 2, 1, 2, 1), (392, 296, 2, 464), a=T.F16, ClusterShape=(1, 2, 1)), a={"sparse": True}
    ),
    "sparse_b": changed(case((64, 1, 1, 2, 1), (392, 296, 2, 464), "NT", DepthU=128), b={"sparse": True}),
    "mxfp4": changed(case((16, 1, 1, 2, 1), (392, 13, 2, 1536)), a=MXFP4),
    "mxfp4_many_tiles": changed(
        case((24, 1, 1, 1, 1), (64 * 300, 40, 1, 1024), "TT", PingPong=True, ClusterShape=(1, 2, 1)), a=MXFP4
    ),
    "int8": case((128, 1, 1, 2, 1), (400, 296, 2, 656), a=T.I8, dest=T.I32),
}


def routed(original, experts="offsets", top_k=2, gathers=False):
    problem, solution = original
    problem_type = replace(problem.type, experts=experts, gathers=gathers)
    return replace(problem, type=problem_type, size=Size(*problem.size.mnbk), top_k=top_k), solution


def gated(original, gate="halves", **fields):
    problem, solution = original
    problem_type = replace(problem.type, gate=gate, use_beta=False, activation_set="hipblaslt_all", **fields)
    gated_problem = replace(problem, type=problem_type, size=Size(*problem.size.mnbk), activation=Activation.SILU)
    return gated_problem, solution.updated({"UnrollActivation": "silu"})


def int4(dtype=T.BF16, **fields):
    scales = {"scale_block": 128, "scale_type": dtype, "zero_points": True}
    return {"storage": T.I4, "encoding": "interleaved", **scales, **fields}


TOKEN_SCALES = {"scale_block": 128, "scale_type": T.F32}
BLOCK_SCALES = {"a": TOKEN_SCALES | {"scale_height": 128}, "b": TOKEN_SCALES}
E4M3 = {"a": T.E4M3, "dest": T.BF16, "beta": False}
NVFP4 = {"storage": T.E2M1, "multiplier": T.E2M1, "scale_block": 16, "scale_type": T.E4M3}
INT8 = {"storage": T.I8, "scale_block": 64, "scale_type": T.BF16, "zero_points": True}
DECODE, EXPERTS = (784, 13, 1, 1440), (272, 700, 9, 416)
SWAP = {"SwapOperands": True}
REUSE = {"ReuseRing": True}

INFERENCE_KINDS = {
    "block_fp8": changed(case((128, 1, 2, 2, 1), (2312, 2184, 1, 1424), **E4M3, **SWAP), **BLOCK_SCALES),
    "block_fp8_straddling": changed(case((112, 1, 1, 2, 1), (400, 296, 2, 656), **E4M3, **SWAP), **BLOCK_SCALES),
    "block_fp8_decode": changed(
        case((16, 1, 1, 1, 1), DECODE, **E4M3, DepthU=256, ClusterShape=(1, 1, 3)), **BLOCK_SCALES
    ),
    "block_fp8_stream_k": changed(case((32, 2, 1, 1, 1), DECODE, **E4M3, StreamK=1), **BLOCK_SCALES),
    "block_fp8_ping_pong": changed(
        case((64, 1, 1, 1, 1), (2312, 584, 1, 400), **E4M3, PingPong=True), a=BLOCK_SCALES["a"]
    ),
    "int4_decode": changed(case((16, 1, 1, 2, 1), DECODE, DepthU=256, ClusterShape=(1, 1, 2)), a=int4()),
    "int4_prefill": changed(case((256, 1, 1, 2, 1), (2312, 2184, 1, 352), DepthU=64, ClusterShape=(2, 1, 1)), a=int4()),
    "int4_f16_groups_of_32": changed(case((64, 1, 1, 1, 1), DECODE, a=T.F16, StreamK=1), a=int4(T.F16, scale_block=32)),
    "int4_signed": changed(case((24, 2, 1, 1, 1), DECODE), a=int4(encoding="signed", zero_points=False)),
    "int8_weights": changed(case((64, 1, 1, 2, 1), (392, 296, 2, 464), "TT"), a=INT8),
    "int8_unscaled": changed(case((16, 1, 1, 1, 1), DECODE, a=T.F16, GlobalSplitU=2), a={"storage": T.I8}),
    "nvfp4": changed(case((32, 1, 1, 2, 1), DECODE), a=NVFP4),
    "nvfp4_f16": changed(case((32, 1, 1, 1, 1), DECODE, a=T.F16), a=NVFP4),
    "gate": gated(case((128, 2, 1, 2, 1), (2320, 2184, 1, 328), fused=Activation.SILU, ClusterShape=(1, 2, 1))),
    "gate_swapped": gated(
        case((256, 1, 1, 2, 1), (2320, 2184, 1, 648), **SWAP, DeferStores=True), "interleaved", gate_limit=1.5
    ),
    "gate_cluster_split": gated(case((16, 2, 1, 1, 1), (782, 13, 2, 1440), ClusterShape=(1, 1, 2))),
    "gate_cluster_split_staged": gated(case((64, 2, 1, 2, 1), (784, 130, 2, 1440), ClusterShape=(1, 1, 3), **REUSE)),
    "gate_unaligned_output": gated(case((64, 2, 1, 2, 1), (782, 130, 2, 416))),
    "gate_block_fp8": gated(changed(case((128, 1, 1, 2, 1), (768, 296, 1, 656), **E4M3, **SWAP), **BLOCK_SCALES)),
    "experts": routed(case((16, 1, 1, 2, 1), (272, 64, 150, 416), fused=Activation.RELU)),
    "experts_narrowing": routed(case((160, 2, 1, 2, 1), EXPERTS, WidthStep=16, ClusterShape=(1, 2, 1))),
    "experts_swapped": routed(changed(case((128, 1, 2, 2, 1), EXPERTS, **E4M3, **SWAP), **BLOCK_SCALES)),
    "experts_masked": routed(case((64, 1, 1, 1, 1), (272, 90, 9, 416), PingPong=True), "masked"),
    "experts_unaligned_output": routed(case((32, 1, 1, 1, 1), (271, 70, 9, 416), ClusterShape=(1, 1, 2))),
    "experts_unaligned_narrowing": routed(case((96, 1, 1, 2, 1), (271, 700, 9, 416), WidthStep=32)),
    "experts_cluster_split_staged": routed(case((64, 1, 1, 2, 1), EXPERTS, ClusterShape=(1, 1, 2), **REUSE)),
    "experts_gathered_gated_int4": routed(
        gated(changed(case((64, 2, 1, 1, 1), EXPERTS, WidthStep=32), a=int4())), gathers=True
    ),
    "experts_gathered_fp8": routed(changed(case((32, 1, 1, 2, 1), EXPERTS, **E4M3), **BLOCK_SCALES), gathers=True),
}
KINDS |= INFERENCE_KINDS
