from datetime import date, timedelta

import pandas as pd
import pytest

from tests.publish.factories import build_section, make_publication
from tests.publish.table_factories import DAY, WEST, make_commute_schedule, make_signalling_tables
from urban_assets.day_types import get_day_type
from urban_assets.errors import UserError
from urban_assets.ingest.input_checks import check_days
from urban_assets.publish.completeness import find_incomplete_dates
from urban_assets.publish.exports import write_exports
from urban_assets.settings.loading import parse_settings

SATURDAY_OFFSET = 4


@pytest.mark.parametrize(
    "text, day, expected",
    [
        ("", "2019-04-05", "weekday"),
        ("", "2019-04-06", "weekend"),
        ("holidays: CN", "2019-04-05", "holiday"),
        ("holidays: cn", "2019-04-28", "weekday"),
        ("holidays: CN", "2011-12-31", "weekday"),
        ("holidays: NO", "2019-05-17", "holiday"),
        ("holidays: DE-BY", "2020-01-06", "holiday"),
        ("holidays: [2019-04-06, 2019-04-02]", "2019-04-06", "holiday"),
        ("holidays: 2019-04-02", "2019-04-02", "holiday"),
        ("activity: {weekend: [Fri]}", "2019-04-05", "weekend"),
    ],
)
def test_day_type_follows_settings(text, day, expected):
    settings = parse_settings(f"timezone: UTC\n{text}")
    day = date.fromisoformat(day)
    assert get_day_type(day, settings.activity.weekend, settings.holidays) == expected


@pytest.mark.parametrize("value", ["XX", "DE-XX", "[2019-13-01]", "[CN]", "{a: b}", "utils"])
def test_invalid_holidays_are_rejected(value):
    with pytest.raises(UserError, match=r"`holidays`: .* list of dates"):
        parse_settings(f"timezone: UTC\nholidays: {value}")


def make_week_frames(weekend_traveller_count):
    """Return tables for 40 users who commute from Tuesday to Friday, and some on Saturday."""
    schedules = {
        f"user_{index}": [
            (activity, point, 24 * offset + start, 24 * offset + end)
            for offset in range(SATURDAY_OFFSET + 1)
            for activity, point, start, end in (
                make_commute_schedule()
                if offset < SATURDAY_OFFSET or index < weekend_traveller_count
                else [("H", WEST, 0, 24)]
            )
        ]
        for index in range(40)
    }
    return make_signalling_tables(schedules)


def read_flow_exports(directory, publication):
    write_exports(publication, directory)
    return (pd.read_csv(directory / f"od_flows{suffix}.csv") for suffix in ("", "_by_day_type"))


def test_exports_and_report_separate_day_types(tmp_path):
    publication = make_publication(tmp_path, make_week_frames(10))
    average, by_day_type = read_flow_exports(tmp_path, publication)
    assert list(by_day_type) == ["day_type", *average]
    assert average["trips"].tolist() == [(4 * 40 + 10) / 5] * 2
    assert by_day_type.groupby("day_type")["trips"].sum().to_dict() == {
        "weekday": 80,
        "weekend": 20,
    }
    section = build_section(publication, "Daily life")
    assert "covers 4 weekdays and 1 weekend day." in section.paragraphs[0]
    _, hourly_figure, table, *_ = section.blocks
    assert ("All", "Weekends") in hourly_figure.views
    assert table.rows == [["Weekdays", "4", "80", "40", "40"], ["Weekends", "1", "20", "40", "40"]]


def test_small_day_type_cannot_be_recovered_by_subtraction(tmp_path):
    average, by_day_type = read_flow_exports(
        tmp_path, make_publication(tmp_path, make_week_frames(1))
    )
    assert by_day_type.empty
    assert average["people"].tolist() == [40, 40]


def make_tally(daily_counts):
    """Return a tally from the rows in each hour, by offset from `DAY`."""
    rows = [
        (DAY + timedelta(offset), hour, "kept", count)
        for offset, count in daily_counts.items()
        for hour in range(24)
    ]
    return pd.DataFrame(rows, columns=["date", "hour", "outcome", "rows"])


@pytest.mark.parametrize(
    "daily_counts, expected",
    [
        ({0: 50, 1: 50}, []),
        ({0: 50, 2: 50, 6: 50}, ["2024-03-06", "2024-03-08 to 2024-03-10"]),
        ({-400: 0.1, 0: 50, 1: 50}, []),
        ({0: 0.1, 2: 0.1}, []),
    ],
)
def test_missing_dates_are_reported(daily_counts, expected):
    findings = check_days("signalling", make_tally(daily_counts))
    dates = [item.finding.split(":")[0] for item in findings if item.check_name == "missing_date"]
    assert dates == expected


def test_dates_before_feed_growth_are_complete():
    user_counts = {DAY + timedelta(offset): 100 if offset < 5 else 300 for offset in range(14)}
    assert find_incomplete_dates(make_tally(dict.fromkeys(range(14), 50)), user_counts, "UTC") == []
