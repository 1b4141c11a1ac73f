"""Writes what this release stores, for every later one to open: `python -m tests.stored.make [run] [plans] [api]`.

Once a release is out, its folder is never written again. A new format gets a new folder.
"""

import gzip
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import tuner
from tests.families.gemv.kinds import KINDS as GEMV_KINDS
from tests.families.hopper.kinds import KINDS as HOPPER_KINDS
from tests.families.tiled.kinds import CASES as TILED_KINDS
from tests.stored.interface import interface
from tuner.devices.discovery import device_specs
from tuner.export.package import with_fingerprints
from tuner.families.planner import planned_kernels
from tuner.families.registry import resolve
from tuner.logic.manifest import ABI_VERSION, GroupLibrary, Kernel, LaunchFingerprint, Manifest, Tuned
from tuner.model.canonical import digest, to_json
from tuner.model.launch import Binary
from tuner.model.problem import Size
from tuner.model.settings import Limits
from tuner.model.solution import Solution
from tuner.model.targets import TARGETS
from tuner.runtime.stored import StoredPlans

FOLDER = Path(__file__).parent / f"format{ABI_VERSION}"
OTHER_SIZES = (Size(8, 8, 1, 64), Size(1000, 333, 3, 1001), Size(8192, 4096, 1, 8192))
CONFIG = """
GlobalParameters: {CSVExportWinner: true}
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: S, TransposeA: true, TransposeB: false, Batched: true, UseBias: 1,
       BiasDataTypeList: [s], Activation: true, ActivationType: hipblaslt_all}
    - ForkParameters: [MatrixInstruction: [[16, 16, 4, 1, 1, 1, 1, 2, 2]], DepthU: [32], GlobalSplitU: [1, 2]]
      BenchmarkFinalParameters:
        - ProblemSizes: [Exact: [48, 40, 1, 64], Exact: [16, 8, 2, 512], Tokens: [24, [1, 20], 1, 32]]
        - BiasTypeArgs: [s]
        - ActivationArgs: [[Enum: relu]]
"""


def write_run():
    """A real campaign on the processor."""
    with tempfile.TemporaryDirectory() as scratch:
        (config := Path(scratch, "stored.yaml")).write_text(CONFIG)
        out = tuner.run(config, Path(scratch, "run"), target="cpu").out
        shutil.rmtree(FOLDER / "run", ignore_errors=True)
        shutil.copytree(out, FOLDER / "run", ignore=shutil.ignore_patterns("1_*", ".*", "*.lock"))


def _described(specs):
    return {digest(spec): Kernel.of(Binary("", spec.symbol, spec.arguments, b"")) for spec in specs}


def _group_library(candidate, problem, target):
    others = [] if problem.members else [replace(problem, size=size) for size in OTHER_SIZES]
    kernels = _described(planned_kernels(((candidate, one) for one in (problem, *others)), target, Limits()))
    tuned = Tuned(problem, {0: 1.0}, 0, 1.0)
    group_library = with_fingerprints(GroupLibrary(problem.type, target, Limits(), (candidate,), kernels, (tuned,)))
    more = (
        LaunchFingerprint(0, one, taken)
        for one in others
        if (taken := StoredPlans(group_library).fingerprint(candidate, one))
    )
    return replace(group_library, fingerprints=(*group_library.fingerprints, *more))


def write_plans():
    """Manifests with every kind of GPU kernel. They have no binaries, and their times are placeholders."""
    hopper = TARGETS["sm_90"]
    group_libraries = [
        _group_library(resolve(values, p.type, hopper), p, hopper) for p, values in HOPPER_KINDS.values()
    ]
    for problem, values in GEMV_KINDS.values():
        group_libraries.append(_group_library(resolve(Solution(values), problem.type, hopper), problem, hopper))
    for case in TILED_KINDS.values():
        targets = (TARGETS[case.emulated_on], hopper)
        group_libraries += [_group_library(case.candidate(target), case.problem, target) for target in targets]
    shutil.rmtree(FOLDER / "plans", ignore_errors=True)
    (FOLDER / "plans").mkdir(parents=True)
    for target in {group_library.tuned_on for group_library in group_libraries}:
        own = tuple(group_library for group_library in group_libraries if group_library.tuned_on == target)
        manifest = Manifest(ABI_VERSION, target.name, "none", (), _described(device_specs(target)), own)
        (FOLDER / "plans" / f"{target.name}.json.gz").write_bytes(gzip.compress(to_json(manifest).encode(), mtime=0))


def write_api():
    FOLDER.mkdir(exist_ok=True)
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in sorted(interface().items()))
    (FOLDER / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("run", "plans", "api"):
        {"run": write_run, "plans": write_plans, "api": write_api}[part]()
