from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.families.hopper.kinds import KINDS, case
from tuner.families.common.rules import Rejected
from tuner.families.hopper.resize import resized_arguments
from tuner.families.hopper.tile_order import divisor
from tuner.families.planner import make_plan
from tuner.families.registry import estimate_us, resolve
from tuner.model.canonical import from_json, to_json
from tuner.model.config import Group
from tuner.model.dtypes import DataType as T
from tuner.model.plan import Inapplicable
from tuner.model.problem import Size
from tuner.model.settings import Limits
from tuner.model.targets import TARGETS
from tuner.space.auto import auto_candidates

HOPPER = TARGETS["sm_90"]


def plan_of(problem, solution, limits=Limits()):  # noqa: B008
    return make_plan(resolve(solution, problem.type, HOPPER), problem, HOPPER, limits)


def test_an_instruction_with_64_rows_selects_hopper_only_where_there_is_wgmma():
    problem, solution = case((128, 1, 1, 2, 1), DepthU=32)
    specs = {name: resolve(solution, problem.type, TARGETS[name]).spec for name in ("sm_90", "sm_80", "gfx942", "cpu")}
    assert {name: spec.tag for name, spec in specs.items()} == {
        "sm_90": "hopper",
        "sm_80": "tiled",
        "gfx942": "tiled",
        "cpu": "cpu",
    }
    assert {(spec.tile_m, spec.tile_n) for spec in specs.values()} == {(128, 128)}


@pytest.mark.parametrize(
    ("rule", "arguments"),
    [
        ("width_not_an_instruction", {"instruction": (100, 1, 1, 1, 1)}),
        ("lds_overflow", {"instruction": (256, 1, 1, 2, 1), "Stages": 5}),
        ("register_overflow", {"instruction": (256, 2, 1, 2, 1)}),
        ("register_overflow", {"instruction": (208, 1, 1, 3, 1)}),
        ("too_many_warps", {"instruction": (64, 1, 1, 2, 1), "PingPong": True}),
        ("tile_not_loadable", {"instruction": (24, 1, 1, 1, 1), "trans": "NT"}),
        ("tile_not_loadable", {"instruction": (8, 1, 1, 1, 1), "ClusterShape": (2, 1, 1)}),
        ("cluster_not_launchable", {"instruction": (64, 1, 1, 1, 1), "ClusterShape": (2, 1, 2)}),
        ("depth_below_instruction", {"instruction": (64, 1, 1, 1, 1), "DepthU": 24}),
        ("ring_not_reusable", {"instruction": (64, 1, 1, 1, 1), "ReuseRing": True, "StreamK": 2}),
        (
            "ring_too_small",
            {"instruction": (256, 1, 1, 2, 1), "ReuseRing": True, "Stages": 2, "ClusterShape": (1, 1, 4)},
        ),
        ("k_split_twice", {"instruction": (64, 1, 1, 1, 1), "StreamK": 2, "GlobalSplitU": 2}),
    ],
)
def test_rejections_are_named(rule, arguments):
    problem, solution = case(**arguments)
    with pytest.raises(Rejected) as caught:
        resolve(solution, problem.type, HOPPER)
    assert caught.value.rule == rule


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("cooperative", ["hopper"]),
        ("rows_contiguous", ["hopper"]),
        ("unaligned", ["repack", "hopper"]),
        ("fp8_transposed", ["repack", "hopper"]),
        ("split_k", ["hopper", "reduce"]),
        ("sparse_a", ["positions", "hopper"]),
    ],
)
def test_a_plan_has_only_the_steps_that_it_needs(name, steps):
    assert [kernel.tag for kernel in plan_of(*KINDS[name]).kernels] == steps


def test_an_unaligned_output_is_stored_without_tma():
    problem, solution = KINDS["unaligned"]
    assert resolve(solution, problem.type, HOPPER).spec.stores_by_tma
    main = plan_of(problem, solution).steps[-1]
    assert main.kernel.unaligned_output
    assert "maps.d" not in main.arguments


