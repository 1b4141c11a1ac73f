"""A solution parameter's name and values, as configs of every dialect write them."""

import re
from contextlib import suppress

from tuner.config.node import Node, did_you_mean, shortened
from tuner.model.errors import InputError
from tuner.model.foreign_parameters import TENSORS
from tuner.model.parameters import PARAMETERS, Parameter, Value

# Of the parameters whose value is a list of numbers.
LENGTHS: dict[str, tuple[int, ...]] = {
    **{name: (len(row.default),) for name, row in PARAMETERS.items() if isinstance(row.default, tuple)},
    "MatrixInstruction": (0, 2, 4, 9),
}
_FOR_BOTH = ("VectorWidth", "GlobalReadVectorWidth", "LdsBlockSizePerPad", "LdsPad")
# Classic names, and the parameters that each sets.
CLASSIC_NAMES = {
    **{stem: (f"{stem}A", f"{stem}B") for stem in _FOR_BOTH},
    **{f"GlobalLoadVectorWidth{side}": (f"GlobalReadVectorWidth{side}",) for side in "AB"},
}
NAMES = (*CLASSIC_NAMES, *PARAMETERS)  # a name of one operand comes after, and so overrides, the name of both
_MOST_LISTED = 15  # of a parameter's values, in a message
_FIRST_WORD = re.compile(r"[A-Z][a-z]{2,}|[A-Z]{2,}?(?=[A-Z][a-z]|$)")
_FIRST_WORDS = frozenset(word[0] for word in map(_FIRST_WORD.match, NAMES) if word)
_STEERING = (*CLASSIC_NAMES, *(name for name, parameter in PARAMETERS.items() if parameter.values or name in LENGTHS))


def describe_values(parameter: Parameter) -> str:
    values = parameter.values
    if parameter.name in LENGTHS:
        return " or ".join(", ".join(map(str, LENGTHS[parameter.name])).rsplit(", ", 1)) + " positive numbers"
    if values is None:
        return "any value"
    if isinstance(parameter.default, bool):
        return "true, false"
    if len(values) <= _MOST_LISTED or isinstance(parameter.default, str):
        return ", ".join(str(value) or '""' for value in values)
    return f"{min(values)} to {max(values)}"


def of_another_release(name: str) -> bool:
    """Tensile gains parameters every month. They start like a known one, or are a known one for another tensor."""
    stems = (name.removesuffix(tensor) for tensor in TENSORS if len(tensor) > 1 and name.endswith(tensor))
    if any(f"{stem}A" in NAMES for stem in stems):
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
    default = parameter.default
    allowed = parameter.values or ()
    if name == "MatrixInstruction" and node.flow() == "[-1]":
        return ()
    if isinstance(default, tuple):
        numbers = tuple(item.integer(f"each number of {name}", 1, 1024) for item in node.items())
        if len(numbers) not in LENGTHS[name]:
            raise node.error(f"{name} takes {describe_values(parameter)}, not {shortened(node.flow())}")
        return numbers
    if isinstance(default, bool):
        return node.boolean(name)
    if isinstance(default, str):
        return node.word(name, [str(word) for word in allowed]) if allowed else node.text(name)
    if isinstance(default, float):
        return node.number(name)
    # Python takes False and True for 0 and 1, and so does Tensile. For a depth or a split count they are a slip.
    value = node.integer(name, or_boolean=0 in allowed and name != "GlobalSplitU")
    if allowed and value not in allowed:
        if value == -1:  # automatic, which later releases allow for more and more parameters
            return default
        raise node.error(f"{name} cannot be {value}; it takes {describe_values(parameter)}")
    return value


def read_choice(name: str, node: Node) -> dict[str, Value]:
    """One value of a fork, under each parameter that the name sets."""
    targets = CLASSIC_NAMES.get(name, (name,))
    parameter = PARAMETERS[targets[0]]
    if parameter.values is not None or name in LENGTHS:
        return dict.fromkeys(targets, _typed(parameter, name, node))
    with suppress(InputError):
        if not parameter.foreign:
            return {name: _typed(parameter, name, node)}
    return {name: _untyped(node)}
