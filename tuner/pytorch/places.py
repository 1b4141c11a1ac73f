"""The places in a model where an operation is computed, and how each takes over a module's `forward`.

A place holds no module. So a switched model has no reference cycle, and a copy's places serve the copy.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as hooks

from tuner.pytorch.merged import merge
from tuner.pytorch.records import Operation
from tuner.pytorch.runner import Runner

Forward = Callable[..., Any]  # of the module's own class
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


def is_unobserved(module: Any) -> bool:
    """Whether nothing was added to its calls, so that nothing misses them or sees their results."""
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__)


def _has_global_hooks() -> bool:
    return bool(hooks._global_forward_hooks or hooks._global_forward_pre_hooks)


def _parameters_of(layer: Any) -> list[Any]:
    """Its weight and any bias. Nothing, where pruning or a parametrisation computes one of them."""
    parameters = layer._parameters
    weight, bias = parameters.get("weight"), parameters.get("bias", False)
    if weight is None or bias is False:
        return []
    return [weight] if bias is None else [weight, bias]


class Role:
    """What a switched module does in place of its own `forward`."""

    def forward(self, module: nn.Module, own: Forward, args: Arguments, kwargs: Keywords) -> Any:
        raise NotImplementedError

    def arrange(self, module: nn.Module) -> None:
        """Lays the weights out as the operation needs them: at first, and after each move or copy."""


class LayerRole(Role):
    """Of a layer that takes one tensor."""

    runner: Runner

    def result(self, module: nn.Module, x: Tensor) -> Tensor | None:
        """For an `x` that the runner may run. None leaves the call to PyTorch."""
        raise NotImplementedError

    def forward(self, module: nn.Module, own: Forward, args: Arguments, kwargs: Keywords) -> Any:
        if len(args) == 1 and not kwargs and self.runner.may_run(args[0]):
            result = self.result(module, args[0])
            if result is not None:
                return result
        return own(module, *args, **kwargs)


class Place(Role):
    runner: Runner  # given before the module is switched

    def __init__(self, operation: Operation) -> None:
        self.operation = operation

    def weights(self, module: nn.Module) -> list[Any]:
        raise NotImplementedError


class LinearPlace(Place, LayerRole):
    def weights(self, module: nn.Module) -> list[Any]:
        return _parameters_of(module)

    def result(self, module: nn.Module, x: Tensor) -> Tensor | None:
        return self.runner.run(x, _parameters_of(module))


class ExpertsPlace(Place):
    def weights(self, module: nn.Module) -> list[Any]:
        return [module._parameters.get("gate_up_proj"), module._parameters.get("down_proj")]

    def forward(self, module: nn.Module, own: Forward, args: Arguments, kwargs: Keywords) -> Any:
        if len(args) == 3 and not kwargs and self.runner.may_run(args[0]):
            result = self.runner.run(args[0], [args[1], args[2], *self.weights(module)])
            if result is not None:
                return result
        return own(module, *args, **kwargs)


class FusedPlace(Place):
    """Of a module whose children `names` are projections of one input."""

    def __init__(self, operation: Operation, names: tuple[str, ...]) -> None:
        super().__init__(operation)
        self.names = names

    def _is_member(self, child: Any) -> bool:
        return type(child) is nn.Linear

    def weights(self, module: nn.Module) -> list[Any]:
        """The weights, then the biases. Nothing, if a child was replaced or is observed."""
        weights, biases = [], []
        for name in self.names:
            child = module._modules.get(name)
            if not (self._is_member(child) and is_unobserved(child) and (parameters := _parameters_of(child))):
                return []
            weights.append(parameters[0])
            biases += parameters[1:]
        return [] if _has_global_hooks() else weights + biases

    def arrange(self, module: nn.Module) -> None:
        parameters, count = self.weights(module), len(self.names)
        if count == 1 or not parameters or any(type(one) is not nn.Parameter for one in parameters):
            return
        kinds = {(one.dtype, one.device, one.layout) for one in parameters}
        expected: list[tuple[int, ...]] = [(width, self.operation.inputs) for width in self.operation.widths]
        if self.operation.bias:
            expected += [(width,) for width in self.operation.widths]
        fits = [one.shape for one in parameters] == expected and parameters[0].device.type in ("cpu", "cuda")
        if fits and kinds == {(getattr(torch, self.operation.dtype), parameters[0].device, torch.strided)}:
            merge(parameters[:count])
            if self.operation.bias:
                merge(parameters[count:])


class GatedPlace(FusedPlace):
    """Of a module that computes `down(activation(gate(x)) * up(x))`, and nothing else."""

    def __init__(
        self, operation: Operation, names: tuple[str, ...], down: str, skipped: dict[str, Any], eval_only: bool
    ) -> None:
        super().__init__(operation, names)
        self._down = down
        self._skipped = tuple(skipped.items())  # its other children, such as the activation, with their types
        self._eval_only = eval_only  # in training it does more, such as dropout

    def _is_as_found(self, module: nn.Module) -> bool:
        for name, kind in self._skipped:
            child = module._modules.get(name)
            if type(child) is not kind or not is_unobserved(child):
                return False
            if self._eval_only and child.training:
                return False
        return not (self._eval_only and module.training)

    def forward(self, module: nn.Module, own: Forward, args: Arguments, kwargs: Keywords) -> Any:
        if len(args) == 1 and not kwargs and self.runner.may_run(args[0]) and self._is_as_found(module):
            hidden = self.runner.run(args[0], self.weights(module))
            if hidden is not None:
                return module._modules[self._down](hidden)
        return own(module, *args, **kwargs)


class _Pending:
    """During a call of the parent: the projections that were computed and not yet asked for."""

    parent: nn.Module | None = None
    x: Tensor | None = None
    results: list[Tensor | None] | None = None

    def reset(self, parent: nn.Module | None) -> None:
        self.parent = parent
        self.x = None
        self.results = None


class _ThreadPending(_Pending, threading.local):
    pass


class SharedInputPlace(FusedPlace):
    """The parent's `forward` stays. Its call of the first projection computes all, and the others hand theirs out."""

    def __init__(self, operation: Operation, names: tuple[str, ...]) -> None:
        super().__init__(operation, names)
        self._eager = _ThreadPending()
        self._traced = _Pending()  # torch.compile resolves it while it traces
        self._wasteful = False  # the parent left results unused, as cross-attention may

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedInputPlace":
        clone = SharedInputPlace(self.operation, self.names)
        clone.runner = self.runner
        return clone

    def _is_member(self, child: Any) -> bool:
        return type(child) is nn.Linear or getattr(type(child), "unswitched", None) is nn.Linear

    def forward(self, module: nn.Module, own: Forward, args: Arguments, kwargs: Keywords) -> Any:
        if self._wasteful or torch.is_grad_enabled():  # autograd restricts what may be done to the slices of a result
            return own(module, *args, **kwargs)
        if is_dynamo_compiling():  # with no `try`, inside which it could not break the graph
            self._traced.reset(module)
            result = own(module, *args, **kwargs)
            self._traced.reset(None)
            return result
        pending = self._eager
        pending.parent = module
        try:
            result = own(module, *args, **kwargs)
            if pending.results and any(unused is not None for unused in pending.results):
                self._wasteful = True
            return result
        finally:
            pending.reset(None)

    def projection(self, index: int, x: Tensor) -> Tensor | None:
        pending = self._traced if is_dynamo_compiling() else self._eager
        if pending.parent is None:
            return None
        if index == 0:
            whole = self.runner.run(x, self.weights(pending.parent))
            pending.x = None if whole is None else x
            pending.results = None if whole is None else list(whole.split_with_sizes(self.operation.widths, -1))
        results = pending.results
        if results is None or x is not pending.x:
            return None
        result = results[index]
        results[index] = None
        return result


class Member(LayerRole):
    """One of the projections of a `SharedInputPlace`."""

    def __init__(self, place: SharedInputPlace, index: int) -> None:
        self.runner = place.runner
        self._place = place
        self._index = index

    def result(self, module: nn.Module, x: Tensor) -> Tensor | None:
        return self._place.projection(self._index, x)
