"""Common parameters, fork parameters and `Groups`, as the axes of a grid."""

import itertools
import math
import re
from collections.abc import Mapping
from contextlib import suppress

from tuner.config import limits
from tuner.config.findings import Findings
from tuner.config.node import Node, did_you_mean, shortened
from tuner.model.config import Axis
from tuner.model.errors import InputError
from tuner.model.foreign_parameters import TENSORS
from tuner.model.parameters import PARAMETERS, Parameter, Value

_LENGTHS = {"MatrixInstruction": (0, 4, 9), "WorkGroup": (3,), "ThreadTile": (2,), "ClusterShape": (3,)}
_FOR_BOTH = ("VectorWidth", "GlobalReadVectorWidth", "LdsBlockSizePerPad", "LdsPad")
# Classic names, and the parameters that each sets.
CLASSIC_NAMES = {
    **{stem: (f"{stem}A", f"{stem}B") for stem in _FOR_BOTH},
    **{f"GlobalLoadVectorWidth{side}": (f"GlobalReadVectorWidth{side}",) for side in "AB"},
}
# The order of the axes. A name of one operand comes after, and so overrides, the name of both.
_ORDER = {name: place for place, name in enumerate((*CLASSIC_NAMES, *PARAMETERS))}
_FIRST_WORD = re.compile(r"[A-Z][a-z]{2,}|[A-Z]{2,}?(?=[A-Z][a-z]|$)")
_FIRST_WORDS = frozenset(word[0] for word in map(_FIRST_WORD.match, _ORDER) if word)
_STEERING = (*CLASSIC_NAMES, *(name for name, parameter in PARAMETERS.items() if parameter.values or name in _LENGTHS))


def describe_values(parameter: Parameter) -> str:
    values = parameter.values
    if parameter.name in _LENGTHS:
        return " or ".join(", ".join(map(str, _LENGTHS[parameter.name])).rsplit(", ", 1)) + " positive numbers"
    if values is None:
        return "any value"
    if isinstance(parameter.default, bool):
        return "true, false"
    return ", ".join(map(str, values)) if len(values) < 16 else f"{min(values)} to {max(values)}"


def _of_another_release(name: str) -> bool:
    """Tensile gains parameters every month. They start like a known one, or are a known one for another tensor."""
    if any(
        name.removesuffix(tensor) + "A" in _ORDER for tensor in TENSORS if len(tensor) > 1 and name.endswith(tensor)
    ):
        return True
    first = _FIRST_WORD.match(name)
    return bool(first and first[0] in _FIRST_WORDS) and not did_you_mean(name, _STEERING, cutoff=0.8)


def _untyped(node: Node) -> Value:
    """The value of a parameter that nothing reads, kept as written for the output files."""
    if (truth := node.truth()) is not None:
        return truth
    with suppress(InputError):
        if isinstance(node.value, list):
            return tuple(item.integer("") for item in node.value)
        return node.number("") if "." in node.text("") else node.integer("")
    return node.flow()


def _typed(parameter: Parameter, name: str, node: Node) -> Value:
    default, allowed = parameter.default, parameter.values or ()
    if name == "MatrixInstruction" and node.flow() == "[-1]":
        return ()
    if isinstance(default, tuple):
        numbers = tuple(item.integer(f"each number of {name}", 1, 1024) for item in node.items())
        if len(numbers) not in _LENGTHS[name]:
            raise node.error(f"{name} takes {describe_values(parameter)}, not {shortened(node.flow())}")
        return numbers
    if isinstance(default, bool):
        return node.boolean(name)
    if isinstance(default, str):
        return node.word(name, [str(word) for word in allowed]) if allowed else node.text(name)
    if isinstance(default, float):
        return node.number(name)
    value = node.integer(name, or_boolean=0 in allowed and name != "GlobalSplitU")
    if allowed and value not in allowed:
        if value == -1:  # automatic, which later releases allow for more and more parameters
            return default
        raise node.error(f"{name} cannot be {value}; it takes {describe_values(parameter)}")
    return value


def _choice(name: str, node: Node) -> dict[str, Value]:
    targets = CLASSIC_NAMES.get(name, (name,))
    parameter = PARAMETERS[targets[0]]
    if parameter.values is not None or name in _LENGTHS:
        return dict.fromkeys(targets, _typed(parameter, name, node))
    with suppress(InputError):
        if not parameter.foreign:
            return {name: _typed(parameter, name, node)}
    return {name: _untyped(node)}


class Forks:
    """A later section, or a later repeat of a name, replaces an earlier one."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.auto = False
        self.forks: dict[str, Axis] = {}
        self.groups: list[Axis] = []

    @property
    def axes(self) -> tuple[Axis, ...]:
        names = sorted(self.forks, key=lambda name: _ORDER.get(name, len(_ORDER)))
        return (*(self.forks[name] for name in names), *self.groups)

    def read(self, section: Node) -> None:
        self.findings.each(section.items(), self._entry)

    def read_groups(self, node: Node) -> None:
        if len(node.items()) > limits.FORK_GROUPS:
            raise node.error(f"Groups has more than the limit of {limits.FORK_GROUPS} lists; each is one axis")
        self.groups = self.findings.each(node.items(), self._group) or self.groups

    def _entry(self, entry: Node) -> None:
        if isinstance(entry.value, str) and entry.value.strip().lower() == "auto":
            self.auto = True
            return
        for name, node in entry.mapping("a fork").items():
            if name == "Groups":
                self.read_groups(node)
            elif name == "ProblemSizes":
                self.findings.note(f"{node.where}: ProblemSizes counts only under BenchmarkFinalParameters")
            elif axis := self._axis(name, node, bare=False):
                self.forks[name] = axis

    def _passes_unknown(self, name: str, node: Node) -> bool:
        findings = self.findings
        if name not in findings.newer_names:
            if not _of_another_release(name):
                findings.add(node.error(f"{shortened(name)} is not a solution parameter{did_you_mean(name, _ORDER)}"))
                return False
            findings.spend(1, "parameters that are not known", limits.UNKNOWN_PARAMETERS, node)
            findings.newer_names.add(name)
            findings.ignore("the forks that are not known", name, _ORDER)
        return True

    def _axis(self, name: str, node: Node, bare: bool) -> Axis:
        """`bare` is for an entry of a group, where one value is the rule and a list the exception."""
        values = node.items()
        if name not in _ORDER:
            return ({},) * (1 if bare else max(len(values), 1)) if self._passes_unknown(name, node) else ()
        is_flat = isinstance(node.value, list) and all(isinstance(item.value, str) for item in values)
        if name in _LENGTHS:
            values = [node] if is_flat and (values or name == "MatrixInstruction") else values
        elif bare and name in PARAMETERS and PARAMETERS[name].foreign:
            values = [node]
        if not values:
            self.findings.add(node.error(f"{name} has no values"))
        return tuple(self.findings.each(values, lambda item: _choice(name, item)))

    def _group(self, node: Node) -> Axis:
        if not node.items():
            raise node.error("a group of Groups has no entries")
        choices: list[Mapping[str, Value]] = []
        for entry in node.items():
            axes = [self._axis(name, item, bare=True) for name, item in entry.mapping("an entry of a group").items()]
            self.findings.spend(len(axes) * math.prod(map(len, axes)), "values in Groups", limits.VALUES, entry)
            choices += ({k: v for part in parts for k, v in part.items()} for parts in itertools.product(*axes))
        return tuple(choices)
