"""The campaign for a model's operations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from tuner.campaign.scheduler import Observer
from tuner.config.document import parse_document
from tuner.config.reader import config_from
from tuner.families.common.rules import Rejected
from tuner.families.registry import propose, resolve
from tuner.files import write_atomically
from tuner.model.architectures import Capability
from tuner.model.problem import Problem
from tuner.model.targets import Target
from tuner.pytorch.records import TYPE_CODES, Kind, Operation
from tuner.tools.run import run

CONFIG_FILE = "model.yaml"
_ROTATING_MB = 256  # several times any GPU's L2, since a model's weights are never in the cache
_CPU_ROTATING_MB = 32
_LAUNCHES_OF_THE_LARGEST = 200  # what a shape's tuning and checks cost, in launches of its largest size at peak rate
_ALWAYS_AFFORDED = 16  # tokens; fewer would take as long, since reading the weights is most of the time

Keys = dict[str, Any]
Gemm = tuple[Keys, list[Keys], Keys]  # a problem type, its group's final parameters, and its range of sizes


def _gemms(operation: Operation, tokens: tuple[int, int]) -> Iterator[Gemm]:
    code = TYPE_CODES[operation.dtype]
    keys: Keys = {
        "OperationType": "GEMM",
        "DataType": code,
        "DestDataType": code,
        "ComputeDataType": "S",
        "HighPrecisionAccumulate": code != "S",
        "TransposeA": not operation.transposed,
        "TransposeB": False,
        "Batched": True,
        "UseBeta": False,
    }
    final: list[Keys] = []
    rows, batch = list(tokens), 1
    if operation.bias:
        keys |= {"UseBias": 1, "BiasDataTypeList": [code]}
        final.append({"BiasTypeArgs": [code]})
    if operation.kind is Kind.EXPERTS:
        rows, batch = [count * operation.top_k for count in tokens], operation.experts
        keys["Experts"] = "Offsets"
        final.append({"TopK": operation.top_k})
        yield dict(keys), list(final), {"Tokens": [operation.inputs, list(rows), batch, operation.width // 2]}
        keys["GatherB"] = True
    if operation.activation:
        keys |= {"Gate": "Halves", "Activation": True, "ActivationType": "hipblaslt_all"}
        final.append({"ActivationArgs": [[{"Enum": operation.activation}]]})
    yield keys, final, {"Tokens": [operation.width, rows, batch, operation.inputs]}


def _forks(target: Target) -> object:
    """Some of a model's GEMMs follow another of ours. A dependent launch gains more there than it costs the others."""
    return ["auto", {"DependentLaunch": [True]}] if target.has(Capability.DEPENDENT_LAUNCH) else "auto"


def config_text(ranges: Mapping[Operation, tuple[int, int]], target: Target) -> str:
    """Shapes of one problem type are one group, so that they share kernels."""
    problems: dict[str, list[Keys]] = {}
    for operation, tokens in ranges.items():
        for keys, final, size in _gemms(operation, tokens):
            group: Keys = {"ForkParameters": _forks(target), "BenchmarkFinalParameters": [{"ProblemSizes": []}, *final]}
            _, group = problems.setdefault(repr((keys, final)), [keys, group])
            sizes = group["BenchmarkFinalParameters"][0]["ProblemSizes"]
            if size not in sizes:
                sizes.append(size)
    settings = {
        "DataInitTypeAB": "norm_dist",
        "DataInitTypeAlpha": 1,
        "DataInitTypeBeta": 0,
        "RotatingBufferSize": _CPU_ROTATING_MB if target.dialect == "host" else _ROTATING_MB,
    }
    config = {
        "GlobalParameters": settings,
        "BenchmarkProblems": list(problems.values()),
        "LibraryLogic": {"LibraryType": "GridBased"},
    }
    return "# Written by tuner.optimize.\n" + yaml.safe_dump(config, sort_keys=False, default_flow_style=None)


def _has_candidate(problem: Problem, target: Target) -> bool:
    for solution in propose(problem, target):
        with suppress(Rejected):
            return bool(resolve(solution, problem.type, target))
    return False


def has_kernels(operation: Operation, target: Target) -> bool:
    """Whether the target's families take every GEMM of the operation."""
    text = config_text({operation: (1, 1)}, target)
    groups = config_from(parse_document(text, CONFIG_FILE), "model", target).groups
    return all(_has_candidate(group.problems[0], target) for group in groups)


def affordable_tokens(operation: Operation, seconds: float, target: Target) -> int:
    """The greatest token count that is worth tuning in this time: a power of two. It binds mostly on a CPU."""
    per_clock = target.peak_rates.f32 if operation.dtype == "float32" else target.peak_rates.f16
    per_second = per_clock * target.compute_units * target.clock_mhz * 1e6
    tokens = seconds / _LAUNCHES_OF_THE_LARGEST * per_second / operation.multiply_adds
    return 1 << round(math.log2(max(tokens, _ALWAYS_AFFORDED)))


def tune_operations(
    operations: Sequence[Operation],
    tokens: tuple[int, int],
    folder: Path,
    target: Target,
    device: int,
    time_limit: float,
    observer: Observer,
) -> None:
    low, high = tokens
    ranges = {}
    for operation in operations:
        most = min(high, max(low, affordable_tokens(operation, time_limit / len(operations), target)))
        ranges[operation] = (low, most)
        if most < high:
            observer.note(f"{operation} is tuned up to {most} tokens; a longer time_limit would go further")
    write_atomically(folder / CONFIG_FILE, config_text(ranges, target))
    results = run(
        folder / CONFIG_FILE,
        folder,
        target=target.name if target.dialect == "host" else "auto",
        time_limit=time_limit,
        devices=[device],
        note=observer.note,
        advance=observer.advance,
    )
    if not results.succeeded:
        observer.note(f"a kernel was wrong, or a shape has no winner and stays with PyTorch; see {folder}")
