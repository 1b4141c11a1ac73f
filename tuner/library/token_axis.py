"""Calls that differ only in their number of tokens. The layouts of one are matched, and the others follow from it."""

import math
from collections.abc import Hashable, Mapping

from tuner.library.arrays import Framework, View, packed_strides
from tuner.library.call import Call
from tuner.library.catalog import Catalog, Pick, Tiling
from tuner.library.layouts import LayoutMatch
from tuner.library.request import Options
from tuner.model.problem import Problem, Size

_LIKE_A = ("a", "block_scales_a", "scale_a")  # with a row for each row of `a`
_LIKE_THE_RESULT = ("out", "c")


def result_rows(views: Mapping[str, View]) -> tuple[int, ...]:
    return views["gather"].shape if "gather" in views else views["a"].shape[:-1]


def key_without_tokens(views: Mapping[str, View], options: Options) -> Hashable | None:
    """Equal for calls that differ only in their tokens. None unless those are the rows of packed matrices."""
    a_rows = views["a"].shape[:-1]
    rows_of_result = result_rows(views)
    if not (a_rows and rows_of_result) or 0 in a_rows:
        return None
    if "offsets" in views and (len(a_rows), len(rows_of_result)) != (1, 1):
        return None
    parts: list[object] = [options]
    for name, view in views.items():
        if name == "gather":
            columns = None
        elif name in _LIKE_THE_RESULT or (name in _LIKE_A and (name != "scale_a" or view.shape[:-1] == a_rows)):
            if view.shape[:-1] != (a_rows if name in _LIKE_A else rows_of_result):
                return None
            columns = view.shape[-1]
        else:
            parts.append((name, view))
            continue
        if not view.contiguous:
            return None
        parts.append((name, columns, view.dtype, view.device, view.conjugate, view.writable, view.raw))
    return tuple(parts)


def follows_tokens(match: LayoutMatch, views: Mapping[str, View]) -> bool:
    """Whether the tokens are the problem's N, and only the arrays that the key leaves open depend on them."""
    problem = match.problem
    problem_type = problem.type
    one_matrix = problem_type.experts == "offsets" or (problem.size.batch == 1 and len(views["b"].shape) == 2)
    plain_b = problem_type.b.k_contiguous and not (problem_type.b.sparse or problem_type.b.zero_points)
    # Where one token makes a vector look like a scalar, the key cannot tell which it is.
    has_token_scales = "scale_a" in views and views["scale_a"].shape[:-1] == views["a"].shape[:-1]
    scales_agree = (problem_type.scale_mode("b") == "vector") == has_token_scales
    vectors_along_m = not (problem.along_n(problem_type.bias) or problem.along_n(problem_type.scale_alpha_vec))
    return (
        match.arrays["b"] == "a"
        and one_matrix
        and plain_b
        and problem_type.b.scale_height == 1
        and scales_agree
        and vectors_along_m
        and "aux" not in views
    )


class TokenAxis:
    """Its methods are for calls with the example's key. `rows` is the result's shape without its last axis."""

    def __init__(self, example: LayoutMatch, catalog: Catalog) -> None:
        self.example = example
        self.catalog = catalog
        self.table = catalog.tables_for(example.problem)[0]
        self._calls: dict[Tiling, Call] = {}

    def _result(self, rows: tuple[int, ...]) -> View:
        like = self.example.result
        shape = (*rows, like.shape[-1])
        return View(shape, packed_strides(shape), like.dtype, like.device)

    def keep(self, n: int, pick: Pick, call: Call) -> None:
        """For `resized_call`, if the pick is that of the table."""
        tiling = self.table.tiling_of(n)
        if tiling and tiling.choice is pick.choice:
            self._calls[tiling] = call

    def resized_call(self, framework: Framework, rows: tuple[int, ...]) -> Call | None:
        """From a call with the same kernel and grid. A size that was tuned by itself has its own winner."""
        n = math.prod(rows)
        size = self.example.problem.size
        tiling = self.table.tiling_of(n)
        call = self._calls.get(tiling) if tiling else None
        if call is None or call.framework is not framework or self.catalog.is_tuned((size.m, n, size.batch, size.k)):
            return None
        return call.resized(n, self._result(rows))

    def match(self, views: Mapping[str, View]) -> LayoutMatch:
        """`tensors` stay the example's, which differ only in those given."""
        example = self.example
        like = example.problem
        size = like.size
        rows = result_rows(views)
        # Not `replace`, which would be a tenth of a new length's time.
        leading = {"ldd": size.ldd, "ldc": size.ldc, "lda": size.lda, "ldb": size.ldb}
        problem = Problem(
            like.type,
            Size(size.m, math.prod(rows), size.batch, size.k, **leading, stride_a=size.stride_a),
            bias_type=like.bias_type,
            activation=like.activation,
            source_rows=views["a"].shape[0] if "gather" in views else None,
        )
        return LayoutMatch(problem, example.arrays, self._result(rows), example.unused, example.tensors)
