"""A `gemv` solution: `MatrixInstruction` is a bare tile, and the third item of `WorkGroup` counts threads along K."""

from operator import itemgetter

from tuner.families.common.features import Form, require_forms
from tuner.families.common.stages import One, Stages
from tuner.families.gemv.spec import GemvSpec, vector_width
from tuner.model.candidate import Candidate, LaunchValues
from tuner.model.dtypes import DataType
from tuner.model.integers import round_up
from tuner.model.parameters import NON_TEMPORAL, Value
from tuner.model.problem import ProblemType
from tuner.model.solution import Solution
from tuner.model.targets import Target

READS = frozenset(("MatrixInstruction", "WorkGroup", "DepthU", "NonTemporalA", "DependentLaunch"))
FORMS = (Form.GATE, Form.C_TYPE)
_TYPES = (DataType.F16, DataType.BF16, DataType.F32)
_THREAD_COUNTS = (64, 128, 256)
_USUAL_THREADS = 128
_AUTOMATIC_DEPTH = 2048
_MOST_SUMS = 64  # of a thread
_MOST_LOADS = 32  # of A, that a thread has in flight


def gemv_operands(problem_type: ProblemType) -> str | None:
    a, b = problem_type.a, problem_type.b
    if not (a.plain and b.plain and a.storage in _TYPES and a.storage is a.multiplier is b.storage is b.multiplier):
        return "a MatrixInstruction of 2 numbers needs A and B both in plain f16, bf16 or f32"
    if not (a.k_contiguous and b.k_contiguous):
        return "a MatrixInstruction of 2 numbers needs K contiguous (TransposeA true, TransposeB false)"
    if problem_type.grouped or problem_type.pointer_batched:
        return "a MatrixInstruction of 2 numbers takes no GroupedGemm, and no arrays of pointers"
    return None


def gemv_tile(rows: int, columns: int, problem_type: ProblemType) -> str | None:
    if rows * columns > _MOST_SUMS:
        return f"each thread would hold all {rows * columns} sums of the tile, and {_MOST_SUMS} fit"
    if problem_type.gate and rows % 2:
        return f"a gate needs an even tile height, not {rows}"
    return None


def _threads(work_group: tuple[int, ...]) -> int:
    return work_group[2] if work_group[2] > 1 else _USUAL_THREADS


def gemv_threads(threads: int) -> str | None:
    return None if threads in _THREAD_COUNTS else f"{threads} threads along K are asked for; a block has 64, 128 or 256"


def _depth(asked: int, threads: int, problem_type: ProblemType) -> int:
    """A whole number of loads for each thread."""
    return round_up(asked if asked > 0 else _AUTOMATIC_DEPTH, threads * vector_width(problem_type))


def gemv_loads(rows: int, depth: int, threads: int, problem_type: ProblemType) -> str | None:
    loads = rows * depth // (threads * vector_width(problem_type))
    return f"a thread would have {loads} loads of A in flight, and {_MOST_LOADS} fit" if loads > _MOST_LOADS else None


def derive(stage: Stages, problem_type: ProblemType, target: Target) -> tuple[GemvSpec, LaunchValues]:
    stage(require_forms, problem_type, FORMS)
    stage.enforce(gemv_operands, problem_type)
    rows = stage(itemgetter(0), stage["MatrixInstruction"])
    columns = stage(itemgetter(1), stage["MatrixInstruction"])
    stage.enforce(gemv_tile, rows, columns, problem_type)
    threads = stage(_threads, stage["WorkGroup"])
    stage.enforce(gemv_threads, threads)
    depth = stage(_depth, stage["DepthU"], threads, problem_type)
    stage.enforce(gemv_loads, rows, depth, threads, problem_type)
    spec = stage.record(
        GemvSpec,
        type=problem_type,
        tile_m=rows,
        tile_n=columns,
        depth=depth,
        block_threads=threads,
        streams_a=stage(lambda bits: bool(bits & NON_TEMPORAL), stage["NonTemporalA"]),
    )
    return spec, stage.record(LaunchValues, dependent=stage.flag("DependentLaunch"))


def resolve(solution: Solution, problem_type: ProblemType, target: Target) -> Candidate:
    spec, launch = derive(One(solution), problem_type, target)
    resolved: dict[str, Value] = {
        "MatrixInstruction": (spec.tile_m, spec.tile_n),
        "WorkGroup": (1, 1, spec.threads),
        "DepthU": spec.depth,
        "NonTemporalA": NON_TEMPORAL if spec.streams_a else 0,
        "DependentLaunch": launch.dependent,
    }
    return Candidate(spec, launch, solution, Solution(resolved))
