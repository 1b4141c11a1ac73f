"""`GlobalParameters` and `LibraryLogic`."""

from collections.abc import Mapping

from tuner.config.document import Node
from tuner.model.settings import Checks, Fill, Fills, Limits, Outputs, Settings, Timing


class _Reader:
    def __init__(self, keys: Mapping[str, Node]) -> None:
        self.keys = {name: node for name, node in keys.items() if node.value is not None}

    def integer(self, name: str, default: int) -> int:
        return self.keys[name].integer(name, or_boolean=True) if name in self.keys else default

    def number(self, name: str, default: float) -> float:
        return self.keys[name].number(name) if name in self.keys else default

    def flag(self, name: str) -> bool:
        return name in self.keys and self.keys[name].boolean(name)

    def text(self, name: str) -> str | None:
        return self.keys[name].text(name) if name in self.keys else None

    def fill(self, tensor: str) -> Fill | None:
        word = self.text(f"DataInitType{tensor}")
        return None if word in (None, "-1") else int(word) if word and word.isdigit() else word


_FILLED = {
    "c": "C",
    "d": "D",
    "e": "E",
    "bias": "Bias",
    "scale_alpha": "ScaleAlphaVec",
    "alpha": "Alpha",
    "beta": "Beta",
}
_FILLED |= {f"scale_{letter}": f"Scale{letter.upper()}" for letter in "abcde"}


def _fills(read: _Reader) -> Fills:
    named = {field: fill for field, tensor in _FILLED.items() if (fill := read.fill(tensor)) is not None}
    a, b = (read.fill("AB") if read.fill(side) is None else read.fill(side) for side in "AB")
    given = read.keys.get("DataInitValueActivationArgs", Node(None, "")).items()
    first, second, *_ = [item.number("DataInitValueActivationArgs") for item in given] + [2.0, 2.0]
    return Fills(
        a,
        b,
        **named,  # type: ignore[arg-type]
        activation_arguments=(first, second),
        seed=read.integer("DataInitSeed", 0),
        prune_mode=read.integer("PruneSparseMode", 0),
        c_equals_d=read.flag("CEqualD"),
    )


def read_settings(top: Mapping[str, Node], keys: Mapping[str, Node], notes: list[str]) -> Settings:
    read = _Reader(keys)
    logic = _Reader(top["LibraryLogic"].mapping("LibraryLogic") if "LibraryLogic" in top else {})
    syncs = read.integer("SyncsPerBenchmark", 1)
    wants_winners = read.flag("CSVExportWinner") or "LibraryLogic" in top
    if syncs == 0 and wants_winners:
        notes.append("SyncsPerBenchmark is 0, but the config asks for winners, so kernels are timed")
    timing = Timing(
        timed=syncs > 0 or wants_winners,
        warmups=read.integer("NumWarmups", 0),
        samples=max(syncs, 1),
        launches=read.integer("EnqueuesPerSync", 1),
        max_launches=read.integer("MaxEnqueuesPerSync", -1),
        min_flops=read.integer("MinFlopsPerSync", 1),
        sleep_percent=read.integer("SleepPercent", 0),
        skip_slow_ratio=read.number("SkipSlowSolutionRatio", 0),
        rotating_bytes=read.integer("RotatingBufferSize", 0) << 20,
    )
    outputs = Outputs(
        export_winner=read.flag("CSVExportWinner"),
        merge_same_problem=read.flag("CSVMergeSameProblemID"),
        repeats=read.integer("NumBenchmarks", 1),
        per_compute_unit=read.text("PerformanceMetric") == "CUEfficiency",
        logic_format=read.text("LogicFormat") or "yaml",
        library_format=read.text("LibraryFormat") or "yaml",
        schedule_name=logic.text("ScheduleName"),
        architecture_name=logic.text("ArchitectureName"),
        device_names=tuple(item.text("DeviceNames") for item in logic.keys.get("DeviceNames", Node(None, "")).items()),
        library_type=logic.text("LibraryType") or ("GridBased" if "LibraryLogic" in top else "Equality"),
        library_client="LibraryClient" in top,
    )
    return Settings(
        _fills(read),
        timing,
        Limits(read.integer("MaxWorkspaceSize", Limits.workspace_bytes), read.integer("MinKForGSU", 32)),
        Checks(read.integer("BoundsCheck", 0), read.integer("ValidationMaxToPrint", 4), read.integer("ExitOnFails", 1)),
        outputs,
        device=read.integer("Device", 0),
        build_jobs=read.integer("CpuThreads", -1) or 1,
        max_lds=read.integer("MaxLDS", 0) or None,
        prediction_threshold=read.number("PredictionThreshold", 2.0),
        sources_only=read.flag("GenerateSourcesAndExit"),
    )
