import json

import pytest

from tuner.model.errors import InputError
from tuner.pytorch.decisions import GPU_MARGIN, Span, decide
from tuner.pytorch.records import (
    COMPARISON_FILE,
    Comparison,
    Cost,
    Kind,
    Measured,
    Operation,
    Trial,
    Way,
    read_comparison,
    write_comparison,
)

LINEAR = Operation(Kind.LINEAR, "bfloat16", 64, (64,))
FUSED = Operation(Kind.SHARED_INPUT, "bfloat16", 64, (64, 32, 32))
THEIRS = Cost(100.0, 10.0)


def trial(tokens, device_us, host_us=10.0, compiled=THEIRS, merged=None):
    return Trial(tokens, THEIRS, compiled, library=Cost(device_us, host_us), merged=merged)


def comparison(trials, operator_us=0.0):
    measured = tuple(Measured(operation, tuple(own)) for operation, own in trials.items())
    return Comparison(1, "sm_90", "", "", (1, 512), Cost(0.0, operator_us), measured)


def schedule(*trials, operator_us=0.0):
    return decide(comparison({LINEAR: trials}, operator_us), {LINEAR: 1}, GPU_MARGIN)[LINEAR]


def test_a_gap_needs_a_win_at_both_ends():
    found = schedule(trial(4, 90), trial(8, 90), trial(16, 101), trial(32, 90), Trial(48), trial(64, 99.9))
    assert [tokens for tokens in range(100) if found.at(tokens)] == [4, 5, 6, 7, 8, 32]
    assert found.spans[0] == Span(4, 8, graph=Way.LIBRARY, eager=Way.LIBRARY, compiled=Way.LIBRARY)


def test_a_gap_takes_the_way_that_won_at_both_ends():
    found = schedule(trial(1, 50, merged=Cost(90.0)), trial(9, 120, merged=Cost(90.0)))
    assert [(span.low, span.high, span.graph) for span in found.spans] == [(1, 1, Way.LIBRARY), (2, 9, Way.MERGED)]


def test_a_dearer_launch_is_for_graphs_only():
    assert schedule(trial(1, 50, host_us=12)).spans == (Span(1, 1, graph=Way.LIBRARY),)
    assert schedule(trial(1, 50), operator_us=3).spans == (Span(1, 1, graph=Way.LIBRARY, eager=Way.LIBRARY),)


@pytest.mark.parametrize(("linear_places", "eager"), [(2, Way.LIBRARY), (8, None)])
def test_a_fusion_pays_for_dearer_launches_as_far_as_its_saving_goes(linear_places, eager):
    both = comparison({LINEAR: [trial(1, 50, host_us=12)], FUSED: [trial(1, 50, host_us=4)]})
    found = decide(both, {LINEAR: linear_places, FUSED: 1}, GPU_MARGIN)
    assert found[LINEAR].at(1).eager is eager
    assert found[FUSED].at(1).eager


@pytest.mark.parametrize(
    ("linear", "graph", "eager"),
    [
        (Cost(14.0, 17.0), Way.LIBRARY, Way.LIBRARY),
        (Cost(16.0, 17.0), None, Way.LIBRARY),
        (Cost(28.2, 17.0), None, Way.LIBRARY),
        (Cost(30.0, 17.0), None, None),
        (Cost(14.0, 60.0), Way.LIBRARY, None),
        (None, None, None),
    ],
    ids=[
        "all win",
        "one loses a little",
        "a tie on the device",
        "the device's total rises",
        "the host's total rises",
        "one has no kernel",
    ],
)
def test_a_model_that_the_host_bounds_is_switched_whole_or_not_at_all(linear, graph, eager):
    alone, three = Cost(15.0, 20.0), Cost(34.0, 65.0)
    both = {
        LINEAR: [Trial(73, alone, alone, library=linear)],
        FUSED: [Trial(73, three, three, library=Cost(21.0, 30.0), merged=Cost(20.0, 40.0))],
    }
    found = decide(comparison(both), {LINEAR: 32, FUSED: 32}, GPU_MARGIN)
    of_linear, of_fused = (found[one].at(73) or Span(73, 73) for one in (LINEAR, FUSED))
    assert (of_linear.graph, of_fused.graph) == (graph, Way.MERGED)
    assert (of_linear.eager, of_fused.eager) == (eager, eager)


