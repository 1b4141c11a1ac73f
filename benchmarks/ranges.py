"""Token ranges: the time to tune and load them, the host's cost of a new length, and speed against PyTorch.

python -m benchmarks.ranges [--shapes 8] [--tokens 8192] [--time-limit SECONDS] [--counts 12] [--tuned]
"""

import argparse
import json
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

import tuner
from benchmarks.library import LINEAR_TYPE, Timer, alternately

# Outputs and inputs: the linear layers of Llama-3-8B, fused and not, then one of Llama-2-7B.
SHAPES = (
    (4096, 4096),
    (4096, 14336),
    (6144, 4096),
    (28672, 4096),
    (14336, 4096),
    (1024, 4096),
    (128256, 4096),
    (11008, 4096),
)
UNALIGNED = ((4096, 16, 4100), (4096, 512, 4100), (4096, 2048, 4100), (4099, 512, 4096))  # outputs, tokens, inputs
_SHRINK_ON_A_HOST = 32
_NEW_LENGTHS = 200
_ROUNDS = 5
# Roughly an H100's. They only size the graphs.
_PEAK_FLOPS_PER_US = 7e8
_PEAK_BYTES_PER_US = 3e6


def tune(shapes: Sequence[tuple[int, int]], tokens: int, folder: Path, timer: Timer, time_limit: float | None) -> None:
    sizes = [{"ProblemSizes": [{"Tokens": [m, [1, tokens], 1, k]} for m, k in shapes]}]
    settings = {"DataInitTypeAB": "norm_dist", "DataInitTypeAlpha": 1, "RotatingBufferSize": timer.rotating_mb}
    group = {"ForkParameters": "auto", "BenchmarkFinalParameters": sizes}
    config = {"GlobalParameters": settings, "BenchmarkProblems": [[LINEAR_TYPE | {"UseBeta": False}, group]]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ranges.json").write_text(json.dumps(config))
    started = time.monotonic()
    reached: dict[int, float] = {}

    def advance(done: int, total: int) -> None:
        reached.setdefault(10 * done // total, time.monotonic() - started)

    results = tuner.run(folder / "ranges.json", folder, time_limit=time_limit, note=print, advance=advance)
    tops = sum(probe.serves_from > 0 for probe in results.campaign.groups[0].probes)
    print(f"{results.campaign.device}: tuned {len(shapes)} shapes in {time.monotonic() - started:.1f} s, {tops} tops")
    print("  progress:", *(f"{tenth}0% at {seconds:.0f} s" for tenth, seconds in reached.items()))


def new_length_us(library: tuner.Library, shape: tuple[int, int], tokens: int, timer: Timer) -> list[float]:
    """The host's time for the first call at each of many lengths, less that for the second."""
    x, w, _ = timer.tensors((shape[0], tokens, shape[1]))[0]
    library.intervals(x, w)
    added = []
    for n in random.Random(1).sample(range(1, tokens + 1), min(_NEW_LENGTHS, tokens)):
        call = partial(library.matmul, x[:n], w)
        torch.matmul(x[:n], w)  # so that the allocator has the result's memory
        first_us = timer.host_us([call])
        added.append(first_us - timer.host_us([call]))
    return added


def speed_up(library: tuner.Library, shape: tuple[int, int, int], timer: Timer) -> tuple[float, float]:
    """PyTorch's time over ours, and ours."""
    m, n, k = shape
    copies = timer.tensors(shape)
    about_us = max(5.0, 2 * m * n * k / _PEAK_FLOPS_PER_US, 2 * m * k / _PEAK_BYTES_PER_US)

    def sampler(matmul: Callable[..., Any]) -> Callable[[], float]:
        return timer.sampler([partial(matmul, x, w, out=out) for x, w, out in copies], about_us)

    ours_us, theirs_us = alternately([sampler(library.matmul), sampler(torch.matmul)], _ROUNDS)
    return theirs_us / ours_us, ours_us


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="how many of the weight shapes")
    parser.add_argument("--tokens", type=int, default=8192, help="the end of the range")
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--counts", type=int, default=12, help="token counts to time for each shape, on a log scale")
    parser.add_argument("--out", type=Path, default=Path("results/runs/ranges"))
    parser.add_argument("--tuned", action="store_true", help="--out already has these shapes, so tune nothing")
    options = parser.parse_args()
    timer = Timer(torch.cuda.is_available())
    shrink = 1 if timer.on_gpu else _SHRINK_ON_A_HOST
    shapes = [(m // shrink, k // shrink) for m, k in SHAPES[: options.shapes]]
    if not options.tuned:
        tune(shapes, options.tokens, options.out, timer, options.time_limit)

    timer.tensors((8, 8, 8))  # PyTorch opens the GPU, which is no part of loading
    started = time.perf_counter()
    library = tuner.Library.load(options.out)
    print(f"loaded in {time.perf_counter() - started:.2f} s")
    added = new_length_us(library, shapes[0], options.tokens, timer)
    print(f"a new length adds {statistics.median(added):.0f} us (median), {statistics.mean(added):.0f} (mean)")

    draws = random.Random(0)
    ratios = []
    for m, k in shapes:
        counts = sorted(round(math.pow(options.tokens, draws.random())) for _ in range(options.counts))
        own = [speed_up(library, (m, n, k), timer)[0] for n in counts]
        print(f"{m} x {k}:", *(f"{n}: {ratio:.3f}" for n, ratio in zip(counts, own, strict=True)), flush=True)
        ratios += own
    print(f"against PyTorch: geometric mean {statistics.geometric_mean(ratios):.3f}, least {min(ratios):.3f}")
    for shape in UNALIGNED if timer.on_gpu else ():
        ratio, ours_us = speed_up(library, shape, timer)
        print(f"not tuned, {shape}: {ours_us:.1f} us, {ratio:.2f} times PyTorch's speed")


if __name__ == "__main__":
    main()
