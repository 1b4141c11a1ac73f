"""Common parameters, fork parameters and `Groups`, as the axes of a grid."""

from tuner.config.document import Node, did_you_mean
from tuner.model.config import Axis
from tuner.model.parameters import PARAMETERS, Parameter, Value

_LENGTHS = {"MatrixInstruction": (0, 4, 9), "WorkGroup": (3,), "ThreadTile": (2,), "ClusterShape": (3,)}


def _parameter(name: str, node: Node) -> Parameter:
    if name not in PARAMETERS:
        raise node.error(f"{name} is not a solution parameter{did_you_mean(name, PARAMETERS)}")
    return PARAMETERS[name]


def _value(parameter: Parameter, node: Node) -> Value:
    name, default, allowed = parameter.name, parameter.default, parameter.values
    value: Value
    if isinstance(default, tuple):
        value = tuple(item.integer(name) for item in node.items())
        if len(value) not in _LENGTHS[name] or min(value, default=1) < 1:
            raise node.error(
                f"{name} takes {' or '.join(map(str, _LENGTHS[name]))} positive numbers, not {list(value)}"
            )
    elif isinstance(default, bool):
        value = node.boolean(name)
    elif isinstance(default, int):
        value = node.integer(name, or_boolean=allowed is None or len(allowed) <= 4)
    elif isinstance(default, float):
        value = node.number(name)
    else:
        value = next((word for word in allowed or () if str(word).lower() == node.text(name).lower()), node.text(name))
    if allowed is not None and value not in allowed:
        legal = ", ".join(map(str, allowed)) if len(allowed) < 16 else f"{allowed[0]} to {allowed[-1]}"
        raise node.error(f"{name} cannot be {value}; it takes {legal}")
    return value


def read_axes(*sections: Node) -> tuple[Axis, ...]:
    """A later section, or a later repeat of a name, replaces an earlier one."""
    forks: dict[str, Axis] = {}
    groups: list[Axis] = []
    for entry in (entry for section in sections for entry in section.items()):
        for name, node in entry.mapping("a fork").items():
            if name == "Groups":
                groups = [
                    tuple(
                        {
                            key: _value(_parameter(key, item), item)
                            for key, item in choice.mapping("a group's entry").items()
                        }
                        for choice in group.items()
                    )
                    for group in node.items()
                ]
                continue
            parameter = _parameter(name, node)
            if not node.items():
                raise node.error(f"{name} has no values")
            forks[name] = tuple({name: _value(parameter, item)} for item in node.items())
    return (*(forks[name] for name in PARAMETERS if name in forks), *groups)
