"""`make bench` on an AMD GPU, against the stand-ins for ROCm's libraries."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.rows import in_native_fp8, read_rows
from benchmarks.suite import main
from tests.devices.hip.stand_in import build_hipblaslt, build_runtime, write_twins
from tuner.devices.discovery import device_specs, installed
from tuner.families.planner import make_plan
from tuner.families.tiled.family import TILED
from tuner.model.dtypes import DataType
from tuner.model.solution import Solution
from tuner.model.targets import TARGETS
from tuner.workers.backend import support_specs

ROOT = Path(__file__).parents[3]
GFX942 = TARGETS["gfx942"]
# K is short because the stand-in sums in f64, and a winner may have only twice its error.
SUITE = "name,trans,a,b,d,m,n,batch,k,beta,epilogue,form\nsmall,TN,S,S,S,20,12,1,4,0,none,tiled\n"
SOLUTION = {"MatrixInstruction": (16, 16, 4, 1, 1, 1, 1, 1, 1), "DepthU": 16}
# The stand-in runs only kernels that were built for the emulator beforehand, so the family proposes one.
PROGRAM = f"""
import sys
from dataclasses import replace
from benchmarks import rows, suite
from tuner.model.solution import Solution
rows.FAMILY_FORMS["tiled"] = replace(rows.FAMILY_FORMS["tiled"], propose=lambda problem, target: [Solution({SOLUTION})])
rows.ROTATING_BYTES = 0
sys.exit(suite.main(sys.argv[1:]))
"""


@pytest.mark.amd_compiler
@pytest.mark.skipif(not (installed("hip") and shutil.which("c++")), reason="needs hip-python and c++")
def test_a_suite_is_tuned_and_held_against_hipblaslt(tmp_path):
    suite = tmp_path / "suite.csv"
    suite.write_text(SUITE)
    (row,) = read_rows(suite)
    plan = make_plan(TILED.resolve(Solution(SOLUTION), row.problem.type, GFX942), row.problem, GFX942)
    write_twins(tmp_path / "twins", [*plan.kernels, *support_specs(GFX942), *device_specs(GFX942)], GFX942)
    build_runtime(tmp_path / "lib")
    build_hipblaslt(tmp_path / "lib")
    environment = os.environ | {
        "ROCM_PATH": str(tmp_path),
        "LD_LIBRARY_PATH": str(tmp_path / "lib"),
        "CUDA_VISIBLE_DEVICES": "",
        "STAND_IN_KERNELS": str(tmp_path / "twins"),
    }
    command = [sys.executable, "-c", PROGRAM, suite]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "hipBLASLt" in done.stderr
    (line,) = csv.DictReader(done.stdout.splitlines())
    assert float(line["ratio"]) == pytest.approx(1)  # on the stand-in's clock, every launch takes as long
    assert float(line["error"]) < 1e-6 and float(line["peer_error"]) < 1e-6


@pytest.mark.parametrize(("target", "expected"), [("gfx942", DataType.E4M3FNUZ), ("gfx950", DataType.E4M3)])
def test_fp8_rows_take_the_encoding_that_the_gpu_multiplies(target, expected):
    row = next(row for row in read_rows(ROOT / "benchmarks/suite.csv") if row.name == "fp8-4096")
    problem_type = in_native_fp8(row, TARGETS[target]).problem.type
    assert {problem_type.a.storage, problem_type.a.multiplier, problem_type.b.storage} == {expected}


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_every_row_of_the_suite_has_a_proposal(target):
    rows = [in_native_fp8(row, TARGETS[target]) for row in read_rows(ROOT / "benchmarks/suite.csv")]
    assert [row.name for row in rows if not next(iter(TILED.propose(row.problem, TARGETS[target])), None)] == []


@pytest.mark.parametrize("name", ["gemv-2048x2048-1", "hopper-2048x2048-1"])
def test_a_row_of_a_family_that_proposes_nothing_is_refused(name, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.suite.choose_target", lambda asked: SimpleNamespace(target=GFX942))
    assert main([str(ROOT / "benchmarks/few_columns.csv"), "--only", name]) == 2
    assert f"{name}: the {name.split('-')[0]} family has no solution" in capsys.readouterr().err
