"""A solution as a `tiled` kernel, and the rules that drop one."""

from tuner.model.candidate import Candidate
from tuner.model.dtypes import DataType
from tuner.model.instructions import Instruction, multiply_add
from tuner.model.integers import power_of_two_dividing
from tuner.model.problem import Operand, ProblemType
from tuner.model.solution import Solution
from tuner.model.specs.tiled import LdsTile, TiledSpec
from tuner.model.targets import Target
from tuner.space.rules import Rejected, enforce
from tuner.space.tiling import LAUNCH_PARAMETERS, TILING_PARAMETERS, Tiling, common_launch, tiling_of

_PER_SIDE = ("GlobalReadVectorWidth", "LdsPad")
READS = frozenset((*TILING_PARAMETERS, *LAUNCH_PARAMETERS, "1LDSBuffer", "PrefetchGlobalRead", "TransposeLDS")) | {
    stem + side for stem in _PER_SIDE for side in "AB"
}


def _instruction(tiling: Tiling, kind: ProblemType, target: Target) -> Instruction:
    """The named one, else the target's own for these types, else one that takes them widened."""
    types = (kind.a.multiplier, kind.b.multiplier)
    widened = (DataType.F16, DataType.F16) if all(t.is_narrow_float for t in types) else types
    for wanted in (types, widened) if tiling.shape else ():
        fitting = [
            row
            for row in target.instructions
            if row.style in ("mfma", "mma")
            and (row.a_type, row.b_type) == wanted
            and tiling.tile_m % row.m == 0
            and tiling.tile_n % row.n == 0
        ]
        if fitting:
            return max(fitting, key=lambda row: (row.m, row.n, row.k) == tiling.shape[:3])
    return multiply_add(kind.accumulator, 8, target.wave // 8)


def _wave_grid(tiling: Tiling, instruction: Instruction, kind: ProblemType, target: Target) -> tuple[int, int]:
    """The config's, grown until a wave's sums fit half of its registers."""
    across_m, across_n = tiling.tile_m // instruction.m, tiling.tile_n // instruction.n
    if tiling.tile_m % instruction.m or tiling.tile_n % instruction.n:
        raise Rejected(
            "tile_fits_no_instruction", f"no instruction of {target.name} tiles {tiling.tile_m}x{tiling.tile_n}"
        )
    waves_m, waves_n = power_of_two_dividing(across_m, tiling.waves_m), power_of_two_dividing(across_n, tiling.waves_n)
    words = tiling.tile_m * tiling.tile_n * kind.accumulator.bits // 32
    while words // (waves_m * waves_n * target.wave) > (target.registers + 1) // 2:
        if across_m % (2 * waves_m) == 0 and (waves_m <= waves_n or across_n % (2 * waves_n)):
            waves_m *= 2
        elif across_n % (2 * waves_n) == 0:
            waves_n *= 2
        else:
            break
    return waves_m, waves_n


def _lds_tile(
    solution: Solution, side: str, operand: Operand, dtype: DataType, rows: int, depth: int, threads: int
) -> LdsTile:
    widest = power_of_two_dividing(depth if operand.k_contiguous else rows, 128 // operand.storage.bits)
    asked = solution.integer(f"GlobalReadVectorWidth{side}")
    width = power_of_two_dividing(asked if asked > 0 else max(1, rows * depth // threads), widest)
    k_fastest = {0: False, 2: True}.get(solution.integer("TransposeLDS"), operand.k_contiguous)
    pad = solution.integer(f"LdsPad{side}")
    return LdsTile(dtype, rows, depth, width, k_fastest, pad if pad >= 0 else 128 // dtype.bits)


def depth_below_instruction(spec: TiledSpec, target: Target) -> str | None:
    k = spec.instruction.k
    return f"DepthU {spec.depth} is not a multiple of the instruction's K of {k}" if spec.depth % k else None


def lds_overflow(spec: TiledSpec, target: Target) -> str | None:
    over = spec.lds_bytes > target.lds_bytes
    return f"needs {spec.lds_bytes} bytes of LDS, and {target.name} has {target.lds_bytes}" if over else None


def register_overflow(spec: TiledSpec, target: Target) -> str | None:
    room = min(target.registers, target.register_file // spec.threads)
    over = spec.accumulator_registers > room * 3 // 4
    return f"a lane's sums take {spec.accumulator_registers} of its {room} registers" if over else None


def resolve(solution: Solution, kind: ProblemType, target: Target) -> Candidate:
    tiling = tiling_of(solution)
    instruction = _instruction(tiling, kind, target)
    waves_m, waves_n = _wave_grid(tiling, instruction, kind, target)
    threads = waves_m * waves_n * target.wave
    depth = solution.integer("DepthU") if solution.integer("DepthU") > 0 else max(16, 2 * instruction.k)
    a = _lds_tile(solution, "A", kind.a, instruction.a_type, tiling.tile_m, depth, threads)
    b = _lds_tile(solution, "B", kind.b, instruction.b_type, tiling.tile_n, depth, threads)
    one_buffer = solution.integer("1LDSBuffer")
    buffers = 1 if one_buffer == 1 or (one_buffer < 0 and 2 * (a.bytes + b.bytes) > target.lds_bytes) else 2
    prefetch = min(solution.integer("PrefetchGlobalRead"), 2)
    spec = TiledSpec(
        kind, tiling.tile_m, tiling.tile_n, depth, instruction, target.wave, waves_m, waves_n, a, b, buffers, prefetch
    )
    enforce([depth_below_instruction, lds_overflow, register_overflow], spec, target)
    launch, resolved = common_launch(solution)
    resolved |= {
        "MatrixInstruction": (instruction.m, instruction.n, instruction.k, 1, 1, *spec.wave_tile, waves_m, waves_n),
        "DepthU": depth,
        "1LDSBuffer": 2 - buffers,
        "PrefetchGlobalRead": prefetch,
        "TransposeLDS": 2 if a.k_fastest and b.k_fastest else int(a.k_fastest or b.k_fastest),
    }
    for side, tile in (("A", a), ("B", b)):
        resolved |= {f"GlobalReadVectorWidth{side}": tile.load_width, f"LdsPad{side}": tile.pad}
    return Candidate(spec, launch, solution, Solution(resolved))
