"""These are also the cases to run under compute-sanitizer."""

from dataclasses import replace

import pytest

from tests.families.hopper.kinds import FP8, KINDS, case
from tuner.codegen.builder import Builder
from tuner.families.planner import make_plan
from tuner.families.registry import resolve
from tuner.harness.measure import binder_of
from tuner.model.dtypes import DataType as T
from tuner.model.settings import Fills, Settings
from tuner.model.targets import TARGETS

# Between them these render every template of the family.
COMPILED = (
    "deferred_stores",
    "deferred_f32",
    "wide_slabs",
    "narrowing_swapped",
    "stream_k",
    "cluster_split",
    "cluster_split_staged",
    "unaligned_swapped",
    "fp8_transposed",
    "fnuz",
    "grouped",
    "sparse_b",
    "mxfp4",
    "block_fp8",
    "int4_decode",
    "int4_prefill",
    "gate",
    "experts_narrowing",
)


@pytest.mark.nvidia_compiler
@pytest.mark.parametrize("name", COMPILED)
def test_it_compiles_with_no_spill_and_no_serialised_wgmma(name):
    problem, solution = KINDS[name]
    builder = Builder(TARGETS["sm_90"])
    if not hasattr(builder.compiler, "compile_with_log"):
        pytest.skip("needs NVRTC's log")
    compiler = replace(
        builder.compiler, options=(*(o for o in builder.compiler.options if o != "-w"), "--ptxas-options=-v")
    )
    plan = make_plan(resolve(solution, problem.type, builder.target), problem, builder.target)
    for kernel in plan.kernels:
        log = compiler.compile_with_log(builder.source(kernel))[1]
        assert " 0 bytes stack frame, 0 bytes spill stores" in log
        assert "C75" not in log  # ptxas's warnings that it serialised wgmma or ignored setmaxnreg


@pytest.mark.hopper
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_kernel_passes_the_full_check(check, name):
    problem, solution = KINDS[name]
    assert check("gpu", problem, solution.values).fault == ""


@pytest.mark.hopper
@pytest.mark.parametrize(
    "fills", [Fills("finite_codes", "finite_codes"), Fills(4, 1), Fills(1, 4)], ids=["finite", "nan_a", "nan_b"]
)
@pytest.mark.parametrize("trans", ["TN", "NT"])
def test_every_fnuz_code_is_right(check, trans, fills):
    """With K = 1 no code hides behind a larger one's product, and 4,096 draws hold them all."""
    problem, solution = case((64, 1, 1, 1, 1), (4096, 4096, 1, 1), trans, T.E4M3FNUZ, T.E5M2FNUZ, T.F32, beta=False)
    assert check("gpu", problem, solution.values, settings=Settings(fills)).fault == ""


@pytest.mark.hopper
@pytest.mark.parametrize("name", ["stream_k", "split_k", "cluster_split_wide"])
def test_sums_that_several_blocks_share_are_the_same_every_time(checker, name):
    problem, solution = KINDS[name]
    chosen = checker("gpu")
    plan = make_plan(resolve(solution, problem.type, chosen.target), problem, chosen.target)
    fixture = chosen.fixture_for(problem, Settings())
    fixture.executor.load(chosen.builder.require(plan.kernels))
    run, trial, seen = binder_of(fixture, plan)(fixture.random.addresses, fixture.random.scalars), fixture.random, set()
    for _ in range(5):
        assert fixture.judge(trial, run).fault == ""
        seen.add(fixture.executor.device.download(trial.addresses["d"], fixture.tensors["d"].bytes))
    assert len(seen) == 1


@pytest.mark.hopper
def test_promotion_keeps_fp8_sums_accurate_unless_the_user_declines_it(check):
    problem, solution = case((128, 1, 1, 2, 1), **(FP8 | {"size": (128, 128, 1, 8192)}), dest=T.F32, beta=False)
    fast = replace(problem, type=replace(problem.type, fast_accumulation=True))
    promoted, unpromoted = (check("gpu", each, solution.values) for each in (problem, fast))
    assert (promoted.fault, unpromoted.fault) == ("", "")
    assert promoted.error < 2e-4 < unpromoted.error / 3
