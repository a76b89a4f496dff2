"""The report's sentences."""

from dataclasses import replace

import pandas as pd
import pytest

from tests.publish.factories import build_section, make_publication
from tests.publish.table_factories import make_commute_schedule, make_signalling_tables
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.report.formatting import describe_peak


@pytest.fixture(scope="module")
def publication(tmp_path_factory):
    schedules = {f"user-{index}": make_commute_schedule() for index in range(20)}
    return make_publication(tmp_path_factory.mktemp("tables"), make_signalling_tables(schedules))


@pytest.mark.parametrize(
    ("people", "expected_text"),
    [
        ([1000, 2210, 2190, 1500], "from 10:30 to 11:30"),
        ([1000, 2210, 1900, 1500], "at 10:30"),
        ([2200, 1000, 2210, 2190], "at 09:30 and from 11:30 to 12:30"),
    ],
)
def test_hours_that_nearly_tie_are_one_peak(people, expected_text):
    assert describe_peak(pd.Series(people, range(9, 13))) == expected_text


def test_missing_section_names_its_input(publication):
    assert "venues/" in build_section(publication, "Cultural patterns").missing


def test_withheld_patterns_count_in_totals_and_shares(publication):
    control = DisclosureControl(10)
    patterns = {
        "pattern": range(1, 7),
        "name": list("ABCDEF"),
        "share": [0.2, 0.31, 0.15, 0.12, 0.12, 0.1],
        "people": [20, 20, 20, 3, 3, 3],
    }
    scores = {"k": [5, 6], "chosen": [False, True], "tcv": 0.5, "cv": 0.5, "lda_cv": 0.5}
    tables = {
        "patterns": control.protect_statistics(pd.DataFrame(patterns), "share"),
        "scores": control.protect_statistics(pd.DataFrame(scores).assign(people=60)),
    }
    section = build_section(replace(publication, tables=tables), "Cultural patterns")
    assert section.headlines == [("6", "cultural patterns, 3 of them shown")]
    assert "“B”, with 31%" in section.findings[0]
    assert section.blocks[0].views[()].data[0]["text"] == ["31%", "20%", "15%", "34%"]
