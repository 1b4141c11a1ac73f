"""Campaigns on real kernels, held against a timing loop of their own."""

import time
from contextlib import closing

import pytest

from benchmarks.campaigns import config_of, plain_type
from tuner.campaign.api import tune
from tuner.campaign.rigs import support_specs
from tuner.campaign.search import Search
from tuner.codegen.builder import Builder
from tuner.devices.discovery import choose_target, open_device
from tuner.harness.fixture import Fixture
from tuner.model.dtypes import DataType
from tuner.model.measurement import Status
from tuner.model.settings import Settings, Timing
from tuner.runtime.executor import Executor
from tuner.runtime.planner import make_plan


def loop_times(config, target, candidates):
    """Microseconds for each whole plan by the host's clock, with none of the harness's timing."""
    (problem,), times = config.groups[0].problems, []
    with closing(Builder(target)) as builder:
        support = builder.require(support_specs(target))
        executor = Executor(open_device(target, 0, support))
        executor.load(support)
        with closing(Fixture(executor, problem, config.settings)) as fixture:
            for candidate in candidates:
                executor.load(builder.require((plan := make_plan(candidate, problem, target)).kernels))
                call, rounds = executor.bind(plan, fixture.config.addresses, fixture.config.scalars), []
                for _ in range(4):
                    executor.device.synchronize()
                    started = time.perf_counter()
                    for _ in range(30):
                        call()
                    executor.device.synchronize()
                    rounds.append((time.perf_counter() - started) / 30 * 1e6)
                times.append(min(rounds))
    return times


@pytest.mark.hopper
def test_split_k_is_timed_with_its_reduction(tmp_path):
    forks = {"MatrixInstruction": [(64, 128, 16, 1, 1, 1, 1, 2, 1)], "GlobalSplitU": [1, 6]}
    config, choice = config_of(plain_type(DataType.BF16), [(1152, 1024, 1, 24576)], forks), choose_target("auto")
    (group,) = tune(config, choice, tmp_path, outputs=False).campaign.groups
    (result,) = group.problems
    looped = loop_times(config, choice.target, group.candidates)
    assert [result.measurements[n].time_us for n in (0, 1)] == pytest.approx(looped, rel=0.15)
    assert looped[result.standing.winner] < 1.05 * min(looped)


@pytest.mark.gpu
def test_a_guided_campaign_ends_with_winners_a_baseline_and_a_fallback(tmp_path):
    sizes, settings = [(1024, 1024, 1, 1024), (256, 24, 1, 512)], Settings(timing=Timing(rotating_bytes=128 << 20))
    config = config_of(plain_type(DataType.F16), sizes, settings=settings)
    results = tune(config, choose_target("auto"), tmp_path, Search(max_kernels=12, baseline=True))
    (group,) = results.campaign.groups
    assert results.succeeded and group.candidates[group.fallback].spec.tag == "tiled"
    for result in group.problems:
        assert {found.status for found in result.measurements.values()} == {Status.OK}
        assert result.standing.baseline.time_us and result.best.control_us
