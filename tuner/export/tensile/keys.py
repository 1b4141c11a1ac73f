"""A solution's parameters under the keys of Tensile's output files."""

from typing import Any

from tuner.families.common.tiling import tiling_of
from tuner.model.architectures import Capability
from tuner.model.dtypes import DataType
from tuner.model.parameters import PARAMETERS, Value
from tuner.model.problem import SIDES, ProblemType
from tuner.model.solution import Solution, is_bare_tile
from tuner.model.targets import Target

_DEFAULTS = {name: row.default for name, row in PARAMETERS.items() if not (row.own or row.foreign)}
_BF16_1K = ((32, 32, 4, 2), (32, 32, 8, 1), (16, 16, 4, 4), (16, 16, 16, 1), (4, 4, 4, 16))  # since gfx90a


def plain(value: Value) -> object:
    return list(value) if isinstance(value, tuple) else value


def _multiply_add_keys(solution: Solution) -> dict[str, Any]:
    group = solution.items("WorkGroup")
    return {
        **{name: [] for name in ("MatrixInstruction", "MIBlock", "MIWaveGroup", "MIWaveTile")},
        "EnableMatrixInstruction": False,
        "MFMA_BF16_1K": False,
        "MIInputPerThread": 0,
        "NumThreads": group[0] * group[1] * group[2],
    }


def _instruction_keys(solution: Solution, problem_type: ProblemType, wave: int, target: Target) -> dict[str, Any]:
    """Output files keep four items of the instruction, and the rest under other keys."""
    named, tiling = solution.items("MatrixInstruction"), tiling_of(solution)
    m, n, k, blocks = named[:4]
    along_m = named[4] * named[7] if len(named) == 9 else max(1, solution.items("WorkGroup")[0] // m)
    blocks_m = min(along_m, blocks)
    blocks_n = blocks // blocks_m
    tile = [tiling.tile_m // (m * blocks_m * tiling.waves_m), tiling.tile_n // (n * blocks_n * tiling.waves_n)]
    threads = tiling.waves_m * tiling.waves_n * wave
    local_splits = solution.items("WorkGroup")[2]
    inputs = k if target.has(Capability.DUPLICATED_WMMA_INPUTS) else max(1, m * k * blocks // wave)
    sparse = problem_type.a.sparse or problem_type.b.sparse
    is_1k = target.has(Capability.MFMA) and (m, n, k, blocks) in _BF16_1K
    return {
        "EnableMatrixInstruction": True,
        "MatrixInstruction": [m, n, k, blocks],
        **dict(zip(("MatrixInstM", "MatrixInstN", "MatrixInstK", "MatrixInstB"), named, strict=False)),
        "MatrixInstBM": blocks_m,
        "MatrixInstBN": blocks_n,
        "MIBlock": [m, n, k, blocks, blocks_m, blocks_n],
        "MIWaveGroup": [tiling.waves_m, tiling.waves_n],
        "MIWaveTile": tile,
        "MIWaveTileA": tile[0],
        "MIWaveTileB": tile[1],
        "MIInputPerThread": inputs,
        **{
            f"MIInputPerThread{side.upper()}": inputs // 2 if problem_type.operand(side).sparse else inputs
            for side in SIDES
        },
        "MIInputPerThreadMetadata": inputs // 8 if sparse else inputs,
        "MFMA_BF16_1K": is_1k and not sparse and problem_type.a.multiplier is DataType.BF16,
        "NumThreads": threads * local_splits,
        "ThreadTile": [1, 1],
        "WorkGroup": [m * along_m, max(1, threads // (m * along_m)), local_splits],
    }


def _isa(target: Target) -> list[int]:
    digits = target.name.removeprefix("gfx")
    return [int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)] if target.dialect == "hip" else [0, 0, 0]


def _in_tensiles_terms(solution: Solution) -> Solution:
    """A bare tile is plain multiply-add, with all threads along K."""
    named = solution.items("MatrixInstruction")
    if not is_bare_tile(named):
        return solution
    group = (1, 1, solution.items("WorkGroup")[2])
    return solution.updated({"MatrixInstruction": (), "ThreadTile": named, "WorkGroup": group})


def tensile_keys(solution: Solution, problem_type: ProblemType, wave: int, target: Target) -> dict[str, Any]:
    """Each of Tensile's parameters, with the keys that its reader expects to have been derived from them."""
    solution = _in_tensiles_terms(solution)
    given = {name: value for name, value in solution.values.items() if not PARAMETERS[name].own}
    keys: dict[str, Any] = {name: plain(value) for name, value in (_DEFAULTS | given).items()}
    if keys["MatrixInstruction"]:
        keys |= _instruction_keys(solution, problem_type, wave, target)
    else:
        keys |= _multiply_add_keys(solution)
    tiling = tiling_of(solution)
    return keys | {
        "CustomKernelName": "",
        "EnableF32XdlMathOp": problem_type.a.multiplier is DataType.XF32,
        "ISA": _isa(target),
        "LocalSplitU": keys["WorkGroup"][2],
        "MacroTile0": tiling.tile_m,
        "MacroTile1": tiling.tile_n,
        "Valid": True,
        "WavefrontSize": wave,
    }
