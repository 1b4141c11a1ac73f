"""What `Library.matmul` costs: host time over a bare launch, kernel time, and its choice between tuned sizes.

python -m benchmarks.library [--seconds 60 150] [--rivals 10]
"""

import argparse
import io
import json
import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

import torch

import tuner
from tuner.harness.measure import SUSTAINED_US
from tuner.library.catalog import Pick
from tuner.library.dispatch import ANY_ALIGNMENT, Dispatcher
from tuner.library.sources import device_for, load_package
from tuner.model.canonical import to_plain
from tuner.model.problem import Problem, Scalars, Size
from tuner.pytorch.timers import SEPARATOR_ELEMENTS
from tuner.runtime.executor import BoundPlan, Executor

Shape = tuple[int, int, int]  # a linear layer's outputs, tokens and inputs
ROTATING_MB = 256
LINEAR_TYPE = {
    "DataType": "B",
    "HighPrecisionAccumulate": True,
    "TransposeA": True,
    "TransposeB": False,
    "Batched": True,
}
_SUSTAINED_ROUNDS = 13
_CLOSE = 0.03
_NO_LIMIT = 10_000  # a count of kernels rules companions out, so all of the time goes to the sizes themselves
_ROUNDS = 9
_SHORT_ROUNDS = 5
_HOST_CALLS = 200
_GRAPH_US = 2000
_SEPARATORS = 256  # in the graph that times them alone


