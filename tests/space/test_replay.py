import statistics

from benchmarks.replay import RECORDING, read_grids, replay


def test_the_model_comes_close_to_the_best_of_recorded_grids_and_beats_chance():
    grids = [(pool, times) for _, pool, times in read_grids(RECORDING)]

    def behind(strategy, seeds):
        return statistics.mean(replay(strategy, *grid, 16, seed) for grid in grids for seed in range(seeds))

    assert len(grids) >= 8 and min(len(pool) for pool, _ in grids) >= 300
    assert behind("model", 1) < min(0.03, behind("random", 20))
