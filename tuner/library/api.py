"""`tuner.Library`."""

import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from tuner.library.arguments import given_arrays, parse_keywords, with_matrix_axes
from tuner.library.arrays import framework_of
from tuner.library.call import ScalarValues
from tuner.library.calls import Calls, Resizer
from tuner.library.catalog import Choice, Interval
from tuner.library.request import ARRAYS, Options
from tuner.library.runtime import Runtime
from tuner.library.sources import device_for, load_package, present_target
from tuner.library.weights import QuantizedWeight
from tuner.logic.manifest import Package, unpack
from tuner.model.errors import InputError
from tuner.model.targets import Target

Location = str | os.PathLike[str]


def _current_gpu() -> int | None:
    """PyTorch's or CuPy's current device, where one of them has started."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    return int(cupy.cuda.get_device_id()) if cupy and cupy.cuda.is_available() else None


@contextmanager
def _opening(index: int) -> Iterator[None]:
    """Opening a GPU makes it current, which PyTorch would notice."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        with torch.cuda.device(index):
            yield
    else:
        yield


def _is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


class Library:
    """A campaign's measured kernels, on one device. Threads may share it."""

    _by_name: ClassVar[dict[str, list["weakref.ref[Library]"]]] = defaultdict(list)

    def __init__(self, runtime: Runtime) -> None:
        """Use `load`."""
        self._runtime = runtime
        self._calls = Calls(runtime)
        self._known = self._calls.known
        self._lock = runtime.lock
        # An operator in a compiled graph takes only plain values. The name is the same in every process.
        self.name = f"{runtime.package.manifest.identity()}:{runtime.index}"
        same_name = self._by_name[self.name]
        same_name.append(weakref.ref(self, same_name.remove))

    @classmethod
    def load(cls, path: Location | Sequence[Location], device: int | None = None) -> "Library":
        """From a run folder, or from logic files. `device` is a GPU's index; by default the current one's."""
        paths = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(one) for one in path]
        index = (_current_gpu() or 0) if device is None else device
        with _opening(index):
            package, target = load_package(paths, index)
            return cls._open(package, target, index, paths[0])

    @classmethod
    def _open(cls, package: Package, target: Target, index: int, source: object) -> "Library":
        device = device_for(package, target, index, source)
        return cls(Runtime(package, device, None if target.dialect == "host" else index))

    @classmethod
    def named(cls, name: str) -> "Library":
        """An open library with this `name`."""
        for reference in cls._by_name.get(name, ()):
            library = reference()
            if library is not None and not library._runtime.closed:
                return library
        raise InputError("the Library that this graph was compiled with is closed or gone; keep it open")

    def matmul(
        self,
        a: Any,
        b: Any,
        *,
        out: Any = None,
        c: Any = None,
        bias: Any = None,
        scale_a: Any = None,
        scale_b: Any = None,
        scale_c: Any = None,
        scale_d: Any = None,
        scale_alpha: Any = None,
        metadata: Any = None,
        block_scales_a: Any = None,
        block_scales_b: Any = None,
        zero_points_a: Any = None,
        zero_points_b: Any = None,
        aux: Any = None,
        amax: Any = None,
        offsets: Any = None,
        counts: Any = None,
        gather: Any = None,
        alpha: complex = 1,
        beta: complex | None = None,
        activation: str | None = None,
        activation_args: Sequence[float] = (),
        gate: str | None = None,
        gate_limit: float = 0.0,
        up_offset: float = 0.0,
        int4_encoding: str | None = None,
        out_dtype: Any = None,
        seed: int = 0,
    ) -> Any:
        """`activation(alpha * scale_a * scale_b * scale_alpha * (a @ b) + beta * scale_c * c + bias) * scale_d`.

        The arrays are all NumPy's, PyTorch's or CuPy's, and none is copied. On a GPU the work goes to the current
        stream. `beta` is 1 where `c` is given. `aux` receives the values before the activation, and `amax` the
        largest magnitude before `scale_d`. `metadata` belongs to an operand that `tuner.sparse` compressed.
        A 4-bit or 6-bit operand is a `uint8` array, packed along K; block scales and zero points have its axes.
        With `gate`, "halves" or "interleaved", the result is activation(gate) * up, at half the width.
        `offsets`, `counts` and `gather` are `expert_matmul`'s.
        """
        arrays = (
            a, b, out, c, bias, scale_a, scale_b, scale_c, scale_d, scale_alpha, metadata,
            block_scales_a, block_scales_b, zero_points_a, zero_points_b, aux, amax, offsets, counts, gather,
        )  # fmt: skip
        scalars = (alpha, beta, seed, *activation_args) if len(activation_args) else (alpha, beta, seed)
        options = (activation, out_dtype, gate, gate_limit, up_offset, int4_encoding)
        if _is_compiling():
            return self._trace(arrays, scalars, options)
        return self.call(arrays, scalars, options, may_be_traced=True)

    def call(self, arrays: Sequence[Any], scalars: ScalarValues, options: Any, may_be_traced: bool = False) -> Any:
        """`matmul` for the PyTorch operator: `arrays` are in the order of ARRAYS, and `options` of Options."""
        with self._lock:
            try:
                for known in self._known[arrays[0].shape, arrays[1].shape]:
                    result = known.shortcut(arrays, scalars, options)
                    if result is not None:
                        return result
            except (KeyError, AttributeError, RuntimeError, TypeError, ValueError):
                pass  # a new shape, or a wrong argument that the general path will name
        given = given_arrays(arrays)
        if may_be_traced and framework_of(type(given["a"])).is_traced(given.values()):
            return self._trace(arrays, scalars, options)
        given, restore_axes = with_matrix_axes(given)
        with self._lock:
            return restore_axes(self._calls.run(given, scalars, Options(*options)))

    def _trace(self, arrays: Sequence[Any], scalars: ScalarValues, options: Any) -> Any:
        from tuner.library.torch_op import traced_matmul

        return traced_matmul(self.name, arrays, scalars, options)

    def expert_matmul(
        self, a: Any, b: Any, *, offsets: Any = None, counts: Any = None, gather: Any = None, **keywords: Any
    ) -> Any:
        """`matmul` of each expert's rows of `a` by its matrix of `b`, whose shape is (experts, K, N).

        With `offsets`, `a` is one matrix, sorted by expert, and each offset is where an expert's rows end. With
        `gather` too, row i is `a[gather[i]]`. With `counts`, `a` is (experts, rows, K), and each expert uses its first
        rows. All three are int32 arrays that stay on the device. Rows that belong to no expert are not written.
        """
        if offsets is None and counts is None:
            raise InputError("expert_matmul needs offsets or counts")
        return self.matmul(a, b, offsets=offsets, counts=counts, gather=gather, **keywords)

    def linear(self, x: Any, weight: QuantizedWeight, **keywords: Any) -> Any:
        """`x` times the transpose of a weight from `tuner.quantized`, with `matmul`'s or `expert_matmul`'s keywords."""
        return self.matmul(
            x,
            weight.values,
            block_scales_b=weight.block_scales,
            zero_points_b=weight.zero_points,
            scale_b=weight.scale,
            int4_encoding=weight.int4_encoding,
            **keywords,
        )

    def grouped_matmul(self, a: Sequence[Any], b: Sequence[Any], **keywords: Any) -> list[Any]:
        """`matmul` of each pair, in one launch of a `GroupedGemm`. Each array argument is a list, one for a member."""
        arrays, scalars, options = parse_keywords(a, b, keywords)
        lists = {name: some for name, some in zip(ARRAYS, arrays, strict=True) if some is not None}
        for name, some in lists.items():
            if not isinstance(some, list | tuple) or not some or len(some) != len(a):
                raise InputError(f"{name} must be a list with one array for each member of the group")
        members = [{name: some[number] for name, some in lists.items()} for number in range(len(a))]
        if _is_compiling() or framework_of(type(a[0])).is_traced([*a, *b]):
            raise InputError("grouped_matmul cannot be traced or compiled; expert_matmul can")
        with self._lock:
            return self._calls.run_group(members, scalars, options)

    def explain(self, a: Any, b: Any, *, activation: str | None = None, out_dtype: Any = None, **arrays: Any) -> Choice:
        """Which kernel `matmul` runs for these arguments, and why. It runs nothing."""
        listed, _, options = parse_keywords(a, b, {"activation": activation, "out_dtype": out_dtype, **arrays})
        with self._lock:
            return self._calls.explain(with_matrix_axes(given_arrays(listed))[0], options)

    def intervals(self, a: Any, b: Any, **keywords: Any) -> tuple[Interval, ...]:
        """The dispatch table for calls like this one with any number of rows. Empty where no range was tuned.

        Afterwards a new number of rows needs no allocation, so its first call may be captured in a graph.
        """
        arrays, _, options = parse_keywords(a, b, keywords)
        with self._lock:
            return self._calls.intervals(given_arrays(arrays), options)

    def prepared(self, a: Any, b: Any, **keywords: Any) -> Callable[..., Any]:
        """For `tuner.optimize`: the call as a function of the arrays that were given, in `matmul`'s order.

        It reads only their addresses, so the caller answers for everything else. It returns the result, or None where
        an address is not aligned.
        """
        arrays, scalars, options = parse_keywords(a, b, keywords)
        with self._lock:
            return self._calls.prepare(given_arrays(arrays), scalars, options)

    def resizer(self, a: Any, b: Any, **keywords: Any) -> Resizer:
        """For `tuner.optimize`, after `intervals`: a quicker `prepared` for calls like this one with no scalars.

        It takes the shape of a packed `a` without its last axis, and returns None where only `prepared` can serve that.
        """
        arrays, _, options = parse_keywords(a, b, keywords)
        with self._lock:
            return self._calls.resizer(given_arrays(arrays), options)

    def close(self) -> None:
        """Frees its device memory. Graphs that captured its calls must not replay afterwards."""
        with self._lock:
            self._known.clear()
            self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a library of its own, on the same device. It carries the files, so it needs no folder."""
        self._runtime.check_open()
        return restore_library, (self._runtime.package.files(), self._runtime.index or 0)


def restore_library(files: Mapping[str, bytes], index: int) -> Library:
    """Pickles name this function."""
    source = "a pickled library"
    package = unpack(files)
    with _opening(index):
        return Library._open(package, present_target(package.manifest.target, index, source), index, source)
