import random

import pytest

from tests.campaign.scripted import TARGET, config_of
from tuner.model.solution import Solution
from tuner.space.census import take_census
from tuner.space.grid import Grid

TILES = [(rows, columns) for rows in (2, 8, 32, 64) for columns in (2, 8, 32, 64)]
FORKS = {"ThreadTile": TILES, "DepthU": [-1, 16, 32, 256], "WorkGroupMapping": range(12), "StaggerU": [0, 4]}


def test_axes_that_act_alike_everywhere_give_the_exact_counts():
    (group,) = config_of(FORKS).groups
    counted, inferred = take_census(group, TARGET), take_census(group, TARGET, most_counted=100)
    assert counted.exact and not inferred.exact and counted.survey.rejected
    assert (inferred.solutions, inferred.kernels) == (counted.solutions, counted.kernels) == (15 * 3 * 11, 15 * 3)
    assert (inferred.survey.rejected, inferred.survey.no_effect) == (counted.survey.rejected, ["StaggerU"])


def test_coupled_axes_are_estimated_from_a_sample():
    (group,) = config_of({**FORKS, "WorkGroupMapping": [1, 2]}).groups
    counted, sampled = take_census(group, TARGET), take_census(group, TARGET, most_counted=4)
    assert sampled.solutions == pytest.approx(counted.solutions, rel=0.1)
    assert sampled.kernels == pytest.approx(counted.kernels, rel=0.1)
    assert sampled.survey.rejected.total() == pytest.approx(counted.survey.rejected.total(), rel=0.15)


def test_draws_and_neighbours_stay_in_the_grid():
    grid = Grid(config_of(FORKS).groups[0], TARGET)
    points, first = set(grid), next(iter(grid))
    near = set(grid.around(first, 50, random.Random(0)))
    assert len(near) > 10 and near | set(grid.draw(50, seed=1)) <= points
    assert all(point in grid for point in points)
    assert first.updated({"DepthU": 64}) not in grid and Solution({"DepthU": 16}) not in grid
