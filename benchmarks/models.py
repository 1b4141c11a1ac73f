"""Hugging Face models with random bf16 weights, after `tuner.optimize` and untouched, in one process.

python -m benchmarks.models llama-3-8b [--out FOLDER] [--checks NAME ...] [--layers N] [--time-limit SECONDS]

The first run with a folder gives the time of tuning, and a later one that of loading.
"""

import argparse
import copy
import math
import os
import random
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import tuner
from tuner.pytorch.finding import random_routing
from tuner.pytorch.records import Way
from tuner.pytorch.switching import places_of

_LLAMA = {"model_type": "llama", "vocab_size": 128256, "num_key_value_heads": 8, "num_attention_heads": 32}
MODELS: dict[str, dict[str, Any]] = {
    "llama-3-8b": _LLAMA | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
    "llama-3.2-1b": _LLAMA | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
    "qwen2.5-7b": {
        "model_type": "qwen2",
        "vocab_size": 152064,
        "hidden_size": 3584,
        "intermediate_size": 18944,
        "num_hidden_layers": 28,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
    },
    "qwen3-30b-a3b": {
        "model_type": "qwen3_moe",
        "vocab_size": 151936,
        "hidden_size": 2048,
        "moe_intermediate_size": 768,
        "num_hidden_layers": 48,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
    },
    "small": {  # has every kind of operation: a dense layer, then one of experts
        "model_type": "qwen3_moe",
        "vocab_size": 512,
        "hidden_size": 512,
        "intermediate_size": 512,
        "moe_intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "num_experts": 16,
        "num_experts_per_tok": 4,
        "mlp_only_layers": [0],
    },
}
PREFILL = 2048
WARM_UPS = 3
NEW_LENGTHS = 15
ROUND_S = 0.03  # of each model's calls in one round
MOST_CALLS = 16  # in a round
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")


def wait() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def say(text: str) -> None:
    print(text, flush=True)


def used_bytes() -> int:
    """Of the whole GPU, so that what the library allocates itself counts too."""
    wait()
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return int(total - free)


