import pytest

from tuner.model.errors import InputError


def test_obsolete_keys_give_one_warning(read):
    config = read(settings="NewClient: 2, MergeFiles: false, NumWarmup: 5, SleepPercent: 50")
    assert config.notes == (
        "no effect here, in GlobalParameters: NewClient, MergeFiles, NumWarmup (did you mean NumWarmups?)",
    )
    assert config.settings.timing.sleep_percent == 50


@pytest.mark.parametrize(("settings", "top"), [("CSVExportWinner: 1", ""), ("", "LibraryLogic:")])
def test_no_syncs_means_validate_only_unless_winners_are_wanted(read, settings, top):
    assert not read(settings="SyncsPerBenchmark: 0").settings.timing.timed
    config = read(settings=f"SyncsPerBenchmark: 0, {settings}", top=top)
    assert config.settings.timing.timed
    assert "so kernels are timed" in config.notes[0]


def test_fills_by_mode_and_by_name(read):
    assert read().settings.fills.a is None
    fills = read(
        settings="DataInitTypeAB: HPL, DataInitTypeA: -1, DataInitTypeB: 0, DataInitValueBeta: .5"
    ).settings.fills
    assert (fills.a, fills.b, fills.c, fills.beta_value) == ("hpl", 0, 3, 0.5)


def test_a_matching_library_takes_its_distance(read):
    config = read(top="LibraryLogic: {LibraryType: Matching, Library: {distance: Equality}}")
    assert (config.settings.outputs.library_type, config.notes) == ("Equality", ())


def test_overrides_win_and_name_their_flag(read):
    config = read(settings="Device: 1", overrides=["Device=2", "LogicFormat='JSON'", "MaxComputeUnits=8"])
    assert (config.settings.device, config.settings.outputs.logic_format) == (2, "json")
    assert config.settings.limits.compute_units == 8
    with pytest.raises(InputError, match="--global-parameters Device: Device must be an integer"):
        read(overrides=["Device=first"])
    with pytest.raises(InputError, match="takes Key=Value"):
        read(overrides=["Device"])


@pytest.mark.parametrize(
    ("settings", "top", "message"),
    [
        ("DataInitTypeA: 100", "", "a mode and not a value"),
        ("DataInitTypeA: normal_dist", "", "did you mean norm_dist"),
        ("DataInitTypeAlpha: 12", "", "use DataInitValueAlpha"),
        ("SkipSlowSolutionRatio: 2", "", "between 0 and 1"),
        ("", "LibraryLogic: {ScheduleName: ../elsewhere}", "starts a file's name"),
    ],
)
def test_a_wrong_setting_is_refused(read, settings, top, message):
    with pytest.raises(InputError, match=message):
        read(settings=settings, top=top)
