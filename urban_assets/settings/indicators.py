"""Settings of named periods and of calibration to surveys."""

import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from urban_assets.settings.section import Section


def _validate_period_name(name: str) -> str:
    if not name.strip() or re.match(r"\d{4}-\d\d", name):
        raise ValueError(
            f"{name!r} is empty or starts like a month or a date, which need no entry in "
            "`periods`; use a name such as before"
        )
    return name


def _parse_period_span(value: object) -> tuple[date, date]:
    try:
        values = value if isinstance(value, list | tuple) else []
        first_date, last_date = (date.fromisoformat(str(item)) for item in values)
    except ValueError:
        raise ValueError("expected a first and a last date, as [2019-04-01, 2019-04-07]") from None
    if last_date < first_date:
        raise ValueError(f"the last date, {last_date}, is before the first, {first_date}")
    return first_date, last_date


NamedPeriods = dict[
    Annotated[str, BeforeValidator(str), AfterValidator(_validate_period_name)],
    Annotated[tuple[date, date], BeforeValidator(_parse_period_span)],
]


class CalibrationSettings(Section):
    survey: str | None = None
    """A file in `surveys/`. If set, the published linked trips are scaled to agree with it."""
    max_factor: float = Field(default=3, gt=1, le=100)
    """The most by which the trips from, to or within a zone are scaled up or down."""
