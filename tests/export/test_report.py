from dataclasses import replace
from html.parser import HTMLParser

import pytest

from tests.export.made_up import campaign, tuner
from tuner.export.report.findings import parameter_scores
from tuner.export.report.page import report_page
from tuner.model.measurement import Measurement, Status
from tuner.store.records import Baseline

HOSTILE = "<script>alert(1)</script><img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_it_has_every_section_needs_no_other_file_and_users_text_stays_text():
    made = campaign({(128, 128, 1, 640): [10.0, 20.0]}, device=HOSTILE)
    result = made.groups[0].problems[0]
    result = replace(
        result,
        measurements={**result.measurements, 1: Measurement(Status.NOT_BUILT, message=f"see {HOSTILE}")},
        standing=replace(result.standing, baseline=Baseline("hipBLASLt", 15.0)),
    )
    group = replace(made.groups[0], problems=(result,), rejected={"lds_overflow": 7})
    page = Page(report_page(replace(made, name=HOSTILE, toolchain="clang 22", groups=(group,))))
    assert page.tags.count("svg") == 2 and not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    for words in (f"see {HOSTILE}", "1.50×", "lds_overflow", "not built", "clang 22", group.candidates[0].short_name):  # noqa: RUF001
        assert words in page.text


def test_a_value_is_scored_by_its_best_solution_against_each_winner():
    made = campaign({(64, 64, 1, 64): [10.0, 20.0, 80.0], (32, 32, 1, 32): [12.5, 10.0, 20.0]}, depths=(16, 32, 64))
    depth = next(score for score in parameter_scores(made.groups[0]) if score.name == "DepthU")
    assert [(one.value, one.wins) for one in depth.values] == [("16", 1), ("32", 1), ("64", 0)]
    assert [one.share for one in depth.values] == pytest.approx([0.8**0.5, 0.5**0.5, 0.25])
    assert depth.effect == pytest.approx(1 - 0.25 / 0.8**0.5)


def test_a_run_with_no_winner_has_a_report_too():
    page = Page(report_page(campaign({(8, 8, 1, 8): [Status.WRONG, None]})))
    assert "0 of 1" in page.text and "no winner" in page.text and "svg" not in page.tags


def test_a_folder_with_no_store_is_refused(tmp_path, capsys):
    assert tuner("report", tmp_path) == 2
    assert "not a run folder" in capsys.readouterr().err
