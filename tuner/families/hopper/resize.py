"""From the plan for one N to the plan for another with as many tiles, for a fraction of the planner's time."""

from typing import cast

from tuner.families.hopper.spec import HopperSpec
from tuner.model.launch import TensorMap
from tuner.model.plan import Argument, MapOf, Plan


def _with_columns(earlier: Argument, n: int, box_lines: int = 0) -> MapOf:
    whole = cast(MapOf, earlier)
    old = whole.description
    extents = (old.extents[0], n, 1)
    strides = (old.strides[0], old.strides[0] * n)
    return MapOf(
        whole.pointer, TensorMap(old.dtype, extents, strides, (old.box[0], box_lines or old.box[1]), old.swizzle)
    )


def resized_arguments(plan: Plan, n: int) -> list[dict[str, Argument]] | None:
    """Those of each step that change. None unless all steps are of one GEMM whose B is plain and K-contiguous."""
    first, *later = plan.steps
    if any(step.kernel is not first.kernel for step in later):
        return None
    spec = cast(HopperSpec, first.kernel)
    earlier = first.arguments
    if earlier["gemm.batch"] != 1 or spec.type.experts or spec.type.b.scales or not spec.type.b.k_contiguous:
        return None
    changed: dict[str, Argument] = {"gemm.n": n}
    for name in "bcd":
        if f"gemm.{name}.ld" in earlier:
            changed[f"gemm.{name}.stride"] = cast(int, earlier[f"gemm.{name}.ld"]) * n
        if f"maps.{name}" in earlier:
            changed[f"maps.{name}"] = _with_columns(earlier[f"maps.{name}"], n)
    if "buffer_map" in earlier:
        changed["buffer_map"] = _with_columns(earlier["buffer_map"], n)
    if last_rows := n % spec.b.box_lines:
        changed["maps.edge_b"] = _with_columns(earlier["maps.b"], n, last_rows)
    of_first = dict(changed)
    if earlier.get("warm_b.lines") == earlier["gemm.n"]:  # otherwise the first wave ends before the last tile
        of_first["warm_b.lines"] = n
    return [of_first, *(changed for _ in later)]
