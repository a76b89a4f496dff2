"""Periods: calendar months, the named spans of the setting `periods`, dates and date ranges."""

import calendar
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Self

from urban_assets.errors import UserError

DATE_PATTERN = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Period:
    """The local dates from `first_date` to `last_date`, inclusive."""

    name: str
    first_date: date
    last_date: date

    @classmethod
    def from_month(cls, day: date) -> Self:
        """Return the calendar month that contains `day`."""
        day_count = calendar.monthrange(day.year, day.month)[1]
        return cls(f"{day:%Y-%m}", day.replace(day=1), day.replace(day=day_count))

    def __contains__(self, day: date) -> bool:
        return self.first_date <= day <= self.last_date


def resolve_period(text: str, named_periods: Mapping[str, tuple[date, date]]) -> Period:
    """Parse a key of `named_periods`, a month, a date, or two dates joined by `..`, `/` or `_`.

    Raises:
        UserError: `text` is none of those, has an invalid date, or ends before it starts.

    Example:
        >>> resolve_period("2019-04", {}).last_date
        datetime.date(2019, 4, 30)
    """
    if text in named_periods:
        return Period(text, *named_periods[text])
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            return Period.from_month(date.fromisoformat(f"{text}-01"))
        if match := re.fullmatch(rf"({DATE_PATTERN})(?:(?:\.\.|/|_)({DATE_PATTERN}))?", text):
            first_date, last_date = map(date.fromisoformat, match.groups(default=match[1]))
            if last_date < first_date:
                raise ValueError("it ends before it starts")
            return Period(text, first_date, last_date)
    except ValueError as error:
        raise UserError(f"Invalid period {text!r}: {error}.") from None
    names = ", ".join(named_periods) or "none is set"
    raise UserError(
        f"Unknown period {text!r}. Use a month such as 2019-04, a date such as 2019-04-02, a range "
        f"such as 2019-04-01..2019-04-07, or a name from `periods` in city.yaml ({names})."
    )


def list_periods(
    dates: Collection[date], named_periods: Mapping[str, tuple[date, date]]
) -> list[Period]:
    """Return the calendar months, then the named periods, that contain any of `dates`."""
    months = dict.fromkeys(map(Period.from_month, sorted(dates)))
    named = (Period(name, *span) for name, span in named_periods.items())
    return [*months, *(period for period in named if any(day in period for day in dates))]
