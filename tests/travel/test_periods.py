from datetime import date

import pytest
from pydantic import ValidationError

from urban_assets.errors import UserError
from urban_assets.settings import Settings
from urban_assets.travel.periods import list_periods, resolve_period

NAMED_PERIODS = {"before": (date(2020, 2, 3), date(2020, 2, 9))}


@pytest.mark.parametrize(
    ("text", "first_day", "last_day"),
    [
        ("before", 3, 9),
        ("2020-02", 1, 29),
        ("2020-02-05", 5, 5),
        *((f"2020-02-05{separator}2020-02-07", 5, 7) for separator in ("..", "/", "_")),
    ],
)
def test_resolve_period_parses_each_form(text, first_day, last_day):
    period = resolve_period(text, NAMED_PERIODS)
    assert period.first_date == date(2020, 2, first_day)
    assert period.last_date == date(2020, 2, last_day)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("befor", r"Unknown period 'befor'.*\(before\)"),
        ("2020-13", "Invalid period '2020-13': month"),
        ("2020-02-30", "Invalid period '2020-02-30': day"),
        ("2020-02-07..2020-02-05", "ends before it starts"),
    ],
)
def test_resolve_period_names_the_cause_of_an_error(text, message):
    with pytest.raises(UserError, match=message):
        resolve_period(text, NAMED_PERIODS)


def test_list_periods_omits_periods_with_no_date():
    dates = [date(2020, 3, 1), date(2020, 1, 5)]
    assert [period.name for period in list_periods(dates, NAMED_PERIODS)] == ["2020-01", "2020-03"]
    periods = list_periods([date(2020, 2, 9)], NAMED_PERIODS)
    assert [period.name for period in periods] == ["2020-02", "before"]


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ({"before": ["2020-02-09", "2020-02-03"]}, "is before the first"),
        ({"before": "2020-02-09"}, "a first and a last date"),
        ({"before": [1, 2]}, "a first and a last date"),
        ({"2020-02": ["2020-02-03", "2020-02-09"]}, "starts like a month"),
    ],
)
def test_settings_reject_an_invalid_period(periods, message):
    with pytest.raises(ValidationError, match=message):
        Settings(timezone="UTC", periods=periods)
