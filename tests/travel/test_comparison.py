from datetime import timedelta

import pandas as pd
import pytest

from tests.travel.zone_totals import MONDAY, make_people, make_totals
from urban_assets.cli.comparison_report import Comparison, format_comparison, save_comparison
from urban_assets.errors import UserError
from urban_assets.geo.squares import Squares
from urban_assets.travel.indicator_api import compare_periods
from urban_resources.home import Home

FIRST_WEEK, SECOND_WEEK = "2019-04-01..2019-04-07", "2019-04-08..2019-04-14"


def make_weeks(first_people, second_people, offsets=(0, 1, 5), presence_probability=0.9):
    return pd.concat(
        make_totals(
            people,
            [MONDAY + timedelta(7 * week + offset) for offset in offsets],
            presence_probability,
        )
        for week, people in enumerate([first_people, second_people])
    )


def test_planted_change_is_found_and_like_zones_are_not_flagged():
    people = make_people(zone_count=200, mean_people=200)
    rows = compare_periods(make_weeks(people, people[40:]), FIRST_WEEK, SECOND_WEEK)
    planted = rows.query("zone_id == 'Z0' and day_type == 'weekday' and indicator == 'job_count'")
    assert planted["direction"].item() == "down"
    assert planted["relative_change"].item() == pytest.approx(-0.2, abs=0.05)
    others = rows.query("zone_id != 'Z0' and indicator == 'day_population'")
    assert others.query("direction != ''")["zone_id"].nunique() <= 10
    assert 0.85 < others.eval("change_low <= 0 <= change_high").mean() < 0.95


def test_refitted_census_weights_do_not_hide_a_loss_of_residents():
    people = make_people(1, 200)
    remaining_people = people[40:].assign(weight=3 / 0.8)
    totals = make_weeks(people, remaining_people, [0], presence_probability=1)
    rows = compare_periods(totals, FIRST_WEEK, SECOND_WEEK).set_index("indicator")
    assert rows.loc["resident_count", ["before", "after", "direction"]].tolist() == [
        600,
        480,
        "down",
    ]


def test_day_types_are_compared_separately():
    people, saturday = make_people(1, 200), MONDAY + timedelta(5)
    weekend_dates = [saturday, saturday + timedelta(7), saturday + timedelta(8)]
    weekdays = make_totals(people, [MONDAY, MONDAY + timedelta(1), MONDAY + timedelta(7)])
    totals = pd.concat([weekdays, make_totals(people[:100], weekend_dates)])
    rows = compare_periods(totals, FIRST_WEEK, SECOND_WEEK).query("indicator == 'day_population'")
    assert rows[["day_type", "before", "after"]].to_numpy().tolist() == [
        ["weekday", 600, 600],
        ["weekend", 300, 300],
    ]


def test_figures_of_few_people_are_withheld(tmp_path):
    people = make_people(2, 100)[:105]
    totals = make_weeks(people, people[97:], [0], presence_probability=1)
    rows = compare_periods(totals, FIRST_WEEK, SECOND_WEEK, min_people=10)
    assert set(rows["zone_id"]) == {"Z0"}
    assert rows[["after", "change", "change_low", "relative_change"]].isna().all(axis=None)
    comparison = Comparison(rows, [], 10, Squares(1000))
    assert "Z0 weekday resident_count 300 - down" in " ".join(format_comparison(comparison).split())
    with pytest.raises(UserError, match="no zone Z1"):
        format_comparison(comparison, ["Z1"])
    home = Home.find(tmp_path)
    with pytest.raises(UserError, match="disclosure control"):
        save_comparison(home, comparison, tmp_path / "published" / "changes.csv")
    save_comparison(home, comparison, tmp_path / "changes.csv")
    assert pd.read_csv(tmp_path / "changes.csv")["before"].max() == 300


@pytest.mark.parametrize(
    ("before", "after", "changes", "message"),
    [
        ("2019-04", SECOND_WEEK, {}, "overlap"),
        (FIRST_WEEK, "2019-05", {}, "no signalling from 2019-05-01"),
        ("2019-04-06", "2019-04-08", {}, "no day type in common"),
        (FIRST_WEEK, SECOND_WEEK, {"is_complete": False}, "Every date has an outage"),
        (FIRST_WEEK, SECOND_WEEK, {"has_census": False}, "weighted to the census"),
    ],
)
def test_periods_that_are_not_comparable_are_refused(before, after, changes, message):
    people = make_people(1, 20)
    first_week = make_totals(people, [MONDAY, MONDAY + timedelta(5)]).assign(**changes)
    totals = pd.concat([first_week, make_totals(people, [MONDAY + timedelta(7)])])
    with pytest.raises(UserError, match=message):
        compare_periods(totals, before, after)
