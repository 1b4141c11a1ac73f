"""`Library.matmul` as a PyTorch operator, for `torch.compile`. Importing this registers it."""

from collections.abc import Sequence
from typing import Any

import torch

from tuner.library.api import Library
from tuner.library.arrays import View, data_type, is_raw
from tuner.library.call import OUT, ScalarValues
from tuner.library.request import ARRAYS
from tuner.model.errors import InputError

_INPUTS = ARRAYS[:OUT] + ARRAYS[OUT + 1 : -2]
_SCHEMA = (
    f"(str library, {', '.join(f'Tensor? {name}' for name in _INPUTS)}, float alpha, float? beta, "
    "float[] activation_args, int seed, str? activation, ScalarType? out_dtype) -> Tensor"
)


def _library(name: str) -> Library:
    if name not in Library.loaded:
        raise InputError("the Library that this graph was compiled with is gone; keep a reference to it")
    return Library.loaded[name]


def _matmul(name: str, *arguments: Any) -> Any:
    a, b, *others, alpha, beta, activation_args, seed, activation, out_dtype = arguments
    with torch.no_grad():
        arrays = [a, b, None, *others, None, None]
        result = _library(name)._run(arrays, (alpha, beta, seed, *activation_args), activation, out_dtype)
    return result.contiguous()  # as the compiler was told; only a column-major problem type makes this a copy


def _describe(name: str, a: Any, b: Any, *arguments: Any) -> Any:
    """The result's shape and type. Sizes may be symbols, so nothing here looks at their values."""
    out_dtype = arguments[-1]
    if out_dtype is None:
        views = (View((), (), data_type(x.dtype, what), None, raw=is_raw(x.dtype)) for what, x in (("a", a), ("b", b)))
        dest = _library(name)._dispatcher.result_type(*views)
        out_dtype = getattr(torch, str(dest.numpy))
    return a.new_empty((*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), dtype=out_dtype)


torch.library.define("gemm_tuner::matmul", _SCHEMA, tags=(torch.Tag.needs_fixed_stride_order,))
torch.library.impl("gemm_tuner::matmul", ("cpu", "cuda"), _matmul)
torch.library.register_fake("gemm_tuner::matmul", _describe)


def traced_matmul(name: str, arrays: Sequence[Any], scalars: ScalarValues, activation: str | None, dtype: Any) -> Any:
    a, b, out, *others, aux, amax = arrays
    if aux is not None or amax is not None:
        raise InputError("aux and amax are not taken under torch.compile")
    if torch.is_grad_enabled() and any(array is not None and array.requires_grad for array in arrays):
        raise InputError("an argument requires a gradient, and matmul has none; call it under torch.no_grad()")
    alpha, beta, seed, *activation_args = scalars
    dtype = dtype if out is None else out.dtype
    result = torch.ops.gemm_tuner.matmul(name, a, b, *others, alpha, beta, activation_args, seed, activation, dtype)
    return result if out is None else out.copy_(result)
