"""Gives a module a role, by making it an instance of a subclass of its class.

Its parameters, children, hooks and name stay. A `forward` set on the instance would do the same, but it would make a
reference cycle, and shallow copies such as `DataParallel`'s would call the module that they were copied from.
"""

import copy
import copyreg
from collections.abc import Iterator
from functools import cache
from typing import Any

from torch import nn
from torch.nn import functional

from tuner.pytorch.places import Member, Place, Role, SharedInputPlace

_ROLE = "_gemm_tuner_role"
_LINEAR_FORWARD = nn.Linear.forward


def _linear_forward(self: Any, input: Any) -> Any:
    """It finds the parameters sooner than `nn.Linear` does, which pays for asking the role where PyTorch runs."""
    role = self._gemm_tuner_role
    if role is not None and role.runner.may_run(input):
        result = role.result(self, input)
        if result is not None:
            return result
    parameters = self._parameters
    if nn.Linear.forward is _LINEAR_FORWARD and "weight" in parameters and "bias" in parameters:
        return functional.linear(input, parameters["weight"], parameters["bias"])
    return nn.Linear.forward(self, input)


@cache
def _switched_class(base: Any) -> type:
    class Switched(base):  # type: ignore[misc]
        unswitched = base
        _gemm_tuner_role: Any = None

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            role = self._gemm_tuner_role
            if role is None:
                return base.forward(self, *args, **kwargs)
            return role.forward(self, base.forward, args, kwargs)

        def _arranged(self) -> Any:
            if self._gemm_tuner_role is not None:
                self._gemm_tuner_role.arrange(self)
            return self

        def _apply(self, *args: Any, **kwargs: Any) -> Any:
            """What `to`, `cuda`, `half` and their like call."""
            return base._apply(self, *args, **kwargs)._arranged()

        def __deepcopy__(self, memo: dict[int, Any]) -> Any:
            clone = memo[id(self)] = object.__new__(type(self))
            clone.__setstate__(copy.deepcopy(base.__getstate__(self), memo))
            return clone._arranged()

        def __reduce_ex__(self, protocol: object) -> Any:
            """A pickle holds the module as it was, so it loads with no tuner."""
            state = {name: value for name, value in base.__getstate__(self).items() if name != _ROLE}
            return copyreg._reconstructor, (base, object, None), state  # type: ignore[attr-defined]

        def __prepare_scriptable__(self) -> Any:
            """TorchScript compiles the module as it was."""
            unswitch(self)
            return self

    Switched.forward.__wrapped__ = base.forward  # type: ignore[attr-defined]  # for inspect.signature
    if base is nn.Linear:
        Switched.forward = _linear_forward  # type: ignore[method-assign]
    Switched.__name__ = base.__name__
    Switched.__qualname__ = base.__qualname__
    Switched.__module__ = base.__module__
    return Switched


def can_switch(module: nn.Module) -> bool:
    """Not where something else has changed how it is called or copied."""
    return "forward" not in vars(module) and not hasattr(module, "__deepcopy__")


def _give_role(module: nn.Module, role: Role) -> None:
    base: Any = type(module)
    module.__class__ = _switched_class(base)
    setattr(module, _ROLE, role)


def switch(module: nn.Module, place: Place) -> list[nn.Module]:
    """Returns the modules that it changed."""
    roles: list[tuple[nn.Module, Role]] = [(module, place)]
    if isinstance(place, SharedInputPlace):
        roles += [(module.get_submodule(name), Member(place, index)) for index, name in enumerate(place.names)]
    for one, role in roles:
        _give_role(one, role)
    return [one for one, _ in roles]


def unswitch(module: nn.Module) -> None:
    vars(module).pop(_ROLE, None)
    if base := vars(type(module)).get("unswitched"):  # not so where a parametrisation has derived another class
        module.__class__ = base


def places_of(model: nn.Module) -> Iterator[tuple[nn.Module, Place]]:
    """Those that are switched."""
    for module in model.modules():
        if isinstance(role := vars(module).get(_ROLE), Place):
            yield module, role
