"""Campaigns on real kernels, held against a timing loop of their own."""

import time
from contextlib import closing, nullcontext

import pytest

from benchmarks.campaigns import config_of, plain_type
from tests.campaign.scripted import InlineWorker
from tests.harness.support import ScriptedClock
from tuner.campaign.api import tune
from tuner.campaign.options import SearchOptions
from tuner.codegen.builder import Builder
from tuner.devices.discovery import choose_target, open_device
from tuner.families.planner import make_plan
from tuner.harness.fixture import Fixture
from tuner.model.dtypes import DataType
from tuner.model.measurement import Status
from tuner.model.settings import Settings, Timing
from tuner.runtime.executor import Executor
from tuner.workers.backend import Backend, support_specs
from tuner.workers.measurer import Measurer
from tuner.workers.pool import FixedPool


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


class PricedDevice(ScriptedClock):
    """Runs real kernels, and reports a chosen time for each launch."""

    def __init__(self, device, price):
        self.device, self.price, self.symbols, self.clock = device, price, {}, 0.0

    def __getattr__(self, name):
        return getattr(self.device, name)

    def load(self, binary):
        self.symbols[id(kernel := self.device.load(binary))] = binary.symbol
        return kernel

    def prepare(self, kernel, geometry, arguments):
        launch, price = self.device.prepare(kernel, geometry, arguments), self.price(self.symbols[id(kernel)])

        def priced(stream=None):
            launch()
            self.clock += price

        return priced


def test_every_step_of_a_plan_is_in_its_time(tmp_path):
    forks = {"DepthU": [32, 64], "GlobalSplitU": [1, 2], "WorkGroupMapping": [1, 2]}
    config, choice = config_of(plain_type(DataType.F32), [(40, 24, 1, 128)], forks), choose_target("cpu")

    def price(symbol):
        return 1000 + symbol.endswith("x32") * 50 if "gemm" in symbol else 20 * symbol.startswith("reduce")

    def open_backend(builder):
        support = builder.require(support_specs(choice.target))
        device = PricedDevice(open_device(choice.target, 0, support), price)
        worker = InlineWorker("priced", lambda: Measurer(lambda: device, support, config.settings))
        return nullcontext(Backend(builder, FixedPool([worker]), "priced"))

    (group,) = tune(config, choice, tmp_path, open_backend=open_backend, outputs=False).campaign.groups
    (result,) = group.problems
    expected = [1000 + 50 * (c.spec.depth == 32) + 20 * (c.launch.splits > 1) for c in group.candidates]
    assert [result.measurements[number].time_us for number in range(8)] == pytest.approx(expected)
    assert result.best.time_us == pytest.approx(1000) and result.standing.ties == 1


@pytest.mark.hopper
@pytest.mark.whole_gpu
def test_split_k_is_timed_with_its_reduction(tmp_path):
    """Neither side's calls overlap: the harness has a kernel between them, and the loop has ordinary launches."""
    forks = {"MatrixInstruction": [(64, 128, 16, 1, 1, 1, 1, 2, 1)], "GlobalSplitU": [1, 6], "DependentLaunch": [False]}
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
    results = tune(config, choose_target("auto"), tmp_path, SearchOptions(max_kernels=12, baseline=True))
    (group,) = results.campaign.groups
    assert results.succeeded and group.candidates[group.fallback].spec.tag == "tiled"
    for result in group.problems:
        assert {found.status for found in result.measurements.values()} == {Status.OK}
        assert result.standing.baseline.time_us and result.best.control_us
