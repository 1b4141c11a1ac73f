"""A call that has run once, as a function with no loop: Python's loops and frames would be most of its host time.

The function does what `Call.launch` does, and returns the result. Wherever anything is out of the ordinary it returns
None before it launches, and the general path takes over. Its source holds only fixed names and integers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tuner.library.request import ARRAYS
from tuner.model.errors import DeviceError
from tuner.runtime.patching import PatchedPlan

Shortcut = Callable[..., Any]

_SOURCE = """
def shortcut({arrays}, scalars, activation, out_dtype):
    if not (type(a) is array_type and {presence} and activation == its_activation and out_dtype is its_dtype):
        return None
    if scalars != state.scalars or not accepts({given}):
        return None
    stream = current_stream()
    {prepare}
    try:
        {launch}
    except DeviceError:
        return None
    return out
"""


def make_shortcut(
    patched: PatchedPlan,
    given: Sequence[str],
    tensors: Sequence[str],
    aligned: Sequence[int],
    constants: Sequence[int],
    needs_scratch: bool,
    names: Mapping[str, object],
) -> Shortcut:
    """`tensors`, then `constants`, then any scratch buffers are the plan's addresses. `names` are the source's."""
    addresses = [f"at_{name}" for name in tensors] + [str(int(address)) for address in constants]
    prepare = ["out = make_result()"] * ("out" not in given) + [f"at_{name} = pointer({name})" for name in tensors]
    unusual = [f"({' | '.join(addresses[at] for at in aligned)}) & low_bits"] if aligned else []
    unusual += ["at_out == at_a or at_out == at_b"] * ("out" in given)
    unusual += ["stream not in scratch_of or (stream and capturing())"] * needs_scratch
    prepare += [f"if {' or '.join(unusual)}: return None"] * bool(unusual)
    if needs_scratch:
        prepare.append("workspace, flags = scratch_of[stream]")
        addresses += ["workspace", "flags"]
    launch, patched_names = patched.statements(addresses)
    source = _SOURCE.format(
        arrays=", ".join(ARRAYS),
        presence=" and ".join(f"{name} is {'not ' * (name in given)}None" for name in ARRAYS[2:]),
        given=", ".join(given),
        prepare="\n    ".join(prepare),
        launch="\n        ".join(launch or ["pass"]),
    )
    scope = {**names, **patched_names, "DeviceError": DeviceError}
    exec(compile(source, "<tuner.Library shortcut>", "exec"), scope)
    shortcut: Shortcut = scope["shortcut"]  # type: ignore[assignment]
    return shortcut
