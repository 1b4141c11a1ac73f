"""What is drawn. A seed gives one kernel, and any number of problems for it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from benchmarks.conformance.inference import inference_type
from tuner.families.common.features import forms_of
from tuner.families.common.rules import Rejected
from tuner.families.planner import make_plan
from tuner.families.registry import resolve
from tuner.model.activations import Activation
from tuner.model.candidate import Candidate
from tuner.model.dtypes import DataType
from tuner.model.integers import round_up
from tuner.model.parameters import Value
from tuner.model.plan import Inapplicable
from tuner.model.problem import SIDES, Operand, Problem, ProblemType, Scales, Size
from tuner.model.settings import Fills, Limits, Settings
from tuner.model.solution import Solution
from tuner.model.targets import Target
from tuner.model.type_combinations import FNUZ, OCP, PACKED, TYPE_COMBINATIONS, WIDE

T = DataType
_CONVERTIBLE: tuple[DataType, ...] = (*WIDE, *OCP, *FNUZ)
_NARROW = (*OCP, *PACKED)
_BOTH = (False, True)
_ATTEMPTS = 200
_GEMV_K_FACTOR = 24
_PING_PONG = 2  # of ScheduleIterAlg; it needs eight waves and two tiles of prefetch
# The types of A and B, whether each is K-contiguous, and whether both have block scales.
NARROW_FORMS = tuple(itertools.product(_NARROW, _NARROW, _BOTH, _BOTH, _BOTH))
# Small tiles on four waves: the time of a draw is its compiler's, and that follows the work of one lane.
_SCALED_TILES = ((16, 16, 128, 1, 1, 2, 1, 2, 2), (32, 32, 64, 1, 1, 1, 1, 2, 2))
# Each is left at its default in half of the draws.
_CHOICES: dict[str, dict[str, tuple[Value, ...]]] = {
    "cpu": {},
    "gemv": {"NonTemporalA": (4,), "DependentLaunch": (False,), "WorkGroup": ((1, 1, 64), (1, 1, 256))},
    "tiled": {
        "GlobalSplitUAlgorithm": ("SingleBuffer", "MultipleBuffer", "MultipleBufferSingleKernel"),
        "GlobalSplitUCoalesced": (False, True),
        "StreamK": (0, 0, 1, 2, 3),
        "PrefetchGlobalRead": (0, 1, 2, 2),
        "ScheduleIterAlg": (1, 2, 3),
        "GlobalReadPerMfma": (-1.0, 0.5),
        "LocalWritePerMfma": (1.0,),
        "BufferLoad": (False, True),
        "LDSTrInst": (True,),
        "PrefetchLocalRead": (0, 1, 2),
        "1LDSBuffer": (0, 1),
        "TransposeLDS": (0, 1, 2),
        "GlobalReadVectorWidthA": (2, 4, 8),
        "GlobalReadVectorWidthB": (2, 4, 8),
        "VectorWidthA": (1, 2),
        "DirectToLds": (0, 0, 1),
        "DirectToVgprA": (False, False, True),
        "SourceSwap": (False, True),
        "StoreRemapVectorWidth": (0, 4),
        "StaggerU": (0, 4),
        "NonTemporalD": (0, 4),
    },
    "hopper": {
        "Stages": (2, 3, 4),
        "PingPong": (False, True),
        "SwapOperands": (False, True),
        "ClusterShape": ((2, 1, 1), (1, 2, 1), (1, 1, 2)),
        "Persistent": (0, 1, 2, 3),
        "StoreStages": (0, 2),
        "DeferStores": (True,),
        "ReuseRing": (False, True),
        "WidthStep": (16, 32),
        "UnrollActivation": ("none", "relu", "gelu"),
        "EarlyPrefetch": (1,),
        "StreamK": (0, 0, 1, 2),
    },
}


@dataclass(frozen=True)
class Draw:
    seed: int
    candidate: Candidate
    cases: tuple[tuple[Problem, Settings], ...]


def _operand(rng: Random, multiplier: DataType) -> Operand:
    storage: DataType = T.F32 if multiplier is T.XF32 else multiplier
    if multiplier in _CONVERTIBLE and rng.random() < 0.35:
        storage = rng.choice(_CONVERTIBLE)
    operand = Operand(storage, multiplier, rng.random() < 0.5, conjugate=storage.is_complex and rng.random() < 0.5)
    if storage.is_narrow_float and rng.random() < (0.6 if storage.bits < 8 else 0.15):
        scale_type = rng.choice((T.UE8M0, T.UE8M0, T.E4M3, T.UE5M3))
        block = rng.choice((16, 32))
        operand = replace(operand, scale_block=block, scale_type=scale_type, shuffled_scales=rng.random() < 0.4)
        if operand.k_contiguous and operand.scales == Scales(32, 1, T.UE8M0):
            operand = replace(operand, swizzled_scales=rng.random() < 0.5)
    return replace(operand, sparse=rng.random() < 0.15, swizzled=operand.k_contiguous and rng.random() < 0.15)


def _with_epilogue(rng: Random, problem_type: ProblemType) -> ProblemType:
    def often(share: float) -> bool:
        return rng.random() < share

    along = rng.choice((1, 1, 2, 3))
    gradient = often(0.25) and not problem_type.a.multiplier.is_integer
    activations = rng.choice(("none", "hipblaslt_all", "all", "all"))
    floats = problem_type.compute is T.F32
    has_e = activations != "none" and (gradient or often(0.3))
    problem_type = replace(
        problem_type,
        bias=along if often(0.7) else 0,
        bias_source=rng.choice(("a", "b", "d", "d")) if gradient else "d",
        bias_per_batch=often(0.4),
        scale_ab=rng.choice(("", "scalar", "scalar", "vector")),
        scale_cd=often(0.4),
        scale_alpha_vec=along if often(0.4) else 0,
        activation_set=activations,
        e_type=rng.choice((problem_type.dest, T.F16 if floats else problem_type.dest)) if has_e else None,
        scale_e=has_e and not gradient and often(0.5),
        gradient=gradient,
        amax_type=T.F32 if floats and often(0.25) else None,
        stochastic_rounding=problem_type.dest.is_narrow_float and often(0.3),
    )
    if problem_type.scale_ab == "scalar" and floats and not problem_type.a.storage.is_integer and often(0.25):
        problem_type = replace(
            problem_type,
            **{(side := rng.choice(SIDES)): replace(problem_type.operand(side), scale_from_amax=True)},  # type: ignore[arg-type]
        )
    return replace(
        problem_type, bias_types=tuple(dict.fromkeys((problem_type.compute, T.BF16))) if problem_type.bias else ()
    )


def _problem_type(rng: Random, row: int) -> ProblemType:
    left, right, compute, dests = TYPE_COMBINATIONS[row]
    a, b = _operand(rng, rng.choice(left)), _operand(rng, rng.choice(right))
    problem_type = ProblemType(a, b, rng.choice(dests), compute, high_precision=True, use_beta=rng.random() < 0.9)
    problem_type = replace(problem_type, grouped=rng.random() < 0.2, pointer_batched=rng.random() < 0.15)
    if compute is T.F16:
        problem_type = replace(problem_type, f16_accumulation=rng.random() < 0.5)
    if problem_type.use_beta and compute is T.F32 and (problem_type.dest.bits < 8 or rng.random() < 0.1):
        problem_type = replace(problem_type, c_type=rng.choice([t for t in _CONVERTIBLE if t is not problem_type.dest]))
    return problem_type if compute.is_complex or rng.random() < 0.1 else _with_epilogue(rng, problem_type)


def _solution(rng: Random, family: str) -> Solution:
    values = {name: rng.choice(options) for name, options in _CHOICES[family].items() if rng.random() < 0.5}
    values |= {"GlobalSplitU": rng.choice((1, 1, 2, 3)), "WorkGroupMapping": rng.choice((1, 2, 8, -3))}
    values["DepthU"] = rng.choice((16, 32, 64, 128))
    shape = rng.choice(((16, 16, 16), (16, 16, 32), (32, 32, 16)))
    if family == "hopper":
        width = rng.choice((16, 48, 64, 128))
        values["DepthU"] = rng.choice((values["DepthU"], -1))
        values["MatrixInstruction"] = (64, width, 16, 1, 1, rng.choice((1, 2)), 1, rng.choice((1, 2)), 1)
    elif family == "gemv":
        values["MatrixInstruction"] = (rng.choice((1, 2, 3, 4, 8)), rng.choice((1, 2, 3, 8)))
        values["DepthU"] = rng.choice((-1, 512, 1024))
    elif family == "cpu" or rng.random() < 0.1:
        values |= {"WorkGroup": (8, 8, 1), "ThreadTile": (rng.choice((2, 3, 4, 8)), rng.choice((1, 3, 4)))}
    else:
        wave_tile = rng.choice((1, 2)), rng.choice((1, 2))
        waves = rng.choice((1, 2)), rng.choice((1, 2))
        if values.get("ScheduleIterAlg") == _PING_PONG:
            values["PrefetchGlobalRead"] = 2
            waves = 2, 4
        values["MatrixInstruction"] = (*shape, 1, 1, *wave_tile, *waves)
    return Solution(values)


def _size(rng: Random, problem_type: ProblemType, largest: int, shares_c: bool) -> Size:
    def extent() -> int:
        return rng.choice((rng.randint(1, 9), *(rng.randint(10, largest) for _ in range(3)), 32 * rng.randint(1, 4)))

    m, n, k = extent(), extent(), extent() * rng.choice((1, 2))
    if rng.random() <= 0.04:
        k = 0
    if any(operand.scales and not operand.scales.microscaled for operand in (problem_type.a, problem_type.b)):
        m += rng.choice((0, 128))  # to cross the edges of large scale blocks
        k += rng.choice((0, 128, 256))
    if forms_of(problem_type) and rng.random() < 0.5:  # ragged still, in the whole vectors that TMA needs
        m = round_up(m, 16)
        k = round_up(k, 16)
    m = round_up(m, problem_type.m_multiple)
    k = round_up(k, problem_type.k_multiple)
    batch = rng.choice((1, 2, 3, 5, 17) if problem_type.experts else (1, 1, 2, 3))
    size = Size(m, n, batch, k).for_type(problem_type)
    if rng.random() < 0.5:
        return size
    ldd, ldc, lda, ldb, lde = (
        ld + rng.choice((0, 1, 8, -ld % 16)) for ld in (size.ldd, size.ldc, size.lda, size.ldb, m)
    )
    ldd = round_up(ldd, problem_type.dest.per_whole_bytes)
    size = replace(size, ldd=ldd, ldc=ldc, lda=lda, ldb=ldb, lde=lde, stride_d=ldd * n + rng.choice((0, 5)))
    size = replace(size, stride_a=rng.choice((None, None, 0)), stride_b=rng.choice((None, None, 0)))
    size = replace(size, stride_bias=rng.choice((None, 3, max(m, n) + 5)))
    return replace(size, ldc=ldd, stride_c=size.stride_d) if shares_c else replace(size, stride_c=rng.choice((None, 0)))


def _limits(rng: Random) -> Limits:
    """For all the cases of a draw, because a cap on the compute units takes a kernel of its own."""
    return Limits(min_k_per_split=0, compute_units=rng.choice((0, 0, 0, 4)))


def _case(rng: Random, problem_type: ProblemType, largest: int, limits: Limits) -> tuple[Problem, Settings]:
    shares_c = rng.random() < 0.2 and not problem_type.c_type
    sizes = tuple(
        _size(rng, problem_type, largest, shares_c) for _ in range(rng.choice((1, 3, 9)) if problem_type.grouped else 1)
    )
    if len(sizes) > 1 and rng.random() < 0.5:
        sizes = (sizes[0], Size(5, 0, 1, 40), *sizes[2:])  # an expert that got no tokens
    problem = Problem(
        problem_type,
        sizes[0],
        bias_type=rng.choice(problem_type.bias_types) if problem_type.bias else None,
        activation=rng.choice(problem_type.activations) if rng.random() < 0.9 else Activation.NONE,
        factor_dim=rng.randint(0, 1),
        members=sizes if problem_type.grouped else (),
        device_arguments=problem_type.grouped and rng.random() < 0.4,
        top_k=rng.randint(1, sizes[0].batch) if problem_type.experts else 1,
    )
    data = rng.choice((None, 3, 12, 16, 21, "hpl", "rand_int", "trig_float"))
    fills = Fills(data, data, e=21, beta=rng.choice((0, 1, 2)), seed=rng.randrange(1000), prune_mode=rng.randint(0, 6))
    return problem, Settings(replace(fills, c_equals_d=shares_c), limits=limits)


def _in_whole_loads(problem: Problem) -> Problem:
    """`gemv` takes only rows of whole 16-byte loads, and needs a long K to make several passes."""
    size = problem.size
    longer = {name: _GEMV_K_FACTOR * getattr(size, name) for name in ("k", "lda", "ldb")}
    return replace(problem, size=replace(size, **longer))


def _applies(candidate: Candidate, target: Target, problem: Problem, settings: Settings) -> bool:
    try:
        make_plan(candidate, problem, target, settings.limits)
    except Inapplicable:
        return False
    return True


def draw(seed: int, target: Target, family: str, cases: int, largest: int, given: ProblemType | None = None) -> Draw:
    """Unless a type is `given`, successive seeds go through the table of types, as far as the family takes them."""

    def draw_type(rng: Random, free: bool) -> ProblemType:
        row = rng.randrange(len(TYPE_COMBINATIONS)) if free else seed % len(TYPE_COMBINATIONS)
        return given or _problem_type(rng, row)

    return _first_taken(seed, target, family, cases, largest, draw_type)


def inference_draw(seed: int, target: Target, family: str, cases: int, largest: int) -> Draw:
    """Successive seeds go through the combinations of weights, routing and gate, as far as the family takes them."""

    def draw_type(rng: Random, free: bool) -> ProblemType:
        return inference_type(rng, rng.randrange(1 << 16) if free else seed)

    return _first_taken(seed, target, family, cases, largest, draw_type)


def _first_taken(
    seed: int, target: Target, family: str, cases: int, largest: int, draw_type: Callable[[Random, bool], ProblemType]
) -> Draw:
    """After many refusals, `draw_type` is told that it is free to leave the seed's own type."""
    rng = Random(f"{family} {seed}")
    for attempt in range(10 * _ATTEMPTS):
        problem_type = draw_type(rng, attempt >= _ATTEMPTS)
        try:
            candidate = resolve(_solution(rng, family), problem_type, target)
        except Rejected:
            continue
        limits = _limits(rng)
        drawn = (_case(rng, problem_type, largest, limits) for _ in range(4 * cases))
        if family == "gemv":
            drawn = ((_in_whole_loads(problem), settings) for problem, settings in drawn)
        taken = [case for case in drawn if _applies(candidate, target, *case)][:cases]
        if len(taken) == cases:
            return Draw(seed, candidate, tuple(taken))
    raise LookupError(f"the {family} family took nothing that the seed {seed} drew for {target.name}")


def narrow_draw(index: int, target: Target, cases: int, largest: int) -> Draw:
    """One of NARROW_FORMS, with the scaled instructions' shapes where the target has them.

    A size of whole tiles comes before the drawn ones, which may all miss the pipelined loop.
    """
    rng = Random(f"narrow {index}")
    a, b, a_along_k, b_along_k, scaled = NARROW_FORMS[index]
    operands = (
        Operand(t, t, along_k, scale_block=32 if scaled else 0) for t, along_k in ((a, a_along_k), (b, b_along_k))
    )
    problem_type = ProblemType(next(operands), next(operands), T.F32, T.F32, high_precision=True)
    shape = rng.choice(_SCALED_TILES) if target.dialect == "hip" and target.wave == 64 else _SCALED_TILES[0]
    candidate = resolve(Solution({"MatrixInstruction": shape}), problem_type, target)
    limits = _limits(rng)
    aligned = (
        Problem(problem_type, Size(96, 64, 1, 3 * candidate.spec.depth).for_type(problem_type)),
        Settings(limits=limits),
    )
    return Draw(index, candidate, (aligned, *(_case(rng, problem_type, largest, limits) for _ in range(cases))))
