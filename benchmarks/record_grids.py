"""Times one whole grid of `hopper` solutions on many problems, for `benchmarks.replay`.

python -m benchmarks.record_grids FOLDER [--fitting]
"""

import argparse
import csv
import io
import json
import math
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.campaigns import config_of, plain_type
from benchmarks.rows import ROTATING_BYTES
from tuner.campaign.api import tune
from tuner.campaign.options import SearchOptions
from tuner.campaign.scheduler import Observer
from tuner.devices.discovery import choose_target
from tuner.files import write_atomically
from tuner.model.canonical import to_json, to_plain
from tuner.model.dtypes import DataType
from tuner.model.parameters import Value
from tuner.model.settings import Settings, Timing
from tuner.store.database import Store

PROBLEM_TYPE = plain_type(DataType.BF16)
# The search's constants may be chosen against the first problems. The others are only ever reported.
FITTING = ((2560, 2560, 1, 2048), (5120, 48, 1, 4096), (1536, 3072, 1, 768))
HELD_OUT = (
    *((3072, 3072, 1, 3072), (1792, 1792, 1, 1792), (8192, 512, 1, 2048), (2304, 4352, 1, 1024)),
    *((7168, 24, 1, 5120), (11008, 96, 1, 4096), (768, 768, 1, 8192), (384, 640, 24, 256)),
)
_TILES = (
    *((width, 1, 1) for width in (16, 32, 64, 128, 192)),
    *((width, 1, 2) for width in (32, 64, 96, 128, 160, 192, 256)),
    *((width, 2, 1) for width in (64, 128)),
    (128, 2, 2),
)
FORKS: dict[str, list[Value]] = {
    "MatrixInstruction": [(64, width, 16, 1, 1, slabs, 1, team, 1) for width, slabs, team in _TILES],
    "DepthU": [64, 128],
    "PingPong": [False, True],
    "ClusterShape": [(1, 1, 1), (2, 1, 1), (1, 2, 1), (1, 1, 2)],
    "WorkGroupMapping": [2, 8],
}
# An exhaustive search would give the estimate's favourites the first turns, when the card is coolest.
_ALL_AT_RANDOM = SearchOptions("random", kernels_per_problem=math.prod(map(len, FORKS.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fitting", action="store_true", help="the problems that a search may be fitted to")
    options = parser.parse_args()
    folder = options.folder
    choice = choose_target("sm_90")
    sizes = FITTING if options.fitting else HELD_OUT
    config = config_of(PROBLEM_TYPE, sizes, FORKS, Settings(timing=Timing(rotating_bytes=ROTATING_BYTES)))
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        tune(config, choice, Path(scratch), _ALL_AT_RANDOM, observer=Observer(note=print), outputs=False)
        seconds = time.perf_counter() - started
        with closing(Store(Path(scratch))) as store:
            campaign = store.read(finals=False)  # a search sees only screening times, and all must be taken alike
    (group,) = campaign.groups
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*FORKS, *("x".join(map(str, size)) for size in sizes)])
    for number, candidate in enumerate(group.candidates):
        times = (found.time_us if (found := result.measurements.get(number)) else None for result in group.problems)
        values = (to_json(candidate.solution[name]) for name in FORKS)
        writer.writerow([*values, *(f"{time_us:.5g}" if time_us else "" for time_us in times)])
    write_atomically(folder / "grid.csv", text.getvalue())
    facts = {"device": campaign.device, "toolchain": campaign.toolchain, "target": to_plain(campaign.target)}
    write_atomically(folder / "grid.json", json.dumps(facts, indent=1) + "\n")
    print(f"{len(group.candidates)} solutions on {len(sizes)} problems in {seconds:.1f} s, on {campaign.device}")


if __name__ == "__main__":
    main()