def test_a_repack_pads_k_to_whole_stages_except_for_kernels_of_the_first_revision():
    problem, solution = KINDS["unaligned"]
    candidate = resolve(solution, problem.type, HOPPER)
    earlier = replace(candidate, spec=replace(candidate.spec, revision=0))
    steps, earlier_steps = (make_plan(one, problem, HOPPER).steps for one in (candidate, earlier))
    assert steps[1].arguments["maps.b"].description.extents[0] == 320
    assert earlier_steps[1].arguments["maps.b"].description.extents[0] == problem.size.k == 259
    assert earlier_steps[1].kernel.store_stages == 0


def test_a_kernel_that_reuses_its_ring_has_more_stages_and_a_block_for_each_tile():
    problem, solution = case((152, 1, 1, 2, 1), (6144, 608, 1, 512))
    (usual,) = plan_of(problem, solution).steps
    (reusing,) = plan_of(problem, solution.updated({"ReuseRing": True})).steps
    assert (usual.kernel.stages, reusing.kernel.stages) == (5, 6)
    assert (usual.geometry.blocks, reusing.geometry.blocks) == (132, 192)


def assert_resized(earlier, changes, wanted):
    steps = []
    for step, changed in zip(earlier.steps, changes, strict=True):
        arguments = {**step.arguments, **changed}
        if "maps.edge_b" not in wanted.steps[0].arguments:  # the kernel does not read it then
            arguments.pop("maps.edge_b", None)
        steps.append(replace(step, arguments=arguments))
    assert replace(earlier, steps=tuple(steps)) == wanted


@pytest.mark.parametrize("name", [name for name, (problem, _) in KINDS.items() if not problem.type.b.sparse])
def test_a_plan_is_resized_to_what_the_planner_would_make_or_left_to_it(name):
    problem, solution = KINDS[name]
    solution = solution.updated({"EarlyPrefetch": 1})
    tile = resolve(solution, problem.type, HOPPER).spec.tile_n
    m, _, batch, k = problem.size.mnbk

    def plan_at(n):
        return plan_of(replace(problem, size=Size(m, n, batch if problem.type.experts else 1, k)), solution)

    for first in (1, 20 * tile + 1):
        earlier = plan_at(first)
        for n in (first + 2, first + tile - 1):
            changes = resized_arguments(earlier, n)
            if name in ("cooperative", "swapped", "stream_k", "cluster_split", "gate", "int4_decode"):
                assert changes
            if changes:
                assert_resized(earlier, changes, plan_at(n))