def build(name: str, layers: int | None) -> Any:
    settings = MODELS[name] | ({"num_hidden_layers": layers} if layers else {})
    torch.manual_seed(0)
    with DEVICE:
        config = transformers.AutoConfig.for_model(**settings)
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def twin(model: Any) -> Any:
    """Other modules around the same parameters: two large models would not fit."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def call_in_float32(module: Any, *args: Any, **kwargs: Any) -> Any:
    return copy.deepcopy(module).float()(*args, **kwargs)


@dataclass(frozen=True)
class Step:
    call: Callable[[], Any]
    rewind: Callable[[], None] = lambda: None  # takes back what its calls added to the KV cache
    captured: "Step | None" = None  # holds the tensors that a graph reads


def as_graph(step: Step) -> Step:
    if not ON_GPU:
        raise RuntimeError("CUDA graphs need a GPU")
    step.rewind()
    step.call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step.call()
    return Step(graph.replay, step.rewind, captured=step)


def seconds_per_call(step: Step, calls: int) -> float:
    step.rewind()
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        step.call()
    wait()
    return (time.perf_counter() - start) / calls


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.tuned = build(options.model, options.layers)
        self.plain = twin(self.tuned)
        self.prefill_tokens = min(PREFILL, options.tokens)

    def ids(self, *shape: int) -> torch.Tensor:
        generator = torch.Generator().manual_seed(math.prod(shape))
        return torch.randint(self.plain.config.vocab_size, shape, generator=generator).to(DEVICE)

    def prefill(self, model: Any, tokens: int) -> Step:
        ids = self.ids(1, tokens)
        return Step(lambda: model(input_ids=ids, use_cache=False, logits_to_keep=1).logits)

    def decode(self, model: Any, batch: int) -> Step:
        """One token for each sequence, with a static KV cache of `--context` positions."""
        cache = transformers.StaticCache(self.plain.config, max_cache_len=self.options.context)
        prompt = self.options.context - MOST_CALLS
        self.plain(input_ids=self.ids(batch, prompt), past_key_values=cache, logits_to_keep=1)
        ids = self.ids(batch, 1)
        positions = torch.full((1, 1), prompt, device=DEVICE)

        def rewind() -> None:
            for layer in cache.layers:
                layer.cumulative_length.fill_(prompt)

        return Step(lambda: model(input_ids=ids, position_ids=positions, past_key_values=cache).logits, rewind)

    def compare(self, label: str, plain: Step, tuned: Step) -> float:
        """The median of the rounds' ratios. Each model goes first in every other round."""
        seconds_per_call(tuned, 1)
        calls = max(1, min(MOST_CALLS, round(ROUND_S / seconds_per_call(plain, 1))))
        times: tuple[list[float], list[float]] = ([], [])
        for number in range(self.options.rounds):
            for side in (0, 1) if number % 2 else (1, 0):
                times[side].append(seconds_per_call((plain, tuned)[side], calls))
        ratio = statistics.median(before / after for before, after in zip(*times, strict=True))
        plain_ms, tuned_ms = (1e3 * statistics.median(one) for one in times)
        say(f"{label:44} PyTorch {plain_ms:9.3f} ms   optimized {tuned_ms:9.3f} ms   {ratio:.3f}x")
        return ratio

    def both(self, make: Callable[[Any, int], Step], size: int, **compile_options: Any) -> list[Step]:
        models = [self.plain, self.tuned]
        if compile_options:
            models = [torch.compile(model, fullgraph=True, **compile_options) for model in models]
        steps = [make(model, size) for model in models]
        for step in steps:
            seconds_per_call(step, WARM_UPS if compile_options else 1)
        return steps

    def optimize(self) -> None:
        options, model = self.options, self.tuned
        loads = (options.out / "comparison.json").exists()
        sizes = sorted({1, min(64, options.tokens), self.prefill_tokens})
        for tokens in sizes:  # PyTorch's own workspaces and kernels are not growth
            self.prefill(self.plain, tokens).call()
        before = used_bytes() if ON_GPU else 0
        reserved = torch.cuda.memory_reserved()
        start = time.perf_counter()
        result = tuner.optimize(model, options.out, tokens=(1, options.tokens), time_limit=options.time_limit)
        say(f"{'loading' if loads else 'tuning from an empty cache'}: {time.perf_counter() - start:.1f} s")
        result.table.to_csv(options.out / "operations.csv", index=False)
        if ON_GPU:
            for tokens in sizes:
                self.prefill(model, tokens).call()
            grown = used_bytes() - before
            reserved = torch.cuda.memory_reserved() - reserved
            say(f"GPU memory: {before >> 20} MiB, and {grown >> 20} MiB more ({grown / before:.2%})")
            say(f"of that growth, in PyTorch's allocator: {reserved >> 20} MiB")

    def check_logits(self) -> None:
        """The reference widens one module at a time, since the whole model may not fit in float32."""
        reference = twin(self.plain)
        body = reference.model
        for module in (body.embed_tokens, *body.layers, body.norm, reference.lm_head):
            module.forward = partial(call_in_float32, twin(module))
        for tokens in sorted({min(count, self.options.tokens) for count in (16, 300)}):
            call = {"input_ids": self.ids(1, tokens), "use_cache": False}
            exact = reference(**call).logits
            plain, tuned = (float((m(**call).logits - exact).norm() / exact.norm()) for m in (self.plain, self.tuned))
            say(
                f"logits of {tokens} tokens, relative error against float32: PyTorch {plain:.5f}, optimized {tuned:.5f}"
            )

    def check_new_length(self) -> None:
        """The host's time for the first call at a token count, over that for the second."""
        if not ON_GPU:
            raise RuntimeError("on the CPU a call's time hides this")
        for operation, (module, place) in {place.operation: (m, place) for m, place in places_of(self.tuned)}.items():
            spans = [span for span in place.runner.schedule.spans if Way.LIBRARY in (span.graph, span.eager)]
            counts = [tokens for span in spans for tokens in range(span.low, span.high + 1)]
            if not counts:
                continue
            added = []
            for tokens in random.Random(1).sample(counts, min(NEW_LENGTHS, len(counts))):
                x = torch.zeros((tokens, operation.inputs), dtype=torch.bfloat16, device=DEVICE)
                others = place.weights(module)
                if operation.experts:
                    others = [*random_routing(operation, tokens, x), *others]
                else:
                    x = x[None]
                place.runner.functions.original(x, others)  # the allocator's time for a new size is PyTorch's too
                stamps = [time.perf_counter()]
                for _ in range(2):
                    place.runner.functions.tuned(x, others)
                    stamps.append(time.perf_counter())
                added.append(1e3 * (2 * stamps[1] - stamps[0] - stamps[2]))
            say(f"a new length, {operation}: median {statistics.median(added):.3f} ms, most {max(added):.3f} ms")

    def check_graphs(self) -> None:
        for batch in self.options.batches:
            self.compare(f"graph, decode of batch {batch}", *map(as_graph, self.both(self.decode, batch)))
        tokens = self.prefill_tokens
        self.compare(f"graph, prefill of {tokens}", *map(as_graph, self.both(self.prefill, tokens)))

    def _sweep(self, mode: str, wrap: Callable[[Step], Step]) -> None:
        lengths = self.options.lengths
        draw = random.Random(self.options.seed)
        counts = sorted(round(self.options.tokens ** draw.random()) for _ in range(lengths))
        ratios = [self.compare(f"{mode}, prefill of {n}", *map(wrap, self.both(self.prefill, n))) for n in counts]
        say(f"{mode}, {lengths} random lengths: mean {statistics.mean(ratios):.3f}x, least {min(ratios):.3f}x")

    def check_lengths(self) -> None:
        self._sweep("graph", as_graph)

    def check_eager(self) -> None:
        for batch in self.options.batches:
            self.compare(f"eager, decode of batch {batch}", *self.both(self.decode, batch))
        self._sweep("eager", lambda step: step)

    def check_compiled(self) -> None:
        for batch in self.options.compiled_batches:
            steps = self.both(self.decode, batch, dynamic=False)
            self.compare(f"torch.compile, decode of batch {batch}", *steps)
            if ON_GPU:
                self.compare(f"torch.compile in a graph, batch {batch}", *map(as_graph, steps))

    def check_reduce_overhead(self) -> None:
        for batch in self.options.compiled_batches:
            steps = self.both(self.decode, batch, dynamic=False, mode="reduce-overhead")
            self.compare(f"reduce-overhead, decode of batch {batch}", *steps)

    def check_dynamic(self) -> None:
        for tokens in sorted({min(count, self.options.tokens) for count in (24, 300, PREFILL)}):
            self.compare(f"torch.compile, dynamic, prefill of {tokens}", *self.both(self.prefill, tokens, dynamic=True))