@pytest.mark.parametrize(("fused_us", "expected"), [(80, (1, 512)), (99, (1, 128))])
def test_one_operation_may_make_up_for_anothers_loss_at_a_symbolic_token_count(fused_us, expected):
    counts = (1, 128, 129, 256, 512)
    linear = [trial(n, 80, compiled=Cost(70.0, 10.0) if n == 256 else THEIRS) for n in counts]
    both = comparison({LINEAR: linear, FUSED: [trial(n, fused_us) for n in counts]})
    found = decide(both, {LINEAR: 1, FUSED: 1}, GPU_MARGIN)
    assert found[LINEAR].dynamic == found[FUSED].dynamic == expected


def test_compiled_graphs_are_held_against_what_the_compiler_fuses():
    good, beaten = trial(1, 80), trial(3, 80, compiled=Cost(70.0, 10.0))
    found = schedule(good, trial(2, 80), beaten)
    assert [found.at(tokens).compiled for tokens in (1, 2, 3)] == [Way.LIBRARY, Way.LIBRARY, None]


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([trial(1, 80), trial(64, 110), trial(128, 80), trial(129, 80), trial(512, 80)], (1, 512)),
        ([trial(1, 80), trial(128, 80), trial(129, 80, compiled=Cost(70.0)), trial(256, 80), trial(512, 80)], (1, 128)),
        ([trial(1, 80), Trial(64), trial(128, 80), trial(129, 80), trial(512, 80)], (129, 512)),
        ([trial(1, 110), trial(128, 80), trial(129, 80), trial(256, 80)], None),
    ],
    ids=["a loss to eager PyTorch", "a loss to the compiler", "a size unmeasured", "few wins, and a table that ends"],
)
def test_the_range_for_a_symbolic_token_count(trials, expected):
    assert schedule(*trials).dynamic == expected


def test_the_file_is_read_back_or_refused(tmp_path):
    stored = comparison({FUSED: [trial(1, 50.5, merged=Cost(60.0, 2.0)), Trial(2)]})
    write_comparison(tmp_path, stored)
    assert read_comparison(tmp_path) == stored
    path = tmp_path / COMPARISON_FILE
    plain = json.loads(path.read_text())
    wrong_time = path.read_text().replace("50.5", '"fast"')
    later = json.dumps(plain | {"version": 99})
    for text, message in (("{", "damaged"), ("[]", "damaged"), (wrong_time, "damaged"), (later, "upgrade")):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_comparison(tmp_path)


FORMAT_1 = """{"version": 1, "target": "sm_90", "conditions": "a GPU", "library": "ab", "tokens": [1, 2],
"operator": {"device_us": 0.0, "host_us": 6.0},
"measured": [{"operation": {"kind": "experts", "dtype": "bfloat16", "inputs": 64, "widths": [32], "bias": true,
"transposed": true, "activation": "silu", "experts": 8, "top_k": 2, "implementation": "eager"},
"trials": [{"tokens": 1, "original": {"device_us": 4.0}, "compiled": {"device_us": 3.0}, "library": {"device_us": 1.0},
"merged": {"device_us": 2.0}}, {"tokens": 2}]}]}"""


def test_format_1_is_read(tmp_path):
    (tmp_path / COMPARISON_FILE).write_text(FORMAT_1)
    operation = Operation(Kind.EXPERTS, "bfloat16", 64, (32,), True, True, "silu", 8, 2, "eager")
    trials = (Trial(1, Cost(4.0), Cost(3.0), library=Cost(1.0), merged=Cost(2.0)), Trial(2))
    expected = Comparison(1, "sm_90", "a GPU", "ab", (1, 2), Cost(0.0, 6.0), (Measured(operation, trials),))
    assert read_comparison(tmp_path) == expected
