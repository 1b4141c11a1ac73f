"""A Tensile config file, read into records."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tuner.config.document import Node, did_you_mean, parse_document, read_document
from tuner.config.forks import read_axes
from tuner.config.problem_type import read_problem_type, read_types
from tuner.config.settings import read_settings
from tuner.config.sizes import DEFAULT_SIZES, read_sizes
from tuner.model.activations import Activation
from tuner.model.config import Config, Group
from tuner.model.errors import InputError
from tuner.model.names import problem_type_name
from tuner.model.problem import ALONG_EITHER, Problem, ProblemType, Size
from tuner.model.targets import Target

_ABSENT = Node(None, "")


def _activation(node: Node) -> Activation:
    word = next(item.mapping("an activation").get("Enum", node) for item in node.items()).text("an activation")
    if word.upper() not in Activation.__members__:
        raise node.error(f"{word} is not an activation{did_you_mean(word, map(str, Activation))}")
    return Activation[word.upper()]


def _problems(kind: ProblemType, sizes: tuple[Size, ...], final: Mapping[str, Node], fnuz: bool) -> tuple[Problem, ...]:
    def listed(name: str, applies: object) -> list[Node]:
        return final.get(name, _ABSENT).items() if applies else []

    bias_types = [read_types(item, "BiasTypeArgs", fnuz)[0] for item in listed("BiasTypeArgs", kind.bias)]
    activations = [_activation(item) for item in listed("ActivationArgs", kind.activation_set != "none")]
    dims = [
        item.integer("FactorDimArgs")
        for item in listed("FactorDimArgs", ALONG_EITHER in (kind.bias, kind.scale_alpha_vec))
    ]
    variants = itertools.product(
        dims or [0], bias_types or [next(iter(kind.bias_types), None)], activations or [Activation.NONE]
    )
    entries = [(sizes[0], sizes)] if kind.grouped else [(size, ()) for size in sizes]
    return tuple(
        Problem(kind, size, bias, act, dim, members) for dim, bias, act in variants for size, members in entries
    )


def _group(name: str, kind: ProblemType, node: Node, fnuz: bool) -> Group:
    keys = node.mapping("a size group")
    final = {
        key: item
        for entry in keys.get("BenchmarkFinalParameters", _ABSENT).items()
        for key, item in entry.mapping("an item of BenchmarkFinalParameters").items()
    }
    sizes = read_sizes(final["ProblemSizes"], kind) if "ProblemSizes" in final else DEFAULT_SIZES
    forks = keys.get("ForkParameters", _ABSENT).items()
    explicit = [fork for fork in forks if str(fork.value).lower() != "auto"]
    axes = read_axes(keys.get("BenchmarkCommonParameters", _ABSENT), Node(explicit, node.where))
    flushes = tuple(item.boolean("ICacheFlush") for item in final.get("ICacheFlush", _ABSENT).items()) or (False,)
    return Group(name, kind, axes, sizes, _problems(kind, sizes, final, fnuz), len(explicit) < len(forks), flushes)


def _override(text: str) -> tuple[str, Node]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--global-parameters takes Key=Value, not {text!r}")
    return name, parse_document(value, f"--global-parameters {name}")


def read_config(path: Path, target: Target, overrides: Sequence[str] = ()) -> Config:
    """The target matters only to a version 4 config's F8, which is FNUZ where the target's own is."""
    root = read_document(path)
    top = root.mapping("a config")
    keys = top.get("GlobalParameters", _ABSENT).mapping("GlobalParameters") | dict(map(_override, overrides))
    notes: list[str] = []
    settings = read_settings(top, keys, notes)
    fnuz = target.fnuz and not str(keys.get("MinimumRequiredVersion", _ABSENT).value).startswith("5")
    groups = []
    seen: Counter[str] = Counter()
    for entry in top.get("BenchmarkProblems", _ABSENT).items():
        head, *rest = entry.items() or [entry]
        kind = read_problem_type(head, fnuz)
        stem = problem_type_name(kind)
        for node in rest or [_ABSENT]:
            groups.append(_group(f"{stem}_{seen[stem]:02d}", kind, node, fnuz))
            seen[stem] += 1
    if not groups:
        raise root.error("the config has no BenchmarkProblems")
    return Config(path.stem, settings, tuple(groups), tuple(notes))
