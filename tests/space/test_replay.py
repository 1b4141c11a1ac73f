"""The search and its estimate, on the grids that may be fitted to. The held-out ones are only ever reported."""

import statistics
from dataclasses import replace

import numpy as np

from benchmarks.fit_cost import fit, hopper_times, log_errors
from benchmarks.replay import FITTING, read_grids, read_recording, replay
from tests.campaign.scripted import config_of, run
from tuner.families.hopper.cost import estimate_us
from tuner.families.hopper.rates import RATES


def test_the_model_comes_close_to_the_best_of_recorded_grids_and_beats_chance():
    grids = [(pool, times) for _, pool, times in read_grids(FITTING)]

    def behind(strategy, seeds):
        return statistics.mean(replay(strategy, *grid, 16, seed) for grid in grids for seed in range(seeds))

    assert len(grids) >= 3 and min(len(pool) for pool, _ in grids) >= 250
    assert behind("model", 3) < min(0.03, behind("random", 20))


def test_the_fit_explains_times_that_other_constants_made():
    truth, made = RATES._replace(launch=2 * RATES.launch, ingest=0.7 * RATES.ingest), []
    for one in read_recording(FITTING):
        times = {it: estimate_us(it, one.problem, one.target, truth) for it in list(one.times)[::7]}
        made.append(replace(one, times=times))
    fitted, unused = fit(made, pull=0.01)
    assert np.abs(log_errors(RATES, made)).max() > 0.1 and np.abs(log_errors(fitted, made)).max() < 0.01
    assert "promotion" in unused and fitted.promotion == RATES.promotion  # only FP8 promotes


def test_a_run_gives_the_fit_only_its_timed_hopper_solutions(tmp_path):
    campaign = run(tmp_path, config_of({"DepthU": [16, 32, 64]}), faults={32: "wrong"}).campaign
    (group,) = campaign.groups
    timed, wrong = list(next(read_recording(FITTING)).times)[:2]
    mixed = replace(campaign, groups=(replace(group, candidates=(timed, wrong, *group.candidates[2:])),))
    (found,) = hopper_times(mixed)
    assert found.times == {timed: group.problems[0].measurements[0].time_us}
    assert not list(hopper_times(campaign))
