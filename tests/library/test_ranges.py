"""Token ranges: the table that a scripted Hopper leaves, and real calls through one that the processor tuned."""

from dataclasses import replace

import numpy as np
import pytest

import tuner
from tests.library.test_companions import ModelMeasurer, run
from tests.library.test_hopper_calls import HOPPER, TN, Recorder, halves
from tests.library.test_matmul import assert_close, normal
from tuner.campaign.coverage.token_counts import counts_of
from tuner.campaign.options import SearchOptions
from tuner.families.registry import estimate_us
from tuner.library.catalog import Catalog
from tuner.library.runtime import Runtime
from tuner.logic.manifest import find_manifest, read_package
from tuner.model.config import Group
from tuner.model.problem import Problem
from tuner.model.ranges import SizeRange

RANGE = SizeRange(m=4096, low=250, high=500, batch=1, k=1024)
GROUP = Group("g", TN, (), RANGE.searched, tuple(Problem(TN, size) for size in RANGE.searched), True, ranges=(RANGE,))
CPU_CONFIG = """
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: S, TransposeA: true, TransposeB: false, Batched: true, UseBias: 1}
    - ForkParameters: [MatrixInstruction: [[16, 16, 4, 1, 1, 1, 1, 1, 1]], DepthU: [16], GlobalSplitU: [1, 2]]
      BenchmarkFinalParameters: [ProblemSizes: [Tokens: [24, [2, 100], 1, 512]]]
"""


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("range")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tuner.campaign.options.usual_quota", lambda *given: 2)
        patch.setattr("tuner.campaign.coverage.token_counts._COUNTS_IN_A_DOUBLING", 4)
        results, group_library, _ = run(folder, GROUP)
        _, again, measurer = run(folder, GROUP)
    return results, group_library, again, measurer.measured


def on_recorder(results):
    device = Recorder(address_first=True)
    return tuner.Library(Runtime(read_package(find_manifest(results.out)), device, None)), device


def test_counts_are_eight_to_a_doubling_and_end_with_the_range():
    assert counts_of(SizeRange(64, 1, 70, 1, 64), HOPPER) == [1, 8, 16, 24, 32, 40, 48, 56, 64, 70]
    assert counts_of(SizeRange(64, 1000, 1400, 1, 64), HOPPER) == [1024, 1152, 1280, 1400]


def test_the_table_covers_the_range_and_beats_the_searched_sizes_kernels(scripted):
    results, group_library, _, _ = scripted
    (table,) = Catalog([group_library], HOPPER).tables
    assert results.succeeded
    assert (table.intervals[0].low, table.intervals[-1].high) == (250, 500)
    assert len(table.intervals) > 2

    def total_us(library, way):
        catalog = Catalog([library], HOPPER)
        problems = [Problem(TN, RANGE.at(n)) for n in range(260, 501, 40)]
        return sum(estimate_us(way(catalog, problem, 16).candidate, problem, HOPPER) for problem in problems)

    searched_only = replace(group_library, ranges=(), probes=())
    assert total_us(group_library, Catalog.measured) < 0.95 * total_us(searched_only, Catalog.estimated)


def test_one_token_gets_the_kernel_for_few_columns_and_more_tokens_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.campaign.options.usual_quota", lambda *given: 2)
    few = SizeRange(m=4096, low=1, high=16, batch=1, k=4096)
    problems = tuple(Problem(TN, size) for size in few.searched)
    results, _, _ = run(tmp_path, Group("g", TN, (), few.searched, problems, True, ranges=(few,)))
    library, device = on_recorder(results)
    w = halves(4096, 4096).T
    uses_matrix_unit = ["_MI64x" in library.explain(halves(n, 4096), w).solution for n in (1, 16)]
    library.matmul(halves(1, 4096), w)
    assert uses_matrix_unit == [False, True] and len(device.launched) == 1


def test_a_resumed_range_measures_nothing(scripted):
    _, group_library, again, measured = scripted
    assert (again, measured) == (group_library, 0)


def test_a_new_count_is_launched_as_the_general_path_would_launch_it(scripted, monkeypatch):
    w = halves(4096, 1024).T
    calls = [(halves(n, 1024), halves(n, 4096)) for n in (250, 256, 257, 333, 500)]

    def launches(library, device, x, out):
        library.matmul(x, w, out=out)
        return device.launched[-1]

    library, device = on_recorder(scripted[0])
    wanted = []
    for x, out in calls:
        library._calls._token_axes.clear()
        wanted.append(launches(library, device, x, out))
    library._known.clear()
    monkeypatch.setattr("tuner.library.dispatch.Dispatcher.layout_matches", None)
    monkeypatch.setattr(device, "load", None)
    assert [launches(library, device, x, out) for x, out in calls] == wanted


