"""Times calls as a model makes them: each once, on weights that are in no cache, after another kernel."""

import time
import warnings
from collections.abc import Callable, Sequence
from statistics import median

import torch

from tuner.pytorch.records import Cost

Calls = Sequence[Callable[[], object]]  # one variant, at several places of the model

_MIN_ROUNDS, _MAX_ROUNDS = 3, 15
_GPU_ROUNDS_US = 4_000  # of each variant, over all its rounds
_CPU_ROUNDS_US = 20_000
_HOST_ROUNDS = 5
_HOST_HIDDEN_US = 1_000  # beside a kernel this long, the host's time for one call does not count
_CPU_FLUSH_BYTES = 32 << 20
SEPARATOR_ELEMENTS = 16_384
_LEAST_US = 0.01


def _rounds(budget_us: float, round_us: float) -> int:
    return max(_MIN_ROUNDS, min(_MAX_ROUNDS, int(budget_us / max(round_us, _LEAST_US))))


def _wall_us(calls: Calls) -> float:
    start = time.perf_counter()
    for call in calls:
        call()
    return (time.perf_counter() - start) * 1e6


class CpuTimer:
    def __init__(self) -> None:
        self._flush = torch.zeros(_CPU_FLUSH_BYTES // 4, dtype=torch.float32, device="cpu")

    def costs(self, variants: Sequence[Calls]) -> list[Cost]:
        """The variants take turns, so that all see the same load."""
        slowest = max(_wall_us(calls) for calls in variants)
        samples: list[list[float]] = [[] for _ in variants]
        for _ in range(_rounds(_CPU_ROUNDS_US, slowest)):
            for calls, times in zip(variants, samples, strict=True):
                self._flush.sum()
                times.append(_wall_us(calls) / len(calls))
        return [Cost(median(times)) for times in samples]


def _waits_for_device(call: Callable[[], object]) -> bool:
    """Such a call cannot be captured."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(warning.message) for warning in caught)


class GpuTimer:
    """The device's time is that of a CUDA graph. The host's is that of making the calls with no wait."""

    def __init__(self, device: torch.device) -> None:
        cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        self._flush = torch.zeros(cache_bytes // 2, dtype=torch.float32, device=device)  # twice the cache
        self._separator = torch.zeros(SEPARATOR_ELEMENTS, dtype=torch.float32, device=device)
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._separators: dict[int, Callable[[], object]] = {}  # by their count; these also keep the pool alive
        with torch.cuda.stream(self._stream):  # cuBLAS takes its workspace for a stream here, and not from the pool
            square = torch.zeros((64, 64), dtype=torch.float16, device=device)
            torch.addmm(square[0], square, square).mm(square)
        torch.cuda.synchronize(device)

    def _separated(self, calls: Calls) -> None:
        for call in calls:
            self._separator.add_(1)
            call()
        self._separator.add_(1)

    def _capture(self, calls: Calls) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):  # torch.cuda.graph would empty the allocator's cache each time
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                self._separated(calls)
            finally:
                graph.capture_end()
        replay: Callable[[], object] = graph.replay
        return replay

    def _replayable(self, calls: Calls) -> Callable[[], object]:
        return (lambda: self._separated(calls)) if _waits_for_device(calls[0]) else self._capture(calls)

    def _device_us(self, replays: Sequence[Callable[[], object]], rounds: int) -> list[float]:
        """The variants take turns, so that all see the same clocks."""
        events: list[list[tuple[torch.cuda.Event, torch.cuda.Event]]] = [[] for _ in replays]
        for _ in range(rounds):
            for replay, pairs in zip(replays, events, strict=True):
                start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
                self._flush.sum()  # twice, so that the host has launched the graph before the device gets to it
                self._flush.sum()
                start.record()
                replay()
                end.record()
                pairs.append((start, end))
        torch.cuda.current_stream().synchronize()
        return [1e3 * median(start.elapsed_time(end) for start, end in pairs) for pairs in events]

    def _host_us(self, variants: Sequence[Calls]) -> list[float]:
        samples: list[list[float]] = [[] for _ in variants]
        for _ in range(_HOST_ROUNDS):
            for calls, times in zip(variants, samples, strict=True):
                times.append(_wall_us(calls) / len(calls))
        torch.cuda.current_stream().synchronize()
        return [median(times) for times in samples]

    def costs(self, variants: Sequence[Calls]) -> list[Cost]:
        with torch.cuda.device(self._separator.device):
            return self._costs(variants)

    def _costs(self, variants: Sequence[Calls]) -> list[Cost]:
        count = len(variants[0])
        if count not in self._separators:
            self._separators[count] = self._capture([lambda: None] * count)
        replays = [self._separators[count], *map(self._replayable, variants)]
        slowest = max(self._device_us(replays, 1))
        separators, *totals = self._device_us(replays, _rounds(_GPU_ROUNDS_US, slowest))
        device = [max((total - separators) / count, _LEAST_US) for total in totals]
        host = self._host_us(variants) if min(device) < _HOST_HIDDEN_US else [0.0] * len(variants)
        return [Cost(device_us, host_us) for device_us, host_us in zip(device, host, strict=True)]
