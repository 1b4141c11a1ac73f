"""`ProblemSizes`: exact entries and ranges."""

import itertools

from tuner.config.document import Node
from tuner.model.problem import ProblemType, Size

DEFAULT_SIZES = tuple(Size(side, side, 1, side) for side in (64, 128, 256, 448))


def _size(node: Node, numbers: list[int], kind: ProblemType) -> Size:
    extents = 4 if kind.batched else 3
    if len(numbers) not in (extents, extents + 4) or min(numbers[:extents]) < 0:
        form = "[M, N, batch, K]" if kind.batched else "[M, N, K], as Batched is false"
        raise node.error(f"a size must be {form}, and then may have ldd, ldc, lda and ldb; not {numbers}")
    m, n, batch, k, *leading = numbers if kind.batched else [*numbers[:2], 1, *numbers[2:]]
    return Size(m, n, batch, k, *leading).for_type(kind)


def _values(node: Node) -> list[int]:
    numbers = [item.integer("a range") for item in node.items()]
    if not 1 <= len(numbers) <= 4:
        raise node.error("a range has one to four numbers")
    value, limit = numbers[0], numbers[-1]
    step, growth = numbers[1] if len(numbers) > 2 else value, numbers[2] if len(numbers) == 4 else 0
    if len(numbers) == 1:
        return numbers
    if step <= 0 or growth < 0:
        raise node.error(f"the range {numbers} never reaches its limit")
    found = []
    while value <= limit:
        found.append(value)
        value, step = value + step, step + growth
    return found


def _range(node: Node, kind: ProblemType) -> list[Size]:
    specs = node.items()
    specs = specs + [Node("0", node.where)] * ((4 if kind.batched else 3) - len(specs))
    axes = {index: _values(spec) for index, spec in enumerate(specs) if isinstance(spec.value, list)}
    sources = [index if index in axes else spec.integer("a range") for index, spec in enumerate(specs)]
    if not set(sources) <= axes.keys():
        raise node.error("a bare number in a Range copies that index, which must have values of its own")
    order = sorted(axes, reverse=True)  # index 0 advances fastest
    points = (dict(zip(order, point, strict=True)) for point in itertools.product(*(axes[index] for index in order)))
    return [_size(node, [point[source] for source in sources], kind) for point in points]


def read_sizes(node: Node, kind: ProblemType) -> tuple[Size, ...]:
    ranges, exact = [], []
    for entry in node.items():
        for form, item in entry.mapping("an entry of ProblemSizes").items():
            if form == "Range":
                ranges += _range(item, kind)
            elif form == "Exact":
                exact.append(_size(item, [number.integer("a size") for number in item.items()], kind))
            elif form != "MinStride":
                raise item.error(f"{form} is not a form of size; use Exact or Range")
    return (*ranges, *exact)
