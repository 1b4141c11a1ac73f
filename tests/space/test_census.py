import random

import pytest

from tests.campaign.scripted import TARGET, config_of
from tests.space.grids import random_grid
from tuner.model.solution import Solution
from tuner.space.census import take_census
from tuner.space.grid import Grid, survey

TILES = [(rows, columns) for rows in (2, 8, 32, 64) for columns in (2, 8, 32, 64)]
FORKS = {"ThreadTile": TILES, "DepthU": [-1, 16, 32, 256], "WorkGroupMapping": range(12), "StaggerU": [0, 4]}


@pytest.mark.parametrize("seed", range(60))
def test_the_counts_are_those_of_resolving_each_permutation(seed):
    group, target = random_grid(seed, most=250)
    census, listed = take_census(group, target), survey(group, target)
    assert census.exact
    assert census.solutions == len(listed.candidates)
    assert census.kernels == len({candidate.spec for candidate in listed.candidates})
    assert (census.survey.rejected, census.survey.examples) == (listed.rejected, listed.examples)
    assert set(census.survey.candidates) <= set(listed.candidates)
    assert bool(census.survey.candidates) == bool(listed.candidates)


def test_a_vast_grid_is_estimated_and_says_so():
    (group,) = config_of(FORKS).groups
    counted, sampled = take_census(group, TARGET), take_census(group, TARGET, most_counted=4)
    assert (counted.solutions, counted.kernels, counted.survey.no_effect) == (15 * 3 * 11, 15 * 3, ["StaggerU"])
    assert not sampled.exact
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
