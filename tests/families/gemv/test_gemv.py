"""The family for a few columns: its kernels, what it refuses, and where the automatic space has it."""

from contextlib import suppress

import pytest

from tests.families.gemv.kinds import KINDS, gated, linear, tile
from tests.harness.support import GPU, T, kind_of
from tuner.campaign.coverage.unaligned import unaligned_trials
from tuner.codegen.builder import Builder
from tuner.export.solutions import parameter_keys
from tuner.families.common.rules import Rejected
from tuner.families.gemv.family import GEMV
from tuner.families.planner import make_plan
from tuner.families.registry import estimate_us, family_for, propose, resolve
from tuner.model.plan import Inapplicable
from tuner.model.problem import Problem, Size
from tuner.model.settings import Limits
from tuner.model.solution import Solution
from tuner.model.targets import TARGETS

SM_90 = TARGETS["sm_90"]


def candidate_of(problem, parameters, target=SM_90):
    return resolve(Solution(parameters), problem.type, target)


@pytest.mark.parametrize("where", ["gfx942", "gfx1201", GPU])
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_kernel_passes_the_full_check(check, where, name):
    assert check(where, *KINDS[name]).fault == ""


@pytest.mark.nvidia_compiler
@pytest.mark.parametrize("name", ["whole passes", "a gate in halves"])
def test_it_compiles_for_nvidia(name):
    spec = candidate_of(*KINDS[name]).spec
    assert Builder(SM_90).require([spec])[spec].image.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("problem", "parameters", "rule"),
    [
        (linear(8, 1, 64, T.E4M3), tile(2, 1), "gemv_operands"),
        (Problem(kind_of(T.BF16), Size(8, 1, 1, 64)), tile(2, 1), "gemv_operands"),
        (linear(8, 1, 64, grouped=True), tile(2, 1), "gemv_operands"),
        (linear(8, 1, 64), tile(16, 8), "gemv_tile"),
        (gated(8, 1, 64, "halves"), tile(3, 1), "gemv_tile"),
        (linear(8, 1, 64), tile(2, 1, WorkGroup=(1, 1, 48)), "gemv_threads"),
        (linear(8, 1, 64), tile(16, 1, WorkGroup=(1, 1, 64)), "gemv_loads"),
    ],
)
def test_what_it_cannot_build_is_rejected_by_name(problem, parameters, rule):
    with pytest.raises(Rejected) as rejected:
        candidate_of(problem, parameters)
    assert rejected.value.rule == rule


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        (Size(8, 1, 1, 60, lda=64, ldb=64), "K is 60"),
        (Size(8, 1, 1, 64, lda=68), "leading dimension of A is 68"),
        (Size(8, 1, 2, 64, stride_b=100), "batch stride of B is 100"),
    ],
)
def test_rows_that_are_not_whole_loads_are_left_to_other_kernels(size, cause):
    problem_type = linear(8, 1, 64).type
    problem = Problem(problem_type, size.for_type(problem_type))
    with pytest.raises(Inapplicable, match=cause):
        make_plan(candidate_of(problem, tile(2, 1)), problem, SM_90)


@pytest.mark.parametrize(
    ("named", "target", "family"),
    [
        ((64, 1), "sm_90", "gemv"),
        ((4, 2), "cpu", "cpu"),
        ((1, 1, 1, 1, 1, 16, 16, 2, 2), "sm_90", "tiled"),
        ((1, 1, 1, 1, 1, 16, 16, 2, 2), "gfx942", "tiled"),
    ],
)
def test_it_takes_only_a_bare_tile_on_a_gpu(named, target, family):
    assert family_for(named, TARGETS[target]).name == family


def test_it_is_proposed_for_few_columns_on_nvidia_only():
    def proposed(n, target=SM_90):
        return {solution.items("MatrixInstruction")[1] for solution in GEMV.propose(linear(4096, n, 4096), target)}

    assert [proposed(n) for n in (1, 3, 8, 9)] == [{1}, {4}, {8}, set()]
    assert not proposed(1, TARGETS["gfx942"])


@pytest.mark.parametrize(("n", "family"), [(1, "gemv"), (4, "hopper"), (8, "hopper")])
def test_a_search_starts_with_the_family_that_measured_faster(n, family):
    problem = linear(4096, n, 4096, use_beta=False)
    candidates = []
    for solution in propose(problem, SM_90):
        with suppress(Rejected):
            candidates.append(resolve(solution, problem.type, SM_90))
    assert min(candidates, key=lambda candidate: estimate_us(candidate, problem, SM_90)).spec.tag == family


def test_its_winners_leave_the_places_for_unaligned_variants_to_kernels_that_have_some():
    problem = linear(4096, 1, 4096)
    hoppers = [candidate_of(problem, {"MatrixInstruction": (64, width, 16, 1)}) for width in range(8, 72, 8)]
    winners = [candidate_of(problem, tile(rows, 1)) for rows in (1, 2)] + hoppers
    trials = unaligned_trials(problem, winners, True, SM_90, Limits())
    assert {candidate for _, candidates in trials for candidate in candidates} == set(hoppers)


def test_a_plan_is_resized_to_the_planners_own():
    def plan_for(n):
        problem = linear(64, n, 256)
        return make_plan(candidate_of(problem, tile(4, 4)), problem, SM_90)

    (changes,) = GEMV.resized_arguments(plan_for(3), 4)
    (resized,), (planned,) = plan_for(3).steps, plan_for(4).steps
    differing = {name for name, value in (resized.arguments | changes).items() if planned.arguments[name] != value}
    assert resized.geometry == planned.geometry and differing <= {"b.stride", "c.stride", "d.stride"}


@pytest.mark.parametrize("target", ["sm_90", "gfx942", "cpu"])
@pytest.mark.parametrize("name", KINDS)
def test_a_solution_is_written_as_it_runs(target, name):
    candidate = candidate_of(*KINDS[name], TARGETS[target])
    assert resolve(candidate.resolved, candidate.spec.type, TARGETS[target]) == candidate
    keys = parameter_keys(candidate, TARGETS[target])
    assert (keys["MacroTile0"], keys["MacroTile1"]) == (candidate.spec.tile_m, candidate.spec.tile_n)