def test_a_count_with_as_many_tiles_as_an_earlier_one_needs_no_planner(scripted, monkeypatch):
    w = halves(4096, 1024).T
    x, out = halves(500, 1024), halves(500, 4096)
    counts = range(251, 500, 2)  # odd, so that every descriptor is used

    def launches(library, device, n):
        device.launched.clear()
        library.matmul(x[:n], w, out=out[:n], alpha=n % 3)
        return list(device.launched)

    library, device = on_recorder(scripted[0])
    wanted = {}
    for n in counts:
        library._calls._token_axes.clear()
        wanted[n] = launches(library, device, n)
    single = [n for n in counts if len(wanted[n]) == 1]
    assert len(single) > 50

    library, device = on_recorder(scripted[0])
    library.intervals(x, w, out=out)
    monkeypatch.setattr("tuner.runtime.stored.make_plan", None)
    for _ in range(2):  # each call keeps its own arguments
        assert [n for n in single if launches(library, device, n) != wanted[n]] == []


@pytest.mark.parametrize(("columns", "k"), [(4096, 1028), (4099, 1024), (4099, 1027)])
def test_an_unaligned_size_that_was_not_tuned_gets_a_fast_kernel(scripted, columns, k):
    library, device = on_recorder(scripted[0])
    x, w = halves(300, k), halves(columns, k).T
    library.matmul(x, w)
    assert library.explain(x, w).match == "estimated"
    assert device.launched[-1][0].startswith("hopper")


def test_a_range_that_has_no_time_reaches_its_end_and_leaves_other_tops_to_the_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.campaign.coverage.stage.Coverage._after_ranges_s", 1e6)
    monkeypatch.setattr("tuner.campaign.coverage.stage.Coverage.reserved_s", 0)
    wide = SizeRange(m=4096, low=128, high=300, batch=1, k=1024)
    sizes = (*wide.searched, replace(wide, m=2048).at(256))  # whose winner's tile suits half the tokens
    group = replace(GROUP, sizes=sizes, problems=tuple(Problem(TN, size) for size in sizes), ranges=(wide,))
    results, group_library, _ = run(tmp_path, group, SearchOptions(kernels_per_problem=1, time_limit_s=600))
    (table,) = Catalog([group_library], HOPPER).tables
    picks = {pick.choice.size[1]: pick for pick in table.top_picks()}
    assert results.succeeded
    assert [n for n, pick in picks.items() if pick.choice.match == "range"] == [256, 300]
    assert (picks[128].choice.match, picks[128].choice.time_us) == ("estimated", None)
    own_us, above_us = (estimate_us(picks[n].candidate, Problem(TN, wide.at(128)), HOPPER) for n in (128, 256))
    assert own_us < above_us


def test_a_run_that_ends_with_its_search_leaves_a_table_of_the_searched_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.campaign.coverage.stage.Coverage.run", lambda *given: None)
    _, group_library, _ = run(tmp_path, GROUP, SearchOptions(kernels_per_problem=1))
    assert [(one.low, [top.n for top in one.tops]) for one in group_library.ranges] == [(250, [256])]


def test_a_kernel_that_is_wrong_at_a_top_fails_the_run_and_serves_nothing(tmp_path):
    measurer = ModelMeasurer(wrong_on=[Problem(TN, RANGE.at(500))])
    results, group_library, _ = run(tmp_path, GROUP, SearchOptions(kernels_per_problem=1), measurer)
    assert not results.succeeded
    assert group_library.ranges[0].tops[-1].n < 500


def test_every_count_of_a_range_gives_the_right_result(tmp_path):
    (tmp_path / "range.yaml").write_text(CPU_CONFIG)
    library = tuner.Library.load(tuner.run(tmp_path / "range.yaml", tmp_path / "out", target="cpu").out)
    w, bias = normal(24, 512), normal(24)
    intervals = library.intervals(normal(1, 512), w.T, bias=bias)
    assert [n for interval in intervals for n in range(interval.low, interval.high + 1)] == list(range(2, 101))
    assert library.intervals(normal(1, 512), w[:20].T) == ()
    for rows, match in (
        ((1,), "estimated"),
        ((2,), "range"),
        ((2, 8), "exact"),
        ((3, 11), "range"),
        ((101,), "estimated"),
    ):
        x = normal(*rows, 512)
        assert library.explain(x, w.T, bias=bias).match == match
        assert_close(library.matmul(x, w.T, bias=bias), x @ w.T + bias)
        assert_close(library.prepared(x, w.T, bias=bias)(x, w, bias), x @ w.T + bias)
    with pytest.raises(tuner.TunerError, match="out has the shape"):
        library.matmul(normal(50, 512), w.T, out=library.matmul(normal(49, 512), w.T, out=np.empty((49, 24), "f")))
