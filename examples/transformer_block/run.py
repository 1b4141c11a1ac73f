"""From a log of a transformer block's GEMMs to a PyTorch block that calls the tuned library.

python -m examples.transformer_block.run [--time-limit SECONDS]
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import tuner

HEAD_WIDTH = 64
CALLS, ROUNDS = 20, 9


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    @staticmethod
    def attend(qkv: Tensor) -> Tensor:
        q, k, v = qkv.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.project(self.attend(self.qkv(self.before_attention(x))))
        return x + self.down(functional.gelu(self.up(self.before_mlp(x)), approximate="tanh"))

    def tuned(self, x: Tensor, library: tuner.Library) -> Tensor:
        """The same, with each bias, the GELU and both residual sums inside the GEMMs."""

        def linear(layer: nn.Linear, x: Tensor, c: Tensor | None = None, activation: str | None = None) -> Tensor:
            return library.matmul(x, layer.weight.t(), bias=layer.bias, c=c, activation=activation)

        x = linear(self.project, self.attend(linear(self.qkv, self.before_attention(x))), c=x)
        return linear(self.down, linear(self.up, self.before_mlp(x), activation="gelu"), c=x)


def as_graph(call: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def compare(label: str, plain: Callable[[], object], tuned: Callable[[], object], wait: Callable[[], None]) -> None:
    """In alternating rounds, so that both see the same clocks."""
    samples: tuple[list[float], list[float]] = ([], [])
    for _ in range(ROUNDS):
        for call, times in zip((plain, tuned), samples, strict=True):
            wait()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            wait()
            times.append((time.perf_counter() - start) / CALLS * 1e6)
    plain_us, tuned_us = map(statistics.median, samples)
    print(f"{label}: PyTorch {plain_us:.1f} us, library {tuned_us:.1f} us, speed-up {plain_us / tuned_us:.3f}x")


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path(__file__).with_name("block.log"))
    parser.add_argument("--out", type=Path, default=Path("results/runs/transformer_block"))
    parser.add_argument("--time-limit", type=float, default=60, help="for tuning, in seconds")
    options = parser.parse_args()
    on_gpu, config = torch.cuda.is_available(), options.out / "config.yaml"

    options.out.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-m", "tuner", "init", config, "--from-log", options.log, "--force"], check=True)
    results = tuner.run(
        config, options.out, target="auto" if on_gpu else "cpu", time_limit=options.time_limit, baseline=on_gpu
    )
    winners = results.winners
    print(winners[["m", "n", "k", "activation", "time_us", "ratio", "partial", "solution"]].to_string(index=False))
    library = tuner.Library.load(options.out)

    torch.manual_seed(0)
    width, tokens, device = int(winners.k.min()), int(winners.n.max()), "cuda" if on_gpu else "cpu"
    block, x = Block(width).to(device, torch.bfloat16), torch.randn(1, tokens, width).to(device, torch.bfloat16)
    exact = block.double()(x.double())
    block.bfloat16()
    plain_error, error = (float((y - exact).norm() / exact.norm()) for y in (block(x), block.tuned(x, library)))
    print(f"relative error against float64: PyTorch {plain_error:.2e}, library {error:.2e}")
    if not error <= 2 * plain_error:
        print("the library's block is wrong", file=sys.stderr)
        return 1

    plain, tuned = lambda: block(x), lambda: block.tuned(x, library)
    compare("eager", plain, tuned, torch.cuda.synchronize if on_gpu else lambda: None)
    if on_gpu:
        compare("as CUDA graphs", as_graph(plain), as_graph(tuned), torch.cuda.synchronize)
    return 0


if __name__ == "__main__":
    sys.exit(main())
