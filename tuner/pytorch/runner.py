"""Runs an operation the way that its schedule says: eagerly, in a CUDA graph, or as a custom operator."""

from functools import lru_cache
from threading import get_ident
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from tuner.pytorch.decisions import Schedule, Span
from tuner.pytorch.functions import Functions, Others
from tuner.pytorch.records import Way

_SIZES_KEPT = 1 << 14

# An operator takes only plain values, so it finds its runner by a key that is the same in every process. None is
# dropped: compiled and captured graphs use its kernels after the model is undone or gone.
RUNNERS: dict[str, "Runner"] = {}


def _is_intercepted() -> bool:
    """Whether PyTorch is to see or change each operation: it cannot see into a kernel of ours."""
    return bool(
        torch._C._is_any_autocast_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _direct_way(span: Span, x: Tensor) -> Way | None:
    """Of a call that is not compiled."""
    if span.eager is not span.graph and x.is_cuda and torch.cuda.is_current_stream_capturing():
        return span.graph
    return span.eager


class Runner:
    """Every place that has the operation shares it, and so do copies of the model."""

    def __init__(self, key: str, functions: Functions, schedule: Schedule) -> None:
        self.key = key
        self.functions = functions
        self.schedule = schedule
        self._span_of = lru_cache(_SIZES_KEPT)(self._find_span)
        self._unserved: set[int] = set()  # element counts of the inputs that were left to PyTorch
        self._warm_threads: set[int] = set()
        # Tuples of numbers, since torch.compile guards each value that it reads.
        self._compiled_spans = tuple((span.low, span.high) for span in schedule.spans if span.compiled)
        self._dynamic_range = schedule.dynamic

    def __deepcopy__(self, memo: dict[int, Any]) -> "Runner":
        return self

    def _find_span(self, elements: int) -> Span | None:
        return self.schedule.at(elements // self.functions.inputs)

    def may_run(self, x: Any) -> bool:
        """The test before `run`. Its first lines are all that a call pays at a size where PyTorch won."""
        if type(x) is not Tensor:
            return False
        if is_dynamo_compiling():
            return True
        elements = x.numel()
        if elements in self._unserved or torch._C._is_tracing():  # under jit.trace, sizes are tensors
            return False
        span = self._span_of(elements)
        if span is None:
            self._unserved.add(elements)
            return False
        return _direct_way(span, x) is not None

    def run(self, x: Tensor, others: Others) -> Tensor | None:
        """For an `x` that `may_run` accepts. None leaves the call to PyTorch."""
        if x.is_nested or x.dim() < 2 or x.shape[-1] != self.functions.inputs:
            return None
        if is_dynamo_compiling():
            return self._traced(x, others)
        span = self._span_of(x.numel())
        if span is None or _is_intercepted() or not self.functions.accepts(x, others):
            return None
        way = _direct_way(span, x)
        if way is not span.graph and get_ident() not in self._warm_threads:
            # This call may be the warm-up for a capture, during which PyTorch could not start its own library.
            self._warm_threads.add(get_ident())
            self.functions.original(x, others)
        return self._compute(way, x, others)

    def _compute(self, way: Way | None, x: Tensor, others: Others) -> Tensor | None:
        if way is None:
            return None
        return self.functions.tuned(x, others) if way is Way.LIBRARY else self.functions.merged(x, others)

    def _wins_when_compiled(self, tokens: int) -> bool:
        from torch.fx.experimental.symbolic_shapes import guard_or_false, has_static_value

        if has_static_value(tokens):
            return any(low <= tokens <= high for low, high in self._compiled_spans)
        if self._dynamic_range is None:
            return False
        low, high = self._dynamic_range  # a guard for each span would compile the model again and again
        return bool(guard_or_false(tokens >= low) and guard_or_false(tokens <= high))

    def _traced(self, x: Tensor, others: Others) -> Tensor | None:
        """Where PyTorch won, the graph gets no operator, and is the graph that it was before."""
        # In PyTorch 2.10, is_exporting() is also true under torch.compile.
        if torch.compiler._is_exporting_flag or torch._C._is_any_autocast_enabled():
            return None
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return None
        if not (self.functions.accepts(x, others) and self._wins_when_compiled(x.numel() // self.functions.inputs)):
            return None
        return torch.ops.gemm_tuner.run.default(x, list(others), self.key)

    def as_operator(self, x: Tensor, others: Others) -> Tensor:
        """The compiled graph's guards have made the checks."""
        span = self._span_of(x.numel())
        result = None if span is None else self._compute(span.in_operator, x, others)
        return self.functions.original(x, others) if result is None else result


def _run(x: Tensor, others: Others, key: str) -> Tensor:
    return RUNNERS[key].as_operator(x, others)


def _describe(x: Tensor, others: Others, key: str) -> Tensor:
    return x.new_empty((*x.shape[:-1], RUNNERS[key].functions.operation.outputs))


def _nothing(x: Tensor, others: Others, key: str) -> Tensor:
    """Its time is what being an operator costs. The empty result stands for a compiled graph's checks of a result."""
    return x.new_empty(0)


_OPERATORS = torch.library.Library("gemm_tuner", "FRAGMENT")
for _name, _function in (("run", _run), ("nothing", _nothing)):
    _OPERATORS.define(f"{_name}(Tensor x, Tensor[] others, str key) -> Tensor", tags=(torch.Tag.needs_exact_strides,))
    _OPERATORS.impl(_name, _function, "CPU")
    _OPERATORS.impl(_name, _function, "CUDA")
torch.library.register_fake("gemm_tuner::run", _describe, lib=_OPERATORS)
