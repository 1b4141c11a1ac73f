"""`tuner plan` on a million kernels, and how soon a guided run on a billion permutations has a measurement.

python -m benchmarks.large_grids
"""

import json
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

_TILES = [[16, 16, 16, 1, 1, rows, columns, 2, 2] for rows in range(1, 6) for columns in range(1, 6)]
MILLION: dict[str, object] = {
    "MatrixInstruction": _TILES,
    "DepthU": [16, 32, 48, 64, 128],
    **{f"LdsPad{side}": [0, 8, 16, 24, 32] for side in "AB"},
    **{f"GlobalReadVectorWidth{side}": [1, 2, 4, 8] for side in "AB"},
    "PrefetchGlobalRead": [1, 2],
    "SourceSwap": [False, True],
    "MaxOccupancy": [1, 2, 3, 4, 40],
}
BILLION = MILLION | {
    "MatrixInstruction": [[16, 16, 16, 1, 1, rows, columns, 2, 2] for rows in range(1, 11) for columns in range(1, 11)],
    "DepthU": list(range(16, 1616, 16)),
    "WorkGroupMapping": list(range(1, 1001)),
    "GlobalSplitU": list(range(1, 11)),
    "AssertFree0ElementMultiple": [1, 2, 4, 8, 16],
    "AssertFree1ElementMultiple": [1, 2, 4, 8, 16],
}


def _config(path: Path, forks: dict[str, object]) -> str:
    kind = {"OperationType": "GEMM", "DataType": "h", "HighPrecisionAccumulate": True, "TransposeA": True}
    group = {
        "ForkParameters": [{name: values} for name, values in forks.items()],
        "BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": [256, 256, 1, 512]}]}],
    }
    path.write_text(json.dumps({"BenchmarkProblems": [[kind | {"Batched": True}, group]]}))
    return str(path)


def _has_measurement(folder: Path) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{folder}/results.sqlite?mode=ro", uri=True)) as db:
        return bool(db.execute("SELECT 1 FROM measurements WHERE status = 'ok'").fetchone())
    return False


def main() -> None:
    tuner = [sys.executable, "-m", "tuner"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch), time.perf_counter()
        plan = [*tuner, "plan", _config(folder / "million.yaml", MILLION), "--target", "gfx942", "--json"]
        (group,) = json.loads(subprocess.check_output(plan))["groups"]
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"plan: {group['permutations']:,} permutations, {group['kernels']:,} kernels (exact: {group['exact']}) in "
            f"{time.perf_counter() - started:.1f} s, {used.ru_utime:.1f} s of CPU, {used.ru_maxrss >> 10} MiB"
        )
        started = time.perf_counter()
        run = [*tuner, "run", _config(folder / "billion.yaml", BILLION), str(folder), "--max-kernels", "4"]
        with subprocess.Popen(run, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not _has_measurement(folder):
                time.sleep(0.05)
            seconds = time.perf_counter() - started
        print(f"guided run: its first measurement was stored after {seconds:.1f} s (exit status {process.returncode})")


if __name__ == "__main__":
    main()
