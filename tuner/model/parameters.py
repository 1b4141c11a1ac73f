"""The one table of solution parameters. Each kernel family says which of them it reads; the rest have no effect."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.model.activations import Activation
from tuner.model.foreign_parameters import FOREIGN_NAMES

Value = bool | int | float | str | tuple[int, ...]
NON_TEMPORAL = 4  # the bit of Tensile's cache policies


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Value  # its type is the parameter's type
    values: Sequence[Value] | None  # None where any value of the type is taken
    meaning: str
    own: bool = False  # this project's, unknown to Tensile
    foreign: bool = False  # only its name is known: it has no default, and is written out only where a config gives it


def _powers(low: int, high: int) -> tuple[int, ...]:
    return tuple(1 << shift for shift in range(high.bit_length()) if 1 << shift >= low)


def _pair(stem: str, default: Value, values: Sequence[Value] | None, meaning: str) -> list[Parameter]:
    return [Parameter(stem + side, default, values, meaning.format(side)) for side in "AB"]


_BOOL = (False, True)
_WIDTHS = (-1, 1, 2, 3, 4, 6, 8, 16, 32)
_RATES = range(-1, 33)  # and the fractions between
_PADS = range(-1, 1025)
_PAD_BLOCKS = range(-1, 16385)
_SPLIT_ALGORITHMS = ("SingleBuffer", "MultipleBuffer", "MultipleBufferSingleKernel", "AtomicDest")

_TENSILE = [
    Parameter("MatrixInstruction", (), None, "Instruction, instructions per wave and waves per workgroup"),
    Parameter("WorkGroup", (16, 16, 1), None, "Thread grid without a matrix instruction; item 3 is LocalSplitU"),
    Parameter("ThreadTile", (4, 4), None, "Outputs per thread without a matrix instruction"),
    Parameter("WavefrontSize", -1, (-1, 32, 64), "Lanes per wave"),
    Parameter("DepthU", -1, (*range(-16, 0), *range(1, 2049)), "K elements per main-loop pass"),
    Parameter("1LDSBuffer", 0, (-1, 0, 1), "One LDS buffer in place of two; -1 only if two do not fit"),
    Parameter("PrefetchGlobalRead", 1, range(17), "Tiles loaded ahead of the one being multiplied"),
    Parameter("PrefetchLocalRead", 1, range(129), "K steps read ahead from LDS"),
    Parameter("ScheduleIterAlg", 3, range(5), "Main loop: 0 and 1 stepped, 2 ping-pong, 3 and 4 interleaved"),
    Parameter("GlobalReadPerMfma", 1.0, _RATES, "Most global loads for each matrix instruction; -1 spreads them"),
    Parameter("LocalWritePerMfma", -1.0, _RATES, "LDS writes for each matrix instruction; -1 spreads them"),
    Parameter("BufferLoad", True, _BOOL, "Buffer loads in place of global loads"),
    Parameter("TransposeLDS", -1, (-1, 0, 1, 2), "LDS order: 0 M or N fastest, 1 as in memory, 2 K fastest"),
    *_pair("LdsPad", -1, _PADS, "Padding elements in {}'s LDS tile"),
    *_pair("LdsBlockSizePerPad", -1, _PAD_BLOCKS, "Bytes between pads in {}'s LDS tile"),
    *_pair("GlobalReadVectorWidth", -1, (-2, *_WIDTHS), "Elements per global load of {}"),
    *_pair("VectorWidth", -1, _WIDTHS, "Adjacent rows of {} per thread"),
    Parameter("LocalReadVectorWidth", -1, _WIDTHS, "Elements per LDS read"),
    *_pair("LocalReadVectorWidth", -1, _WIDTHS, "Elements per LDS read of {}"),
    *_pair("WaveSeparateGlobalRead", 0, (0, 1, 2), "Each wave loads its own part of {}'s tile"),
    *_pair("DirectToVgpr", False, _BOOL, "{} bypasses LDS"),
    Parameter("DirectToLds", 0, range(4), "Loads bypass registers: 1 both operands, 2 A, 3 B"),
    Parameter("DirectToVgprSparseMetadata", False, _BOOL, "Sparse metadata bypasses LDS"),
    Parameter("LdsPadMetadata", 0, _PADS, "Padding of sparse metadata"),
    Parameter("ConvertAfterDS", False, _BOOL, "Widen after LDS, not before"),
    Parameter("LDSTrInst", False, _BOOL, "Transposing LDS reads"),
    Parameter("InnerUnroll", 1, _powers(1, 64), "K steps handled as one"),
    Parameter("MaxLDS", -1, range(-1, 1 << 20), "LDS limit in bytes"),
    Parameter("MaxOccupancy", 40, range(1, 65), "Most workgroups per compute unit"),
    Parameter("SourceSwap", False, _BOOL, "Swap the instruction's operands, so that lanes run along M"),
    Parameter("StoreVectorWidth", -1, _WIDTHS, "Elements per store"),
    Parameter("StoreRemapVectorWidth", 0, (-1, 0, 1, 2, 4, 8), "Pass the output through LDS, to store at this width"),
    Parameter("VectorStore", -1, (-1, 0, 1), "0 forces scalar stores"),
    Parameter("StorePriorityOpt", False, _BOOL, "Lower the wave's priority while it stores"),
    Parameter("NonTemporal", -1, range(-1, 8), "Cache-policy bits of every tensor"),
    *(
        Parameter(f"NonTemporal{tensor}", 0, range(8), f"Cache-policy bits of {tensor}; 4 is non-temporal")
        for tensor in ("A", "B", "C", "D", "E", "WS", "Metadata")
    ),
    Parameter("GlobalSplitU", 1, range(-1, 4097), "Workgroups that share a tile's K"),
    Parameter("GlobalSplitUAlgorithm", "MultipleBuffer", _SPLIT_ALGORITHMS, "How the splits are summed"),
    Parameter("GlobalSplitUCoalesced", False, _BOOL, "How K is dealt to the splits"),
    Parameter("GlobalSplitUWorkGroupMappingRoundRobin", False, _BOOL, "Launch order of the splits"),
    Parameter("StreamK", 0, range(6), "Share K evenly over a fixed grid: 1 every tile, 2 and up the last waves"),
    Parameter("StreamKAtomic", 0, (0, 1), "Stream-K sums with atomics"),
    Parameter("WorkGroupMapping", 8, range(-1024, 1025), "Visit tiles in bands this wide along N; negative, along M"),
    Parameter("WorkGroupMappingXCC", 1, (-1, *_powers(1, 32)), "Keep neighbouring tiles on one of this many chiplets"),
    Parameter("WorkGroupMappingXCCGroup", -1, range(-1, 1024), "Span of that remapping; -1 is the compute units"),
    Parameter("StaggerU", 32, (0, *_powers(1, 64)), "Different starting points in K"),
    Parameter("StaggerUStride", 256, (-1, 0, *_powers(16, 2048)), "Bytes between starting points"),
    Parameter("StaggerUMapping", 0, range(5), "Which workgroup index picks the starting point"),
    Parameter("AssertFree0ElementMultiple", 1, _powers(1, 256), "Take only an M that this divides"),
    Parameter("AssertFree1ElementMultiple", 1, _powers(1, 256), "Take only an N that this divides"),
    Parameter("AssertSummationElementMultiple", 1, _powers(1, 1024), "Take only a K that this divides"),
]

_OWN = [
    Parameter("Stages", -1, (-1, *range(2, 33)), "Tiles in the TMA queue; -1 is as many as fit", own=True),
    Parameter("PingPong", False, _BOOL, "Two teams of consumers take tiles in turn", own=True),
    Parameter("SwapOperands", False, _BOOL, "The instruction's 64 rows run along N, and its width along M", own=True),
    Parameter("ClusterShape", (1, 1, 1), None, "Blocks per cluster along M, N (multicast) and K (split)", own=True),
    Parameter(
        "Persistent", 1, range(4), "A fixed grid takes tiles: 1 in turn, 2 in runs, 3 a group's balanced", own=True
    ),
    Parameter("BlocksPerUnit", 1, (1, 2, 3, 4), "Blocks that fit one multiprocessor together", own=True),
    Parameter("StoreStages", -1, range(-1, 33), "Buffers for TMA stores; 0 stores from registers", own=True),
    Parameter("DeferStores", False, _BOOL, "A finished tile waits in registers, and leaves under the next", own=True),
    Parameter("ReuseRing", False, _BOOL, "A block has one tile, which leaves through its finished stages", own=True),
    Parameter("WidthStep", 0, range(0, 129, 16), "A tile with fewer columns narrows its instruction", own=True),
    Parameter(
        "UnrollActivation", "", ("", *map(str, Activation)), "An activation that gets its own epilogue", own=True
    ),
    Parameter("EarlyPrefetch", 0, range(65), "K tiles prefetched to L2 as the kernel starts", own=True),
    Parameter("DependentLaunch", True, _BOOL, "The kernel may start while the one before it ends", own=True),
    Parameter("PrefetchEpilogue", False, _BOOL, "C, bias and scales are prefetched to L2 as a tile starts", own=True),
]

# These steer Tensile's assembly generator. A C++ compiler makes those choices itself, so any value is accepted.
_ASSEMBLY: dict[str, Value] = {
    "KernelLanguage": "Assembly",
    "ClusterLocalRead": 1,
    "ExpandPointerSwap": True,
    "NumElementsPerBatchStore": 0,
    "MIArchVgpr": False,
    "PreloadKernArgs": True,
    "ActivationFuncCall": True,
    "StoreSyncOpt": 0,
    "UseSgprForGRO": -1,
    "BufferStore": True,
    "UnrollLoopSwapGlobalReadOrder": 0,
    "ForceDisableShadowInit": False,
    "UseSubtileImpl": False,
    "EdgeType": "ShiftPtr",
    "LoopTail": True,
    "DepthULdsDivisor": 1,
    "OptNoLoadLoop": 1,
    "SuppressNoLoadLoop": False,
    "ScheduleGlobalRead": 1,
    "ScheduleLocalWrite": 1,
    "NumLoadsCoalescedA": 1,
    "NumLoadsCoalescedB": 1,
}

PARAMETERS: dict[str, Parameter] = {
    parameter.name: parameter
    for parameter in (
        *_TENSILE,
        *_OWN,
        *(Parameter(name, default, None, "Steers Tensile's assembly generator") for name, default in _ASSEMBLY.items()),
        *(Parameter(name, "", None, "Known to Tensile only", foreign=True) for name in FOREIGN_NAMES),
    )
}
