import pytest

from tests.hopper.kinds import KINDS


@pytest.mark.hopper
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_kernel_passes_the_full_check(check, name):
    problem, solution = KINDS[name]
    assert check("gpu", problem, solution.values).fault == ""
