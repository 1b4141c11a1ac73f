"""`tuner.Library`."""

import os
import sys
import threading
import uuid
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from tuner.library.arrays import Framework, data_type, framework_of
from tuner.library.call import OUT, Call, Runtime, ScalarValues
from tuner.library.catalog import Choice
from tuner.library.dispatch import ANY_ALIGNMENT, Dispatcher
from tuner.library.readings import ARRAYS, Request
from tuner.library.scratch import Scratch
from tuner.library.sources import device_for, load_package
from tuner.model.activations import Activation
from tuner.model.errors import DeviceError, InputError
from tuner.model.integers import power_of_two_dividing

Location = str | os.PathLike[str]
_CALLS_KEPT = 4096


def _current_gpu() -> int | None:
    """PyTorch's or CuPy's current device, where one of them has started."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    return int(cupy.cuda.get_device_id()) if cupy and cupy.cuda.is_available() else None


class Library:
    """A campaign's measured kernels, on one device. Threads may share it."""

    # An operator in a compiled graph can take only plain values, so it finds its library by name.
    loaded: ClassVar["WeakValueDictionary[str, Library]"] = WeakValueDictionary()

    def __init__(self, runtime: Runtime) -> None:
        """Use `load`."""
        self._runtime: Runtime | None = runtime
        self._dispatcher = Dispatcher(runtime.package.manifest, runtime.device.info.target)
        self._calls: dict[Hashable, Call] = {}
        self._lock = threading.Lock()
        self._name = uuid.uuid4().hex
        self.loaded[self._name] = self

    @classmethod
    def load(cls, path: Location | Sequence[Location], device: int | None = None) -> "Library":
        """From a run folder, or from logic files. `device` is a GPU's index; by default the current one's."""
        paths = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(one) for one in path]
        index, torch = (_current_gpu() or 0) if device is None else device, sys.modules.get("torch")
        # Opening a GPU makes it current, which PyTorch would notice.
        with torch.cuda.device(index) if torch and torch.cuda.is_initialized() else nullcontext():
            package, target = load_package(paths, index)
            opened = device_for(package, target, index, paths[0])
            return cls(Runtime(package, opened, None if target.dialect == "host" else index, Scratch(opened), []))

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
        aux: Any = None,
        amax: Any = None,
        alpha: complex = 1,
        beta: complex | None = None,
        activation: str | None = None,
        activation_args: Sequence[float] = (),
        out_dtype: Any = None,
        seed: int = 0,
    ) -> Any:
        """`activation(alpha * scale_a * scale_b * scale_alpha * (a @ b) + beta * scale_c * c + bias) * scale_d`.

        The arrays are all NumPy's, PyTorch's or CuPy's, and none is copied. On a GPU the work goes to the current
        stream. `beta` is 1 where `c` is given. `aux` receives the values before the activation, and `amax` the
        largest magnitude before `scale_d`.
        """
        arrays = [a, b, out, c, bias, scale_a, scale_b, scale_c, scale_d, scale_alpha, aux, amax]
        scalars = (alpha, beta, tuple(activation_args), seed)
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            from tuner.library.torch_op import traced_matmul

            return traced_matmul(self._name, arrays, scalars, activation, out_dtype)
        return self._run(arrays, scalars, activation, out_dtype)

    def explain(self, a: Any, b: Any, *, activation: str | None = None, out_dtype: Any = None, **arrays: Any) -> Choice:
        """Which kernel `matmul` runs for these arrays, and why. It runs nothing."""
        if unknown := arrays.keys() - {*ARRAYS, "alpha", "beta", "activation_args", "seed"}:
            raise InputError(f"matmul takes no {', '.join(sorted(unknown))}")
        given = [a, b, *(arrays.get(name) for name in ARRAYS[2:])]
        framework = framework_of(type(a))
        request = self._request(framework, given, activation, out_dtype)
        addresses = [framework.pointer(x) for x, name in zip(given, ARRAYS, strict=True) if _is_large(request, name)]
        with self._lock:
            return self._dispatcher.choose(request, _alignment(addresses))[1].choice

    def close(self) -> None:
        """Frees its device memory. Graphs that captured its calls must not replay afterwards."""
        with self._lock:
            if self._runtime:
                self._calls.clear()
                self._runtime.scratch.close()
                self._runtime = None

    def _open_runtime(self) -> Runtime:
        if self._runtime is None:
            raise InputError("this library is closed")
        return self._runtime

    def _request(self, framework: Framework, arrays: Sequence[Any], activation: str | None, out_dtype: Any) -> Request:
        runtime, views = self._open_runtime(), {}
        for name, array in zip(ARRAYS, arrays, strict=True):
            if array is not None or name in ("a", "b"):
                if not isinstance(array, framework.array_type):
                    raise InputError(f"{name} must be a {framework.name} array, as a is, not a {type(array).__name__}")
                view = views[name] = framework.view(array, name)
                if view.device != runtime.index:
                    there, here = ("the host" if at is None else f"GPU {at}" for at in (view.device, runtime.index))
                    target = runtime.package.manifest.target
                    raise InputError(f"{name} is on {there}, and this {target} library is loaded on {here}")
        word = str(activation or "none").upper()
        if word not in Activation.__members__:
            raise InputError(f"{activation!r} is not an activation; there are {', '.join(map(str, Activation))}")
        dest = None if out_dtype is None else data_type(out_dtype, "out_dtype")
        return Request(views, Activation[word], dest or (views["out"].dtype if "out" in views else None))

    def _prepare(self, key: Hashable, framework: Framework, request: Request, alignment: int) -> Call:
        runtime = self._open_runtime()
        reading, pick = self._dispatcher.choose(request, alignment)
        with framework.on(runtime.index):
            runtime.activate()
            call = Call(runtime, framework, reading, pick)
        if len(self._calls) >= _CALLS_KEPT:
            del self._calls[next(iter(self._calls))]
        self._calls[key] = call
        return call

    def _run(self, arrays: list[Any], scalars: ScalarValues, activation: str | None, out_dtype: Any) -> Any:
        """All of this is the host time of every call: it looks up, allocates the result, and writes addresses."""
        framework = framework_of(type(arrays[0]))
        signature, pointer = framework.signature, framework.pointer
        with self._lock:
            try:
                key = activation, out_dtype, framework.needs_gradients(), *[x is None or signature(x) for x in arrays]
                call = self._calls.get(key)
            except (AttributeError, RuntimeError, TypeError):
                self._request(framework, arrays, activation, out_dtype)  # names the argument that is wrong
                raise
            if call is None:
                request = self._request(framework, arrays, activation, out_dtype)
                call = self._prepare(key, framework, request, ANY_ALIGNMENT)
            if arrays[OUT] is None:
                arrays[OUT] = call.make_result()
            addresses = [pointer(arrays[place]) for place in call.places]
            low_bits = 0
            for at in call.aligned:
                low_bits |= addresses[at]
            if low_bits & call.low_bits:
                alignment = _alignment([low_bits])
                call = self._calls.get((key, alignment)) or self._prepare(
                    (key, alignment), framework, self._request(framework, arrays, activation, out_dtype), alignment
                )
                addresses = [pointer(arrays[place]) for place in call.places]
            if addresses[call.result_at] in addresses[:2] and call.does_work:
                raise InputError("out must not be a or b")
            try:
                call.launch(addresses, scalars)
            except DeviceError:
                runtime = self._open_runtime()
                with framework.on(runtime.index):  # a new thread has no context, or another GPU is the current one
                    runtime.activate()
                    call.launch(addresses, scalars)
        return arrays[OUT]


def _is_large(request: Request, name: str) -> bool:
    return name in request.views and request.views[name].count > 1


def _alignment(addresses: Sequence[int]) -> int:
    return min((power_of_two_dividing(address, ANY_ALIGNMENT) for address in addresses), default=ANY_ALIGNMENT)
