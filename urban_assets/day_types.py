"""The classification of dates as weekdays, weekend days and holidays."""

from collections.abc import Collection, Iterable
from datetime import date
from functools import cache
from typing import TYPE_CHECKING

from urban_assets.vocabulary import HOLIDAY, WEEKDAY, WEEKDAYS, WEEKEND

if TYPE_CHECKING:
    from holidays import HolidayBase


def get_day_type(day: date, weekend: Collection[str], holidays: str | Collection[date]) -> str:
    """Return one of `vocabulary.DAY_TYPES`. A holiday takes precedence over a weekend day.

    Args:
        day: A local date.
        weekend: Day names such as `Sat`, as in the setting `activity.weekend`.
        holidays: Dates, or a code for `load_holiday_calendar`. A weekend day that the calendar
            declares a working day, as China's does, is a weekday.

    Example:
        >>> [get_day_type(date(2019, 4, day), ["Sat", "Sun"], "CN") for day in (5, 6, 28)]
        ['holiday', 'weekend', 'weekday']
    """

    working_dates: Collection[date] = ()
    if isinstance(holidays, str):
        calendar = load_holiday_calendar(holidays, day.year)
        holidays, working_dates = calendar, calendar.weekend_workdays
    if day in holidays:
        return HOLIDAY
    return WEEKEND if WEEKDAYS[day.weekday()] in weekend and day not in working_dates else WEEKDAY


def select_like_dates(
    dates: Collection[date],
    candidates: Iterable[date],
    weekend: Collection[str],
    holidays: str | Collection[date],
) -> list[date]:
    """Return the other `candidates` of the same kind as `dates`: working days, or days off."""

    def is_working_day(day: date) -> bool:
        return get_day_type(day, weekend, holidays) == WEEKDAY

    kinds = set(map(is_working_day, dates))
    return [day for day in candidates if day not in dates and is_working_day(day) in kinds]


@cache
def load_holiday_calendar(code: str, year: int) -> HolidayBase:
    """Return the public holidays around `year` for an ISO 3166 `code`, such as `CN` or `DE-BY`.

    Raises:
        ValueError: The country or the subdivision has no calendar.
    """
    from holidays import country_holidays

    country, _, subdivision = code.upper().partition("-")
    # A working day may compensate for a holiday of an adjacent year.
    years = range(year - 1, year + 2)
    try:
        return country_holidays(country, subdivision or None, years, expand=False)
    except NotImplementedError:
        raise ValueError(
            f"{code!r} is not a supported ISO 3166 code; use a country such as CN, a subdivision "
            "such as DE-BY, or a list of dates such as [2019-04-05]"
        ) from None
