"""Drawn problem types, solutions and ragged sizes against plain NumPy. benchmarks/conformance draws many more."""

from functools import cache
from random import Random

import pytest

from benchmarks.conformance.draws import NARROW_FORMS, draw, inference_draw, narrow_draw
from benchmarks.conformance.judge import Judge
from tests.harness.support import T, kind_of
from tuner.devices.discovery import choose_target
from tuner.model.problem import Operand

EMULATED = ("gfx942", "gfx950", "gfx1201", "gfx90a", "gfx1100", "gfx1250", "gfx908")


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
    judge = judge_for(EMULATED[seed % len(EMULATED)])
    assert_passes(judge, draw(seed, judge.target, "tiled", cases=2, largest=70))


@pytest.mark.parametrize("seed", range(6))
def test_emulated_gemv(seed):
    judge = judge_for(("gfx942", "gfx1201")[seed % 2])
    assert_passes(judge, draw(seed, judge.target, "gemv", cases=2, largest=20))


# 12 successive seeds have each routing with each gate, and every kind of weights.
@pytest.mark.parametrize("seed", range(14))
def test_inference_forms_on_cpu(seed):
    judge = judge_for("cpu")
    assert_passes(judge, inference_draw(seed, judge.target, "cpu", cases=3, largest=70))


@pytest.mark.parametrize("seed", range(21, 35))
def test_inference_forms_on_emulated_tiled(seed):
    judge = judge_for(("gfx942", "gfx950")[seed // 7 % 2])
    assert_passes(judge, inference_draw(seed, judge.target, "tiled", cases=2, largest=70))


SELDOM_DRAWN = {
    "narrowed with scales, one from a sparse amax": kind_of(
        Operand(T.F16, T.E4M3FNUZ, True, sparse=True, scale_from_amax=True),
        Operand(T.F32, T.E5M2FNUZ, False),
        T.E5M2FNUZ,
        scale_ab="scalar",
        stochastic_rounding=True,
        bias=1,
        gradient=True,
        bias_source="a",
    ),
    "f16 multiplied as bf16": kind_of(
        Operand(T.F16, T.BF16, False),
        Operand(T.F32, T.BF16, True, swizzled=True),
        T.BF16,
        scale_ab="vector",
        scale_cd=True,
        bias=3,
        gradient=True,
        activation_set="all",
        e_type=T.F16,
        amax_type=T.F32,
        grouped=True,
    ),
    "shuffled scales both ways": kind_of(
        Operand(T.E3M2, T.E3M2, False, scale_block=16, scale_type=T.UE5M3, shuffled_scales=True),
        Operand(T.E2M1, T.E2M1, True, scale_block=32, scale_type=T.E4M3, shuffled_scales=True, swizzled=True),
        bias=1,
        gradient=True,
        bias_source="b",
    ),
}


@pytest.mark.parametrize(("name", "family"), [("cpu", "cpu"), ("gfx942", "tiled")])
@pytest.mark.parametrize("kind", SELDOM_DRAWN.values(), ids=SELDOM_DRAWN)
def test_types_that_are_seldom_drawn(name, family, kind):
    judge = judge_for(name)
    assert_passes(judge, draw(0, judge.target, family, cases=4, largest=70, given=kind))


MX_32_8 = Operand(T.E2M1, T.E2M1, True, scale_block=32, swizzled_scales=True)
HIPBLASLT_FORMS = {
    "32_8 scales, an FP4 D and a bf16 C": kind_of(MX_32_8, MX_32_8, T.E2M1, c_type=T.BF16, scale_cd=True),
    "an f32 C and a bias for each batch": kind_of(T.BF16, dest=T.BF16, c_type=T.F32, bias=1, bias_per_batch=True),
}


@pytest.mark.parametrize(("name", "family"), [("cpu", "cpu"), ("gfx950", "tiled")])
@pytest.mark.parametrize("kind", HIPBLASLT_FORMS.values(), ids=HIPBLASLT_FORMS)
def test_layouts_and_types_of_hipblaslts_own(name, family, kind):
    judge = judge_for(name)
    assert_passes(judge, draw(0, judge.target, family, cases=6, largest=70, given=kind))


@pytest.mark.parametrize("index", Random(0).sample(range(len(NARROW_FORMS)), 8))
def test_narrow_pairs_on_emulated_gfx950(index):
    judge = judge_for("gfx950")
    assert_passes(judge, narrow_draw(index, judge.target, cases=1, largest=70))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [0, 2, 10])
def test_the_gpus_own_reference_and_kernel(seed):
    judge = judge_for("auto")
    assert_passes(judge, draw(seed, judge.target, "tiled", cases=4, largest=200))
