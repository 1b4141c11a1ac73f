"""One kind of call, made ready: everything but the addresses and the scalars is settled."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, Self

from tuner.families.registry import family_of
from tuner.library.arrays import Framework, View
from tuner.library.catalog import Pick
from tuner.library.dispatch import ANY_ALIGNMENT
from tuner.library.launcher import Launcher, LauncherForm, address_of, launcher_code
from tuner.library.layouts import LayoutMatch
from tuner.library.runtime import Runtime
from tuner.library.scratch import Scratch
from tuner.model.dtypes import DataType
from tuner.model.errors import DeviceError, InputError
from tuner.model.integers import power_of_two_dividing
from tuner.model.plan import FLAGS, WORKSPACE
from tuner.model.problem import INT4_ZERO_POINT, ProblemType, Scalars
from tuner.runtime.patching import PatchedPlan

ScalarValues = tuple[Any, ...]  # alpha, beta, the seed, then the activation's arguments
DEFAULT_SCALARS: ScalarValues = (1, None, 0)
_WITHOUT_C = Scalars()
_WITH_C = Scalars(beta=1)
_PLAIN = (int, float, type(None))


def _checked_scalars(values: ScalarValues, problem_type: ProblemType, has_c: bool) -> Scalars:
    alpha, beta, seed, *arguments = values
    if not all(isinstance(value, Number) for value in (alpha, beta or 0, *arguments)) or type(seed) is not int:
        raise InputError("alpha, beta, activation_args and seed must be plain numbers")
    if beta and not has_c:
        raise InputError("beta is not 0, so c is needed")
    first, second = (*map(float, arguments), Scalars.activation_a, Scalars.activation_b)[:2]
    scalars = Scalars(complex(alpha), complex(has_c if beta is None else beta), first, second, seed % (1 << 32))
    for value in (scalars.alpha, scalars.beta):
        whole = value.real.is_integer() and abs(value.real) < 1 << 31
        if (value.imag and not problem_type.scalar.is_complex) or (problem_type.scalar.is_integer and not whole):
            raise InputError(f"alpha and beta must be {problem_type.scalar} values, and one is {value:g}")
    return scalars


def _neutral_value(tensor: str, problem_type: ProblemType) -> int:
    """Of a tensor that the kernel has and the call leaves out."""
    if tensor.startswith("zero_points"):
        operand = problem_type.a if tensor.startswith("zero_points_a") else problem_type.b
        return INT4_ZERO_POINT if operand.storage is DataType.I4 else 0
    return 1 if tensor.startswith("scale") else 0


def alignment_of(addresses: Sequence[int]) -> int:
    return min((power_of_two_dividing(address, ANY_ALIGNMENT) for address in addresses), default=ANY_ALIGNMENT)


class Call:
    """`launcher` takes the `given` arrays in their order, and checks nothing but the alignment of their addresses."""

    def __init__(
        self, runtime: Runtime, framework: Framework, match: LayoutMatch, pick: Pick, given: Mapping[str, View]
    ) -> None:
        """The GPU's context must be current."""
        self.framework = framework
        self._runtime = runtime
        self._plan = pick.plan
        self._resized_arguments = family_of(pick.candidate.spec).resized_arguments
        self._problem_type = match.problem.type
        self._has_c = "c" in match.arrays or "c.0" in match.arrays
        self._scratch_sizes = (pick.plan.workspace_bytes, pick.plan.flag_bytes)
        self._scratch_of_stream: dict[int | None, tuple[int, int, Any]] = {}
        addresses, constants = self._addresses(match)
        kernels = runtime.load(pick.step_kernels)
        self._patched = PatchedPlan(runtime.device, runtime.descriptors, pick.plan, kernels, addresses)
        self._patched.set_scalars(_WITH_C if self._has_c else _WITHOUT_C)
        self.scalars = DEFAULT_SCALARS
        self._aligned = tuple(name for name, view in given.items() if view.count > 1)
        form = LauncherForm(
            given=tuple(given),
            makes_result="d" in match.arrays and "out" not in given,
            aligned=self._aligned,
            needs_scratch=any(self._scratch_sizes),
            writes=self._patched.writes,
            steps=len(kernels),
        )
        self._code = launcher_code(form)
        self._scope: dict[str, Any] = {
            **constants,
            "pointer": framework.pointer,
            "low_bits": pick.plan.alignment - 1,
            "current_stream": framework.stream(runtime.index),
            "runtime": runtime,
            "lock": runtime.lock,
            "scratch_for": self._scratch_for,
            "DeviceError": DeviceError,
        }
        self.launcher = self._make_launcher(match.result)

    def _make_launcher(self, result: View) -> Launcher:
        scope: dict[str, Any] = self._scope | self._patched.names()
        scope["make_result"] = self.framework.maker(result)
        scope["launch_in_context"] = self._launch_in_context
        exec(self._code, scope)
        launcher: Launcher = scope["launcher"]
        return launcher

    def resized(self, n: int, result: View) -> Self | None:
        """The same call for another N with as many tiles. None where only the planner can make that."""
        changes = self._resized_arguments(self._plan, n)
        patched = self._patched.with_arguments(changes) if changes else None
        if patched is None:
            return None
        other = copy.copy(self)
        other._patched = patched
        other.launcher = other._make_launcher(result)
        return other

    def _addresses(self, match: LayoutMatch) -> tuple[dict[str, str], dict[str, int]]:
        """The launcher's variable for each buffer of the plan, and the values of those that are constants."""
        variables = {tensor: address_of(name) for tensor, name in match.arrays.items()}
        constants: dict[str, int] = {}
        for name, tensor in match.tensors.items():
            if name in variables:
                continue
            stem, dot, member = name.partition(".")
            if stem == "c":  # beta is 0, so it is never read
                variables[name] = variables[f"d{dot}{member}"]
                continue
            variables[name] = f"at_constant{len(constants)}"
            constants[variables[name]] = self._runtime.scratch.constant(
                purpose=name if tensor.output else "",
                dtype=tensor.dtype,
                value=_neutral_value(name, self._problem_type),
                count=tensor.count,
                capturing=self._runtime.index is not None and self.framework.capturing(),
            )
        variables |= {WORKSPACE: "at_workspace", FLAGS: "at_flags"}
        if not any(self._scratch_sizes):
            constants |= {"at_workspace": 0, "at_flags": 0}
        return variables, constants

    def set_scalars(self, values: ScalarValues) -> None:
        if not all(isinstance(value, _PLAIN) for value in values) or values != self.scalars:
            self._patched.set_scalars(_checked_scalars(values, self._problem_type, self._has_c))
            self.scalars = values

    def alignment(self, addresses: Mapping[str, int]) -> int:
        return alignment_of([addresses[name] for name in self._aligned])

    def _scratch_for(self, stream: int | None) -> tuple[int, int, Any]:
        """The workspace, the flags, and what must be held until the launch."""
        runtime = self._runtime
        if stream and self.framework.capturing():  # the default stream cannot be captured
            return runtime.scratch.for_capture(self.framework, runtime.index, *self._scratch_sizes)
        found = self._scratch_of_stream.get(stream)
        if found is None:
            with self.framework.on(runtime.index):
                runtime.activate()
                found = (*runtime.scratch.for_stream(stream, *self._scratch_sizes), None)
            if stream != Scratch.PER_THREAD_STREAM:
                self._scratch_of_stream[stream] = found
        return found

    def _launch_in_context(self, stream: int | None) -> None:
        """After a failed launch: a new thread has no context, or another GPU is current."""
        with self.framework.on(self._runtime.index):
            self._runtime.activate()
            for launch in self._patched.launches:
                launch(stream)
