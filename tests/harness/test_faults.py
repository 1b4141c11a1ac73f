"""What the full check catches. Each fault is planted in a kernel that passes without it."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.conformance import oracle
from tests.harness.support import TILE, T, kind_of, numpy_kernel
from tuner.harness.dump import arrays_of, dump_tensors
from tuner.model.activations import Activation
from tuner.model.problem import Operand, Problem, Size
from tuner.model.settings import Checks, Fills, Settings

SMALL = Size(40, 40, 1, 64)
ONES = Settings(Fills(1, 1, bias=0, alpha=1, beta=1))  # data that hides most faults


@pytest.fixture
def fault_of(checker):
    def run(problem, settings=ONES, **fault):
        fixture = checker("cpu").fixture_for(problem, settings)
        assert fixture.check(numpy_kernel(fixture)).fault == ""
        return fixture.check(numpy_kernel(fixture, **fault)).fault

    return run


def computing(change):
    """The right outputs of a changed problem."""
    return lambda problem, memory, scalars: oracle.outputs(change(problem), memory, scalars)


def retyped(**changes):
    return computing(lambda problem: replace(problem, type=replace(problem.type, **changes)))


@pytest.mark.parametrize("k", [64, 4096, 24576])
@pytest.mark.parametrize(
    "kind",
    [
        kind_of(T.F32),
        kind_of(Operand(T.F32, T.XF32, False), Operand(T.F32, T.XF32, True)),
        kind_of(T.BF16, dest=T.BF16),
        kind_of(T.E4M3FNUZ, T.E5M2FNUZ, T.F16),
        kind_of(T.E4M3, dest=T.E4M3),
        kind_of(T.I8, dest=T.I8, compute=T.I32),
    ],
    ids=lambda kind: f"{kind.a.multiplier}-{kind.dest}",
)
def test_one_dropped_k_element(fault_of, kind, k):
    shorter = computing(lambda problem: replace(problem, size=replace(problem.size, k=k - 1)))
    zeros = Settings(Fills(0, 0))
    assert fault_of(Problem(kind, Size(48, 48, 1, k)), zeros, compute=shorter).startswith("on random data")


def test_a_transposed_bias(fault_of):
    problem = Problem(kind_of(T.BF16, dest=T.BF16, bias=1), SMALL)
    assert "elements of d are wrong" in fault_of(problem, compute=retyped(bias=2))


@pytest.mark.parametrize("dest", [T.F16, T.F32])
@pytest.mark.parametrize("k", [64, 4096])
def test_an_f16_accumulator(fault_of, dest, k):
    def short(problem, memory, scalars):
        a, b, c = (
            np.frombuffer(memory[name], t).reshape(shape).astype(np.float32)
            for name, t, shape in (("a", "f2", (k, 40)), ("b", "f2", (40, k)), ("c", dest.numpy, (40, 40)))
        )
        total = np.zeros((40, 40), np.float16)
        for first in range(0, k, 16):  # rounded once an instruction, as a matrix unit would
            total = (total + b[:, first : first + 16] @ a[first : first + 16]).astype(np.float16)
        return {"d": (scalars.alpha * total.astype(float) + scalars.beta * c).T[None]}

    assert fault_of(Problem(kind_of(T.F16, dest=dest), Size(40, 40, 1, k)), compute=short).startswith("on random data")


def test_fnuz_read_as_ocp(fault_of):
    problem = Problem(kind_of(T.E4M3FNUZ, T.E5M2FNUZ), SMALL)
    assert "are wrong" in fault_of(problem, Settings(Fills(0, 0)), compute=retyped(a=Operand(T.E4M3, T.E4M3, False)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  Column block_sums[TILE_N];", "  Column block_sums[TILE_N];\n  return;"),
        ("work_count(args.gemm))", "work_count(args.gemm) - 1)"),
        ("v += by_row.bias[r];", ""),
    ],
    ids=["returns at once", "skips its last tile", "ignores the bias"],
)
def test_a_lazy_kernel_fails_even_with_a_zero_bias(check, old, new):
    problem = Problem(kind_of(T.E4M3FNUZ, T.E5M2FNUZ, bias=1), SMALL)
    assert check("cpu", problem, TILE, settings=ONES).fault == ""
    assert "are wrong" in check("cpu", problem, TILE, settings=ONES, edit=lambda text: text.replace(old, new)).fault


@pytest.mark.parametrize(("dest", "compute"), [(T.I8, T.I32), (T.I32, T.I32), (T.E4M3FNUZ, T.F32), (T.F16, T.F32)])
def test_one_unwritten_element_in_any_output_type(fault_of, dest, compute):
    problem = Problem(kind_of(T.I8 if dest.is_integer else T.F16, dest=dest, compute=compute), SMALL)
    fault = fault_of(problem, written=lambda name, row, column: (row != 7) | (column != 31))
    assert "1 of 1600 elements of d are wrong; row 7, column 31, batch 0: expected" in fault


@pytest.mark.parametrize(
    ("output", "features"),
    [
        ("e", {"e_type": T.F16, "activation_set": "all"}),
        ("amax_d", {"amax_type": T.F32}),
        *(("bias", {"gradient": True, "bias": 1, "bias_source": source}) for source in "abd"),
    ],
)
def test_every_output_is_checked(fault_of, output, features):
    def slightly_off(*arguments):
        right = oracle.outputs(*arguments)
        return right | {output: right[output] * 1.004}

    assert f"of {output} are wrong" in fault_of(Problem(kind_of(T.F16, **features), SMALL), compute=slightly_off)


@pytest.mark.parametrize("element", [-1, 5, 6 * 4 + 2, 40 + 6 * 3 + 5], ids=["before", "columns", "batches", "after"])
def test_a_stray_write_shows_outside_and_in_the_padding(checker, element):
    fixture = checker("cpu").fixture_for(Problem(kind_of(T.F32), Size(5, 4, 2, 8, ldd=6, stride_d=40)), ONES)

    def binder(addresses, scalars):
        right = numpy_kernel(fixture)(addresses, scalars)
        return lambda: (right(), fixture.executor.device.fill(addresses["d"] + 4 * element, 0, 4))

    assert fixture.check(binder).fault.endswith("4 bytes were written outside d")


@pytest.mark.parametrize("shown", [0, 1, 3, 9])
def test_the_first_mismatches_are_listed_in_order(fault_of, shown):
    settings = replace(ONES, checks=Checks(mismatches_shown=shown))
    fault = fault_of(Problem(kind_of(T.F32), SMALL), settings, written=lambda _, row, column: (row != 2) | (column > 4))
    summary, *listed = fault.split("; ")
    assert summary.endswith("5 of 1600 elements of d are wrong")
    assert [line.split(", batch")[0] for line in listed] == [f"row 2, column {n}" for n in range(min(shown, 5))]


@pytest.mark.parametrize(("error", "passes"), [(1e-7, True), (1e-2, False)])
def test_only_rounding_may_cross_an_activations_step(fault_of, error, passes):
    problem = Problem(kind_of(T.F32, activation_set="all"), SMALL, activation=Activation.CLIPPEDRELU)
    at_the_step = Settings(Fills(1, 1, alpha=1, beta=0, activation_arguments=(64, 100)))

    def nudged(problem, memory, scalars):
        return oracle.outputs(problem, memory, replace(scalars, alpha=scalars.alpha * (1 + error)))

    assert (fault_of(problem, at_the_step, compute=nudged) == "") is passes


def test_integer_exact_data_allows_no_error(fault_of):
    def one_ulp_up(*arguments):
        return {"d": np.nextafter(oracle.outputs(*arguments)["d"].astype(np.float32), np.float32(np.inf))}

    problem = Problem(kind_of(T.F32), SMALL)
    assert fault_of(problem, compute=one_ulp_up) == ""
    exact = Settings(Fills(*["integer_exact"] * 3))
    assert fault_of(problem, exact, compute=one_ulp_up).startswith("on the config's data")


def test_one_special_value_must_spread_exactly(fault_of):
    def cleaned(*arguments):
        return {"d": np.nan_to_num(oracle.outputs(*arguments)["d"], posinf=0, neginf=0)}

    for seed in range(3):
        settings = Settings(Fills(*["norm_dist_one_special"] * 2, seed=seed))
        assert "40 of 1600" in fault_of(Problem(kind_of(T.F32), SMALL), settings, compute=cleaned)


def test_figures_and_the_dump(checker, tmp_path):
    fixture = checker("cpu").fixture_for(Problem(kind_of(T.BF16, dest=T.F16), SMALL), Settings(Fills(1, 1, 0, alpha=1)))
    trial = fixture.config

    def figures(offset):
        def shifted(*arguments):
            d = oracle.outputs(*arguments)["d"]
            d[0, 3, 4] += offset
            return {"d": d}

        fixture.judge(trial, numpy_kernel(fixture, shifted)(trial.addresses, trial.scalars))
        return fixture.figures(trial)["d"]

    assert (figures(0).exact, figures(0).max_ulp, figures(0).rtol) == (True, 0, 1e-5)
    assert figures(np.nan).norm == np.inf
    found = figures(0.25)  # every element is 64, where f16 has steps of 1/16
    assert (found.exact, found.max_ulp, found.mean_ulp, found.atol, found.rtol) == (False, 4, 4 / 1600, 1e-5, 1e-2)
    assert found.norm == pytest.approx(0.25 / 64 / 40)
    saved = {path.stem: np.load(path) for path in dump_tensors(fixture, trial, tmp_path / "new")}
    assert saved.keys() == arrays_of(fixture, trial).keys() == {"a", "b", "c", "d", "d_expected"}
    assert (saved["a"].shape, saved["d"][0, 3, 4], saved["d_expected"][0, 3, 4]) == ((1, 40, 64), 64.25, 64)