CHECKS = [name.removeprefix("check_").replace("_", "-") for name in vars(Benchmark) if name.startswith("check_")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", choices=MODELS, default="llama-3-8b")
    parser.add_argument("--out", type=Path, help="the run folder; results/runs/MODEL by default")
    parser.add_argument("--checks", nargs="*", choices=CHECKS, default=CHECKS)
    parser.add_argument("--layers", type=int, help="fewer layers compile sooner")
    parser.add_argument("--time-limit", type=float, help="of optimize, in seconds")
    parser.add_argument("--tokens", type=int, default=8192, help="the greatest token count")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--compiled-batches", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--context", type=int, default=128, help="positions of the KV cache")
    parser.add_argument("--lengths", type=int, default=30, help="how many random lengths")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0, help="of the random lengths")
    options = parser.parse_args()
    options.out = options.out or Path("results", "runs", options.model)
    return options


def main() -> int:
    torch.set_grad_enabled(False)
    options = parse_options()
    os.environ["XDG_CACHE_HOME"] = str(options.out.resolve() / "cache")  # empty, for a new folder
    torch._dynamo.config.recompile_limit = 64  # both models, in each mode and at each size, share their code
    benchmark = Benchmark(options)
    layers = benchmark.plain.config.num_hidden_layers
    device = torch.cuda.get_device_name() if ON_GPU else "the CPU"
    say(f"{options.model}, {layers} layers, on {device}; PyTorch {torch.__version__}")
    benchmark.optimize()
    failures = 0
    for name in options.checks:
        start = time.perf_counter()
        try:
            getattr(benchmark, f"check_{name.replace('-', '_')}")()
        except Exception:
            failures += 1
            say(f"{name} failed:\n{traceback.format_exc()}")
        print(f"({name} took {time.perf_counter() - start:.0f} s)", file=sys.stderr, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
