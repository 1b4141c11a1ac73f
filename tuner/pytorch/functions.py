"""The ways to compute an operation, as functions of tensors.

Each takes the input `x` and a list `others`. For projections, that is the weights and then the biases. For experts, it
is each token's choices, their routing weights, and the two weights of all the experts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tuner.library.api import Library
from tuner.library.calls import Resizer
from tuner.model.errors import InputError, TunerError
from tuner.pytorch.merged import merged_of
from tuner.pytorch.records import Kind, Operation
from tuner.pytorch.routing import Routing

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": partial(functional.gelu, approximate="tanh"),
}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_SHAPES_KEPT = 4096

Others = Sequence[Any]


def apply_gate(activation: str, halves: Tensor) -> Tensor:
    gate, up = halves.chunk(2, dim=-1)
    return ACTIVATIONS[activation](gate) * up


class Functions(ABC):
    def __init__(self, operation: Operation, device: torch.device) -> None:
        self.operation = operation
        self.device = device
        self.dtype: torch.dtype = getattr(torch, operation.dtype)
        self.inputs = operation.inputs
        self.table_tops: tuple[int, ...] = ()  # token counts after which the library may take another kernel
        self._library: Library | None = None
        self._gate = {"gate": "halves", "activation": operation.activation} if operation.activation else {}
        self._prepared: dict[torch.Size, Any] = {}  # the library's calls, by the shape of x

    def is_plain(self, tensor: Any, dtype: torch.dtype) -> bool:
        """Whether a kernel may read its memory, with nothing to tell autograd."""
        return bool(
            type(tensor) in _PLAIN_TYPES
            and tensor.dtype == dtype
            and tensor.device == self.device
            and tensor.layout == torch.strided
            and tensor.is_contiguous()
            and not (tensor.requires_grad and torch.is_grad_enabled())
        )

    def _as_operand(self, weight: Tensor) -> Tensor:
        return weight if self.operation.transposed else weight.mT

    def _prepare(self, shape: torch.Size, make: Callable[[Library], Any]) -> Any:
        """False where the library has no kernel for the call."""
        prepared = False
        if self._library is not None:
            with suppress(TunerError):
                prepared = make(self._library)
        if len(self._prepared) >= _SHAPES_KEPT:
            self._prepared.clear()
        self._prepared[shape] = prepared
        return prepared

    @abstractmethod
    def use_library(self, library: Library, weights: Others, folder: Path) -> None:
        """Loads the kernels, if the library has any for this operation. `weights` are those of any one place."""

    @abstractmethod
    def accepts(self, x: Tensor, others: Others) -> bool:
        """Whether the arguments are what was measured. torch.compile traces this."""

    @abstractmethod
    def original(self, x: Tensor, others: Others) -> Tensor:
        """PyTorch's own calls, for any arguments."""

    @abstractmethod
    def tuned(self, x: Tensor, others: Others) -> Tensor | None:
        """None where no kernel takes the call."""

    def merged(self, x: Tensor, others: Others) -> Tensor | None:
        return None

    @abstractmethod
    def compiled_bound(self, x: Tensor, others: Others) -> Callable[[], object]:
        """A call that torch.compile cannot beat: the same GEMMs, with the least work around them. It is only timed."""


