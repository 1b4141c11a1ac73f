"""Kernels built, checked and timed a second, against Triton's autotuner; and measurements a second when cached.

python -m benchmarks.tuning_rate
"""

import itertools
import os
import tempfile
import time
from pathlib import Path

from benchmarks.campaigns import config_of, fresh_run, hopper_kernels, plain_type
from tuner.campaign.options import SearchOptions
from tuner.devices.discovery import choose_target
from tuner.model.dtypes import DataType
from tuner.model.measurement import Status
from tuner.processes import Child
from tuner.store.records import CampaignResult

_SIZE = 4096
_TRITON_CONFIGS = tuple(itertools.product((64, 128), (128, 256), (32, 64), (3, 4)))  # M, N, K and stages


def _passed(campaign: CampaignResult) -> list[int]:
    return [n for n, found in campaign.groups[0].problems[0].measurements.items() if found.status is Status.OK]


def triton_rates(cache: Path) -> tuple[float, float]:
    """Kernels a second: from the empty cache, as ours are counted, and after a first kernel has paid for the start."""
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    import torch
    import triton

    from benchmarks.triton_gemm import gemm

    a, b, d = (torch.randn(_SIZE, _SIZE, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    torch.cuda.synchronize()
    cold = time.perf_counter()
    gemm[(_SIZE // 32) ** 2,](a, b, d, _SIZE, TILE_M=32, TILE_N=32, DEPTH=32)
    torch.cuda.synchronize()
    configs = [
        triton.Config({"TILE_M": m, "TILE_N": n, "DEPTH": k}, num_stages=stages, num_warps=8 if m > 64 else 4)
        for m, n, k, stages in _TRITON_CONFIGS
    ]
    tuned = triton.autotune(configs, key=["size"])(gemm)
    started = time.perf_counter()
    tuned[lambda meta: ((_SIZE // meta["TILE_M"]) * (_SIZE // meta["TILE_N"]),)](a, b, d, _SIZE)
    torch.cuda.synchronize()
    ended = time.perf_counter()
    return (len(configs) + 1) / (ended - cold), len(configs) / (ended - started)


def main() -> None:
    choice, problem_type = choose_target("sm_90"), plain_type(DataType.BF16)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "kernels")
        large = config_of(problem_type, [(_SIZE, _SIZE, 1, _SIZE)])
        budget = Child().call(hopper_kernels, large, choice.target)  # elsewhere, so that nothing here is memoised
        started = time.time()
        campaign, seconds = fresh_run(large, choice, SearchOptions(max_kernels=budget), cache)
        specs = {campaign.groups[0].candidates[number].spec for number in _passed(campaign)}
        ours = sum(spec.tag == "hopper" for spec in specs) / seconds
        print(f"{choice.model}, {os.cpu_count()} cores")
        print(f"{len(specs)} kernels passed; only those of the hopper family count, of which the space has {budget}")
        print(f"empty cache: {ours:.2f} hopper kernels a second ({len(_passed(campaign))} checks in {seconds:.1f} s)")
        built = sorted(path.stat().st_mtime - started for path in cache.rglob("*.bin"))
        print(f"built: the first at {built[0]:.1f} s, half at {built[len(built) // 2]:.1f}, all at {built[-1]:.1f}")
        for how, theirs in zip(
            ("empty cache", "start not counted"), triton_rates(Path(scratch, "triton")), strict=True
        ):
            print(f"Triton's autotuner, {how}: {theirs:.2f} kernels a second; ratio {ours / theirs:.1f}")
        small, search = config_of(problem_type, [(1024, 1024, 1, 1024)]), SearchOptions("random", max_kernels=160)
        fresh_run(small, choice, search, cache)
        campaign, seconds = fresh_run(small, choice, search, cache)
        print(f"warm cache: {len(_passed(campaign)) / seconds:.1f} checked measurements a second, for {seconds:.1f} s")


if __name__ == "__main__":
    main()