def shapes(shrink: int) -> tuple[list[Shape], list[Shape]]:
    """A grid to tune, and 30 sizes inside it: log-uniform, with any number of tokens."""
    draw = random.Random(0)
    grid = [(m, n, 4096) for m in (2048, 4096, 8192) for n in (32, 128, 512, 2048)]
    inside = [(128 * round(2 ** draw.uniform(4, 6)), round(2 ** draw.uniform(5, 11)), 4096) for _ in range(30)]
    tuned, between = ([(m // shrink, -(-n // shrink), k // shrink) for m, n, k in some] for some in (grid, inside))
    return tuned, between


def tune(sizes: Sequence[Shape], folder: Path, seconds: float, rotating_mb: int, **more: Any) -> tuner.Results:
    listed = [{"ProblemSizes": [{"Exact": [m, n, 1, k]} for m, n, k in sizes]}]
    settings = {"DataInitTypeAB": "norm_dist", "DataInitTypeAlpha": 1, "DataInitTypeBeta": 0}
    config = {
        "GlobalParameters": settings | {"RotatingBufferSize": rotating_mb},
        "BenchmarkProblems": [[LINEAR_TYPE, {"ForkParameters": "auto", "BenchmarkFinalParameters": listed}]],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "linear_layers.json").write_text(json.dumps(config))
    started = time.monotonic()
    results = tuner.run(folder / "linear_layers.json", folder, time_limit=seconds, **more)
    (group,), took = results.campaign.groups, time.monotonic() - started
    tried = [len(result.measurements) for result in group.problems]
    print(f"tuned {len(sizes)} sizes in {took:.1f} s: {min(tried)} to {max(tried)} candidates each, "
          f"median {statistics.median(tried):g}, and companions on {len(group.probes)} sizes between")  # fmt: skip
    return results


class Timer:
    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu = on_gpu
        self.rotating_mb = ROTATING_MB if on_gpu else 0
        self.wait: Callable[[], object] = torch.cuda.synchronize if on_gpu else lambda: None
        if on_gpu:
            self._separator = partial(torch.zeros(SEPARATOR_ELEMENTS, device="cuda").add_, 1)
            self._separator()
            (self._separator_us,) = alternately([self._graph_sampler([lambda: None] * _SEPARATORS)])

    def tensors(self, shape: Shape) -> list[tuple[Any, Any, Any]]:
        """Copies of x, the transposed weights and the result, to rotate over."""
        m, n, k = shape
        copies = max(2, math.ceil((self.rotating_mb << 20) / (2 * (m * k + n * k + m * n))))
        normal = partial(torch.randn, device="cuda" if self.on_gpu else "cpu", dtype=torch.bfloat16)
        return [(normal(n, k), normal(m, k).t(), normal(n, m)) for _ in range(copies)]

    def on_current_stream(self, bound: BoundPlan) -> None:
        bound(torch.cuda.current_stream().cuda_stream if self.on_gpu else None)

    def host_us(self, calls: Sequence[Callable[[], object]]) -> float:
        """To enqueue one. The queue is empty at the start, and holds them all."""
        self.wait()
        start = time.perf_counter()
        for call in calls:
            call()
        return (time.perf_counter() - start) / len(calls) * 1e6

    def sampler(self, calls: list[Callable[[], object]], about_us: float) -> Callable[[], float]:
        """On a GPU each call follows a small kernel, whose own time is taken off."""
        calls[0]()
        calls *= math.ceil(_GRAPH_US / about_us / len(calls))
        if not self.on_gpu:
            return partial(self.host_us, calls)
        with_separator = self._graph_sampler(calls)
        return lambda: with_separator() - self._separator_us

    def _graph_sampler(self, calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
        graph, events = torch.cuda.CUDAGraph(), [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self.wait()
        with torch.cuda.stream(torch.cuda.Stream()):  # torch.cuda.graph would also collect garbage each time
            graph.capture_begin()
            for call in calls:
                self._separator()
                call()
            graph.capture_end()

        def sample() -> float:
            graph.replay()  # so that the timed replay is queued behind work, and its launch latency is hidden
            events[0].record()
            graph.replay()
            events[1].record()
            self.wait()
            return float(events[0].elapsed_time(events[1])) * 1e3 / len(calls)

        return sample


def alternately(samplers: Sequence[Callable[[], float]], rounds: int = _ROUNDS) -> list[float]:
    taken = [[sample() for sample in samplers] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def matmuls(library: tuner.Library, copies: Sequence[Any]) -> list[Callable[[], object]]:
    return [partial(library.matmul, x, w, out=out) for x, w, out in copies]


class Bare:
    """A library's plans, bound to fixed addresses as the campaign binds them."""

    def __init__(self, results: tuner.Results) -> None:
        self._package, target = load_package([results.out], 0)
        self._problem_type = results.campaign.groups[0].type
        self._catalog = Dispatcher(self._package.manifest, target).catalogs[self._problem_type]
        self._executor = Executor(device_for(self._package, target, 0, results.out))

    def _problem(self, shape: Shape) -> Problem:
        return Problem(self._problem_type, Size(shape[0], shape[1], 1, shape[2]))

    def tuned(self, shapes: Sequence[Shape]) -> list[Shape]:
        """Those that have a winner."""
        found = [shape for shape in shapes if self._catalog.exact(self._problem(shape), ANY_ALIGNMENT)]
        if len(found) < len(shapes):
            print(f"{len(shapes) - len(found)} of {len(shapes)} sizes have no winner; give more --seconds")
        return found

    def winner(self, shape: Shape) -> Pick:
        pick = self._catalog.exact(self._problem(shape), ANY_ALIGNMENT)
        if pick is None:
            raise SystemExit(f"{shape} has no winner; give more --seconds")
        return pick

    def choices(self, shape: Shape, count: int) -> list[Pick]:
        """The first kernels in the library's order, each under its first launch values."""
        found: dict[object, Pick] = {}
        for pick in self._catalog.estimates(self._problem(shape), ANY_ALIGNMENT):
            if len(found) == count:
                break
            found.setdefault(pick.candidate.spec, pick)
        return list(found.values())

    def bind(self, pick: Pick, tensors: Sequence[Any]) -> BoundPlan:
        self._executor.load({spec: self._package.binary(kernel) for spec, kernel in pick.kernels.items()})
        b, a, d = (tensor.data_ptr() for tensor in tensors)
        return self._executor.bind(pick.plan, {"a": a, "b": b, "c": d, "d": d}, Scalars())

    def calls(self, timer: Timer, pick: Pick, copies: Sequence[Any]) -> list[Callable[[], object]]:
        return [partial(timer.on_current_stream, self.bind(pick, tensors)) for tensors in copies]


def host_time(timer: Timer, library: tuner.Library, plans: Bare, shape: Shape) -> None:
    copies = timer.tensors(shape)
    bare = partial(plans.bind(plans.winner(shape), copies[0]), 0)
    rotated = [copies[call % len(copies)] for call in range(_HOST_CALLS)]
    ways: dict[str, Sequence[Callable[[], object]]] = {
        "bare launch": [bare] * _HOST_CALLS,
        "matmul(a, b)": [partial(library.matmul, x, w) for x, w, _ in rotated],
        "matmul(a, b, out=)": matmuls(library, rotated),
        "torch.matmul(a, b)": [partial(torch.matmul, x, w) for x, w, _ in rotated],
    }
    times = alternately([partial(timer.host_us, calls) for calls in ways.values()])
    timer.wait()
    for name, time_us in zip(ways, times, strict=True):
        print(f"host time, {name}: {time_us:.2f} us ({time_us - times[0]:+.2f})")


def kernel_time(timer: Timer, library: tuner.Library, plans: Bare, sizes: Sequence[Shape], log: TextIO) -> None:
    """After the load that a final starts with. The tuned figure is from earlier, so the bare plan is timed too."""
    ratios: dict[str, list[float]] = {"the tuned figure": [], "the bare plan": []}
    for shape in sizes:
        copies, pick = timer.tensors(shape), plans.winner(shape)
        tuned_us = pick.choice.time_us or math.nan
        samplers = [timer.sampler(c, tuned_us) for c in (matmuls(library, copies), plans.calls(timer, pick, copies))]
        taken, started = list[tuple[float, ...]](), time.perf_counter()
        while sum(seconds * 1e6 >= SUSTAINED_US for seconds, _, _ in taken) < _SUSTAINED_ROUNDS:
            taken.append((time.perf_counter() - started, *(sample() for sample in samplers)))
        print(json.dumps({"shape": shape, "tuned_us": tuned_us, "seconds_matmul_bare": taken}), file=log, flush=True)
        counted = taken[-_SUSTAINED_ROUNDS:]
        ratios["the tuned figure"].append(statistics.median(ours for _, ours, _ in counted) / tuned_us)
        ratios["the bare plan"].append(statistics.median(ours / bare for _, ours, bare in counted))
    for name, found in ratios.items():
        within = f"{sum(abs(ratio - 1) <= _CLOSE for ratio in found)} of {len(found)} within {_CLOSE:.0%}"
        print(f"kernel time over {name}: mean {statistics.mean(found):.3f}, {within};", *(f"{r:.3f}" for r in found))


def rivals(timer: Timer, plans: Bare, best: Bare, sizes: Sequence[Shape], count: int, log: TextIO) -> None:
    """What the library's kernels would give if it always chose the right one."""
    shares = []
    for shape in sizes:
        copies, own = timer.tensors(shape), best.winner(shape)
        picks = [(best, own), *((plans, pick) for pick in plans.choices(shape, count))]
        about_us = 4 * (own.choice.time_us or math.nan)  # for short graphs
        times = alternately([timer.sampler(one.calls(timer, pick, copies), about_us) for one, pick in picks], 3)
        shares.append(min(1, times[0] / min(times[1:])))
        timed = [(to_plain(pick.candidate), us) for (_, pick), us in zip(picks, times, strict=True)]
        print(json.dumps({"shape": shape, "tuned_then_choices": timed}), file=log, flush=True)
    print(f"the fastest of its first {count} choices: mean {statistics.mean(shares):.3f} of tuned speed")


def choice(timer: Timer, library: tuner.Library, best: tuner.Library, sizes: Sequence[Shape]) -> None:
    """A size counts as 1 where the library beats that size's own search, which more tuning would have matched."""
    shares = []
    for shape in sizes:
        copies = timer.tensors(shape)
        picked, own = (one.explain(*copies[0][:2], out=copies[0][2]) for one in (library, best))
        if own.time_us and picked.match != "exact":
            picked_us, own_us = alternately(
                [timer.sampler(matmuls(one, copies), own.time_us) for one in (library, best)], _SHORT_ROUNDS
            )
            shares.append(min(1, own_us / picked_us))
            names = " ".join(one.solution[one.solution.index("_MT") + 1 :] for one in (picked, own))
            print(f"  mean {statistics.mean(shares):.3f} after", end=" ")
            print(f"{shape}: {picked_us:.1f} us, tuned {own_us:.1f} us, {own_us / picked_us:.3f} {names}")
    mean = statistics.mean(shares)
    print(f"choice on {len(shares)} untuned sizes: mean {mean:.3f} of tuned speed, least {min(shares):.3f}")


def main() -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, nargs=2, default=(60, 150), help="to tune the grid, and the 30 sizes")
    parser.add_argument("--out", type=Path, default=Path("results/runs/library"))
    parser.add_argument("--host-only", action="store_true", help="tune one size briefly, and time only the host")
    parser.add_argument("--rivals", type=int, default=0, help="also time this many choices for each untuned size")
    options, timer = parser.parse_args(), Timer(torch.cuda.is_available())
    grid, between = shapes(1 if timer.on_gpu else 32)
    grid, seconds = (grid[:1], 2) if options.host_only else (grid, options.seconds[0])
    results = tune(grid, options.out / "grid", seconds, timer.rotating_mb)
    library = tuner.Library.load(results.out)
    print(results.campaign.device)
    plans = Bare(results)
    host_time(timer, library, plans, grid[0])
    if options.host_only:
        return
    with (options.out / "samples.jsonl").open("w") as log:
        kernel_time(timer, library, plans, plans.tuned(grid), log)
        best = tune(between, options.out / "between", options.seconds[1], timer.rotating_mb, max_kernels=_NO_LIMIT)
        choice(timer, library, tuner.Library.load(best.out), between)
        if options.rivals:
            own = Bare(best)
            rivals(timer, plans, own, own.tuned(between), options.rivals, log)


if __name__ == "__main__":
    main()