class Projections(Functions):
    """One or more projections of `x`, side by side in the result, or gated."""

    def __init__(self, operation: Operation, device: torch.device) -> None:
        super().__init__(operation, device)
        self._count = len(operation.widths)
        shapes: list[tuple[int, ...]] = [(width, operation.inputs) for width in operation.widths]
        if operation.transposed:
            shapes = [shape[::-1] for shape in shapes]
        if operation.bias:
            shapes += [(width,) for width in operation.widths]
        self._shapes = tuple(shapes)
        self._resized: Resizer = lambda rows: None

    def use_library(self, library: Library, weights: Others, folder: Path) -> None:
        if whole := self._whole(weights):
            weight, bias = whole
            with suppress(InputError):
                x = weight.new_empty((1, self.inputs))
                intervals = library.intervals(x, self._as_operand(weight), bias=bias, **self._gate)
                self.table_tops = tuple(interval.high for interval in intervals)
                self._resized = library.resizer(x, self._as_operand(weight), bias=bias, **self._gate)
        self._library = library if self.table_tops else None

    def accepts(self, x: Tensor, others: Others) -> bool:
        if len(others) != len(self._shapes) or not self.is_plain(x, self.dtype):
            return False
        for tensor, shape in zip(others, self._shapes):  # noqa: B905  (strict=True costs 0.2 us)
            if not self.is_plain(tensor, self.dtype) or tensor.shape != shape:
                return False
        return True

    def _whole(self, others: Others) -> tuple[Tensor, Tensor | None] | None:
        """The weight and the bias of all the projections together."""
        weight = merged_of(others[: self._count])
        if weight is None:
            return None
        if not self.operation.bias:
            return weight, None
        bias = merged_of(others[self._count :])
        return None if bias is None else (weight, bias)

    def separately(self, x: Tensor, others: Others) -> list[Tensor]:
        biases = others[self._count :] or [None] * self._count
        if self.operation.transposed:
            flat = torch.addmm(biases[0], x.view(-1, self.inputs), others[0])
            return [flat.view(*x.shape[:-1], -1)]
        return [functional.linear(x, weight, bias) for weight, bias in zip(others, biases, strict=False)]

    def original(self, x: Tensor, others: Others) -> Tensor:
        results = self.separately(x, others)
        if self.operation.kind is Kind.GATED:
            gate, up = results if self._count == 2 else results[0].chunk(2, dim=-1)
            return ACTIVATIONS[self.operation.activation](gate) * up
        return results[0] if self._count == 1 else torch.cat(results, dim=-1)

    def _new_call(self, x: Tensor, weight: Tensor, bias: Tensor | None, library: Library) -> Any:
        return self._resized(x.shape[:-1]) or library.prepared(x, self._as_operand(weight), bias=bias, **self._gate)

    def tuned(self, x: Tensor, others: Others) -> Tensor | None:
        whole = self._whole(others)
        if whole is None:
            return None
        weight, bias = whole
        multiply = self._prepared.get(x.shape)
        if multiply is None:
            multiply = self._prepare(x.shape, partial(self._new_call, x, weight, bias))
        if not multiply:
            return None
        return multiply(x, weight) if bias is None else multiply(x, weight, bias)

    def merged(self, x: Tensor, others: Others) -> Tensor | None:
        whole = self._whole(others) if self._count > 1 else None
        if whole is None:
            return None
        result = functional.linear(x, *whole)
        return apply_gate(self.operation.activation, result) if self._gate else result

    def compiled_bound(self, x: Tensor, others: Others) -> Callable[[], object]:
        biases = others[self._count :]
        operands = [self._as_operand(weight) for weight in others[: self._count]]
        if biases:
            products = [partial(torch.addmm, bias, x, operand) for bias, operand in zip(biases, operands, strict=True)]
        else:
            products = [partial(torch.mm, x, operand) for operand in operands]

        def call() -> object:
            results = [product() for product in products]
            if not self._gate:
                return results
            # One kernel that reads both halves and writes one stands for the fused activation and product.
            halves = results if self._count == 2 else results[0].view(2, -1).unbind()
            return torch.mul(*halves)

        return call


