"""The general path of a library's calls: it checks the arguments, and finds or makes the call that runs them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from tuner.library.arrays import Framework, View, framework_of, packed_strides
from tuner.library.call import DEFAULT_SCALARS, Call, ScalarValues, alignment_of
from tuner.library.catalog import Choice, Interval, Pick
from tuner.library.dispatch import ANY_ALIGNMENT, Dispatcher
from tuner.library.groups import member_name
from tuner.library.launcher import Launcher
from tuner.library.layouts import LayoutMatch
from tuner.library.overlap import check_no_overlap
from tuner.library.request import OUTPUTS, Options, Request
from tuner.library.runtime import Runtime
from tuner.library.shortcut import KnownCall
from tuner.library.token_axis import TokenAxis, follows_tokens, key_without_tokens, result_rows
from tuner.model.errors import InputError

Given = Mapping[str, Any]  # the arrays of a call that are not None, in the order of ARRAYS
Views = Mapping[str, View]
Resizer = Callable[[tuple[int, ...]], Launcher | None]
Item = TypeVar("Item")

_SHAPES_KEPT = 4096
_CALLS_FOR_A_SHAPE = 16
_MOST_NEEDED_ALIGNMENT = 16  # by any plan


def _remember(table: dict[Hashable, Item], key: Hashable, item: Item) -> None:
    if len(table) >= _SHAPES_KEPT:
        del table[next(iter(table))]
    table[key] = item


def _place(device: int | None) -> str:
    return "the host" if device is None else f"GPU {device}"


class Calls:
    """Of one library. Hold its runtime's lock around each method."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.dispatcher = Dispatcher(runtime.package.manifest, runtime.device.info.target)
        self.known: dict[Hashable, list[KnownCall]] = {}  # by the shapes of a and b
        self._token_axes: dict[Hashable, TokenAxis] = {}
        self._groups: dict[Hashable, tuple[Call, list[View]]] = {}
        for catalog in self.dispatcher.catalogs.values():  # so that a new token count loads nothing
            for table in catalog.tables:
                for pick in table.top_picks():
                    runtime.load(pick.step_kernels)

    def _views(self, framework: Framework, given: Given) -> dict[str, View]:
        runtime = self._runtime
        runtime.check_open()
        views = {}
        for name, array in given.items():
            if not isinstance(array, framework.array_type):
                raise InputError(f"{name} must be a {framework.name} array, as a is, not a {type(array).__name__}")
            views[name] = framework.view(array, name)
            if views[name].device != runtime.index:
                raise InputError(
                    f"{name} is on {_place(views[name].device)}, "
                    f"and this {runtime.package.manifest.target} library is loaded on {_place(runtime.index)}"
                )
        return views

    def _matches(self, views: Views, options: Options) -> list[LayoutMatch]:
        """Where the preferred one has a tuned range, other token counts will follow from it."""
        matches = self.dispatcher.layout_matches(Request.of(views, options))
        catalog = self.dispatcher.catalogs[matches[0].problem.type]
        has_range = catalog.tables_for(matches[0].problem) and follows_tokens(matches[0], views)
        if has_range and (key := key_without_tokens(views, options)) and key not in self._token_axes:
            _remember(self._token_axes, key, TokenAxis(matches[0], catalog))
        return matches

    def _token_axis(self, views: Views, options: Options) -> TokenAxis | None:
        return self._token_axes.get(key_without_tokens(views, options)) if self._token_axes else None

    def _choose(self, views: Views, options: Options, alignment: int) -> tuple[LayoutMatch, Pick]:
        if axis := self._token_axis(views, options):
            match = axis.match(views)
            if pick := axis.catalog.measured(match.problem, alignment):
                return match, pick
        return self.dispatcher.choose(self._matches(views, options), alignment)

    def _make_call(self, framework: Framework, match: LayoutMatch, pick: Pick, given: Views) -> Call:
        with framework.on(self._runtime.index):
            self._runtime.activate()
            return Call(self._runtime, framework, match, pick, given)

    def _resized_call(self, framework: Framework, axis: TokenAxis, rows: tuple[int, ...]) -> Call | None:
        with framework.on(self._runtime.index):
            self._runtime.activate()
            return axis.resized_call(framework, rows)

    def _new_call(self, framework: Framework, views: Views, options: Options, alignment: int = ANY_ALIGNMENT) -> Call:
        axis = self._token_axis(views, options) if alignment == ANY_ALIGNMENT else None
        if axis and (call := self._resized_call(framework, axis, result_rows(views))):
            return call
        match, pick = self._choose(views, options, alignment)
        call = self._make_call(framework, match, pick, views)
        if axis:
            axis.keep(match.problem.size.n, pick, call)
        return call

    def _known_call(self, framework: Framework, given: Given, views: Views, options: Options) -> KnownCall:
        shapes = (given["a"].shape, given["b"].shape)
        earlier = self.known.get(shapes, [])
        alike = [known for known in earlier if known.is_for(framework, views, options)]
        for known in alike:
            if known.accepts(*given.values()):
                return known
        # Arrays of the same views may still fail a guard, as in inference mode, or where two of them are one.
        call = alike[0].call if alike else self._new_call(framework, views, options)
        known = KnownCall(call, given, views, options)
        _remember(self.known, shapes, [known, *earlier][:_CALLS_FOR_A_SHAPE])
        return known

    @staticmethod
    def _addresses(framework: Framework, given: Given) -> dict[str, int]:
        return {name: framework.pointer(array) for name, array in given.items()}

    @staticmethod
    def _note_written(framework: Framework, outputs: Sequence[Any]) -> None:
        if framework.note_written:
            for array in outputs:
                framework.note_written(array)

    def run(self, given: Given, scalars: ScalarValues, options: Options) -> Any:
        framework = framework_of(type(given["a"]))
        views = self._views(framework, given)
        known = self._known_call(framework, given, views, options)
        call = known.call
        call.set_scalars(scalars)
        if outputs := [given[name] for name in OUTPUTS if name in given]:
            addresses = self._addresses(framework, given)
            check_no_overlap(views, addresses)
            known.note_apart(addresses)
            self._note_written(framework, outputs)
        result = call.launcher(*given.values())
        if result is None:
            alignment = call.alignment(self._addresses(framework, given))
            if alignment not in known.less_aligned:
                known.less_aligned[alignment] = self._new_call(framework, views, options, alignment)
            known.less_aligned[alignment].set_scalars(scalars)
            result = known.less_aligned[alignment].launcher(*given.values())
        return result

    def prepare(self, given: Given, scalars: ScalarValues, options: Options) -> Launcher:
        framework = framework_of(type(given["a"]))
        call = self._new_call(framework, self._views(framework, given), options)
        call.set_scalars(scalars)
        return call.launcher

    def resizer(self, given: Given, options: Options) -> Resizer:
        framework = framework_of(type(given["a"]))
        axis = self._token_axis(self._views(framework, given), options)

        def resized(rows: tuple[int, ...]) -> Launcher | None:
            with self._runtime.lock:
                self._runtime.check_open()
                call = self._resized_call(framework, axis, rows) if axis else None
                if call is None:
                    return None
                call.set_scalars(DEFAULT_SCALARS)
                return call.launcher

        return resized

    def explain(self, given: Given, options: Options) -> Choice:
        framework = framework_of(type(given["a"]))
        views = self._views(framework, given)
        addresses = [framework.pointer(array) for name, array in given.items() if views[name].count > 1]
        return self._choose(views, options, alignment_of(addresses))[1].choice

    def intervals(self, given: Given, options: Options) -> tuple[Interval, ...]:
        framework = framework_of(type(given["a"]))
        views = self._views(framework, given)
        for match in self._matches(views, options):
            catalog = self.dispatcher.catalogs[match.problem.type]
            for table in catalog.tables_for(match.problem):
                # Making calls leaves what later ones share: constants, which a capture cannot allocate, the weights'
                # descriptors, the launchers' code, and a call to resize for each tiling.
                axis = self._token_axis(views, options)
                for n in (*(interval.high for interval in table.intervals), *table.tiling_starts()):
                    if pick := table.pick_at(n):
                        call = self._make_call(framework, match, pick, views)
                        if axis:
                            axis.keep(n, pick, call)
                return table.intervals
        return ()

    def _new_group_call(
        self, framework: Framework, members: Sequence[Views], options: Options, alignment: int
    ) -> tuple[Call, list[View]]:
        """With the views of its results. Its launcher takes each member's arrays in turn, the result last."""
        requests = [Request.of(views, options) for views in members]
        match, pick = self.dispatcher.choose(self.dispatcher.group_matches(requests), alignment)
        column_major = match.arrays["a.0"] == member_name("a", 0)
        results = [
            request.views.get("out")
            or View(request.shape, packed_strides(request.shape, column_major), match.result.dtype, match.result.device)
            for request in requests
        ]
        given: dict[str, View] = {}
        for number, (views, result) in enumerate(zip(members, results, strict=True)):
            given |= {member_name(name, number): view for name, view in views.items() if name != "out"}
            given[member_name("out", number)] = result
        return self._make_call(framework, match, pick, given), results

    def run_group(self, members: Sequence[Given], scalars: ScalarValues, options: Options) -> list[Any]:
        framework = framework_of(type(members[0]["a"]))
        views = list(map(partial(self._views, framework), members))
        named_views, addresses = {}, {}
        for number, given in enumerate(members):
            for name, array in given.items():
                named_views[member_name(name, number)] = views[number][name]
                addresses[member_name(name, number)] = framework.pointer(array)
        check_no_overlap(named_views, addresses)
        alignment = alignment_of([address for name, address in addresses.items() if named_views[name].count > 1])
        alignment = min(alignment, _MOST_NEEDED_ALIGNMENT)
        key = (framework.name, options, alignment, *named_views.items())
        if key not in self._groups:
            _remember(self._groups, key, self._new_group_call(framework, views, options, alignment))
        call, results = self._groups[key]
        call.set_scalars(scalars)
        self._note_written(framework, [given[name] for given in members for name in OUTPUTS if name in given])
        outs = [
            given["out"] if "out" in given else framework.maker(view)()
            for given, view in zip(members, results, strict=True)
        ]
        arrays = []
        for given, out in zip(members, outs, strict=True):
            arrays += [*(array for name, array in given.items() if name != "out"), out]
        if call.launcher(*arrays) is None:
            raise InputError("a result that was just allocated is not aligned for the kernel; give out")
        return outs
