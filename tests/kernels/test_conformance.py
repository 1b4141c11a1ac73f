"""Drawn problem types, solutions and ragged sizes against plain NumPy. benchmarks/conformance draws many more."""

from functools import cache
from random import Random

import pytest

from benchmarks.conformance.draws import NARROW_FORMS, draw, narrow_draw
from benchmarks.conformance.judge import Judge
from tuner.devices.discovery import choose_target

EMULATED = ("gfx942", "gfx950", "gfx1201", "gfx90a", "gfx1100")


@cache
def judge_for(name):
    return Judge(choose_target(name, need_device=False).target, emulated=name.startswith("gfx"))


def assert_passes(judge, drawn):
    assert [(fault, case) for fault, case in zip(judge.faults(drawn), drawn.cases, strict=True) if fault] == []


@pytest.mark.parametrize("seed", range(30))
def test_cpu(seed):
    judge = judge_for("cpu")
    assert_passes(judge, draw(seed, judge.target, "cpu", cases=3, largest=70))


@pytest.mark.parametrize("seed", range(30))
def test_emulated_tiled(seed):
    judge = judge_for(EMULATED[(seed + seed // 15) % len(EMULATED)])
    assert_passes(judge, draw(seed, judge.target, "tiled", cases=2, largest=70))


@pytest.mark.parametrize("index", Random(0).sample(range(len(NARROW_FORMS)), 8))
def test_narrow_pairs_on_emulated_gfx950(index):
    judge = judge_for("gfx950")
    assert_passes(judge, narrow_draw(index, judge.target, cases=1, largest=70))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [0, 2, 7, 10, 12])
def test_the_gpus_own_reference_and_kernel(seed):
    judge = judge_for("auto")
    assert_passes(judge, draw(seed, judge.target, "tiled", cases=4, largest=200))