class Experts(Functions):
    """Four launches: the sort, a gated GEMM that gathers its rows, the down projection, and the weighted sum."""

    def __init__(self, operation: Operation, device: torch.device) -> None:
        super().__init__(operation, device)
        self._routing: Routing | None = None
        self._top_k = operation.top_k
        matrices = [(operation.width, operation.inputs), (operation.inputs, operation.width // 2)]
        if operation.transposed:
            matrices = [(columns, rows) for rows, columns in matrices]
        self._shapes = tuple((operation.experts, *matrix) for matrix in matrices)

    def use_library(self, library: Library, weights: Others, folder: Path) -> None:
        gate_up, down = map(self._as_operand, weights)
        offsets = gate_up.new_zeros(self.operation.experts, dtype=torch.int32)
        x = gate_up.new_empty((1, self.inputs))
        hidden = gate_up.new_empty((self._top_k, self.operation.width // 2))
        try:
            first = library.intervals(x, gate_up, offsets=offsets, gather=offsets.new_zeros(self._top_k), **self._gate)
            second = library.intervals(hidden, down, offsets=offsets)
        except InputError:
            return
        if first and second:
            end = min(first[-1].high, second[-1].high)
            tops = {interval.high // self._top_k for interval in (*first, *second) if interval.high <= end}
            self.table_tops = tuple(sorted(tops))
            self._routing = Routing(self.operation, self.device, folder)
            self._library = library

    def accepts(self, x: Tensor, others: Others) -> bool:
        choices, weights, gate_up, down = others
        return (
            self.is_plain(x, self.dtype)
            and self.is_plain(choices, torch.int64)
            and (self.is_plain(weights, self.dtype) or self.is_plain(weights, torch.float32))
            and self.is_plain(gate_up, self.dtype)
            and self.is_plain(down, self.dtype)
            and x.dim() == 2
            and choices.shape == (x.shape[0], self._top_k)
            and weights.shape == choices.shape
            and gate_up.shape == self._shapes[0]
            and down.shape == self._shapes[1]
        )

    def original(self, x: Tensor, others: Others) -> Tensor:
        from transformers.integrations.moe import grouped_mm_experts_forward

        choices, weights, gate_up, down = others
        module = SimpleNamespace(
            num_experts=self.operation.experts,
            gate_up_proj=gate_up,
            down_proj=down,
            has_gate=True,
            has_bias=False,
            is_transposed=self.operation.transposed,
            _apply_gate=partial(apply_gate, self.operation.activation),
        )
        return grouped_mm_experts_forward(module, x, choices, weights)

    def tuned(self, x: Tensor, others: Others) -> Tensor | None:
        if self._routing is None:
            return None
        choices, weights, gate_up, down = others
        offsets, row_tokens, choice_rows = self._routing.sort(choices)

        def prepare_both(library: Library) -> tuple[Any, Any]:
            hidden = x.new_empty((len(row_tokens), self.operation.width // 2))
            return (
                library.prepared(x, self._as_operand(gate_up), offsets=offsets, gather=row_tokens, **self._gate),
                library.prepared(hidden, self._as_operand(down), offsets=offsets),
            )

        prepared = self._prepared.get(x.shape)
        if prepared is None:
            prepared = self._prepare(x.shape, prepare_both)
        if not prepared:
            return None
        multiply_gated, multiply_down = prepared
        hidden = multiply_gated(x, gate_up, offsets, row_tokens)
        rows = None if hidden is None else multiply_down(hidden, down, offsets)
        return None if rows is None else self._routing.combine(rows, choices, choice_rows, weights)

    def compiled_bound(self, x: Tensor, others: Others) -> Callable[[], object]:
        choices = others[0].flatten()
        gate_up, down = map(self._as_operand, others[2:])
        tokens = choices.argsort() // self._top_k
        offsets = choices.bincount(minlength=self.operation.experts).cumsum(0, dtype=torch.int32)

        def call() -> object:
            choices.sort()
            halves = functional.grouped_mm(x.index_select(0, tokens), gate_up, offs=offsets)
            hidden = torch.mul(*halves.view(2, len(tokens), -1).unbind())
            return functional.grouped_mm(hidden, down, offs=offsets).view(len(x), self._top_k, -1).sum(1)

        return call


def functions_for(operation: Operation, device: torch.device) -> Functions:
    return Experts(operation, device) if operation.kind is Kind.EXPERTS else Projections(operation, device)