def test_a_plan_of_several_launches_is_resized():
    def plan_at(n):
        problem, solution = case((128, 1, 1, 2, 1), (128256, n, 1, 512), EarlyPrefetch=1)
        return plan_of(problem, solution)

    earlier = plan_at(2049)
    assert len(earlier.steps) > 1
    assert_resized(earlier, resized_arguments(earlier, 2100), plan_at(2100))


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1))
@example(2**31 - 1, 1)
@example(2**31 - 1, 2**30 + 1)
@example(2**31 - 3, 7)
def test_a_prepared_divisor_divides_exactly_with_a_factor_of_32_bits(dividend, value):
    prepared = divisor(value)
    assert prepared["factor"] < 2**32
    for near in (dividend, max(0, dividend // value * value - 1)):
        assert near * prepared["factor"] >> prepared["shift"] == near // value


@pytest.mark.parametrize(
    ("name", "dependent"), [("cooperative", [False]), ("split_k", [False, True]), ("unaligned", [True, True])]
)
def test_without_dependent_launch_only_a_main_loop_that_starts_its_plan_is_an_ordinary_launch(name, dependent):
    problem, solution = KINDS[name]
    assert all(step.geometry.dependent for step in plan_of(problem, solution).steps)
    steps = plan_of(problem, solution.updated({"DependentLaunch": False})).steps
    assert [step.geometry.dependent for step in steps] == dependent


def test_a_swapped_tile_with_an_unaligned_output_joins_its_store_buffers_in_the_same_room():
    problem, solution = case((256, 1, 1, 1, 1), (1001, 512, 1, 256), SwapOperands=True, PingPong=True)
    aligned = resolve(solution, problem.type, HOPPER).spec
    (step,) = plan_of(problem, solution).steps
    assert [spec.piece * spec.pieces_per_buffer for spec in (aligned, step.kernel)] == [64, 256]
    assert step.geometry.lds_bytes == aligned.lds_bytes


def test_no_split_is_left_without_work():
    problem, solution = KINDS["cluster_split"]
    with pytest.raises(Inapplicable, match="fewer than 3 steps"):
        plan_of(replace(problem, size=replace(problem.size, k=128)), solution)


@pytest.mark.parametrize("values", [{"Persistent": 1}, {"Persistent": 2}, {"StreamK": 1}, {"StreamK": 2}])
def test_launches_share_out_every_tile_once_and_no_block_list_overflows(values):
    problem, solution = case((8, 1, 1, 1, 1), (64 * 123, 8 * 131, 1, 256), **values)
    steps, start = plan_of(problem, solution).steps, 0
    assert len(steps) == 3
    for step in steps:
        whole, shared = step.arguments["whole_items"], step.arguments["shared_steps"] // 4
        assert step.arguments["first_item"] == start
        assert -(-(whole + shared) // step.geometry.blocks) + 2 < step.kernel.JOBS
        start += whole + shared
    assert start == 123 * 131


def test_a_balanced_group_has_its_widest_tiles_first():
    table = plan_of(*KINDS["grouped_balanced"]).steps[0].arguments
    assert [table[f"member{i}.n"] for i in range(8)] == [255, 1100, 530, 300, 272, 97, 24, 0]


def test_a_cap_on_compute_units_limits_the_grid():
    assert plan_of(*KINDS["multicast"], Limits(compute_units=22)).steps[0].geometry.blocks == 20


@pytest.mark.parametrize("name", KINDS)
def test_a_candidate_survives_the_store(name):
    problem, solution = KINDS[name]
    candidate = resolve(solution, problem.type, HOPPER)
    assert from_json(type(candidate), to_json(candidate)) == candidate


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((5120, 12, 1, 5120), lambda spec, launch: min(spec.tile_m, spec.tile_n) <= 64),
        ((256, 256, 1, 65536), lambda spec, launch: launch.splits > 1 or spec.cluster[2] > 1),
        ((6144, 6144, 1, 6144), lambda spec, launch: spec.tile_m * spec.tile_n >= 128 * 192),
    ],
)
def test_the_automatic_space_has_both_families_and_suits_the_shape(size, expected):
    problem, _ = case((64, 1, 1, 1, 1), size, a=T.F16, beta=False)
    candidates = auto_candidates(Group("g", problem.type, (), problem.sizes, (problem,), auto=True), problem, HOPPER)
    assert {candidate.spec.tag for candidate in candidates} == {"hopper", "tiled"}
    assert len({candidate.short_name for candidate in candidates}) == len(candidates)
    first = min(candidates, key=lambda candidate: estimate_us(candidate, problem, HOPPER))
    assert first.spec.tag == "hopper"
    assert expected(first.spec, first.launch)


def test_three_columns_also_get_gemv_and_the_best_of_the_rest_is_a_narrow_hopper_tile():
    problem, _ = case((64, 1, 1, 1, 1), (5120, 3, 1, 5120), a=T.F16, beta=False)
    candidates = auto_candidates(Group("g", problem.type, (), problem.sizes, (problem,), auto=True), problem, HOPPER)
    assert {candidate.spec.tag for candidate in candidates} == {"gemv", "hopper", "tiled"}
    assert len({candidate.short_name for candidate in candidates}) == len(candidates)
    rest = (candidate for candidate in candidates if candidate.spec.tag != "gemv")
    first = min(rest, key=lambda candidate: estimate_us(candidate, problem, HOPPER))
    assert first.spec.tag == "hopper"
    assert min(first.spec.tile_m, first.spec.tile_n) <= 64
