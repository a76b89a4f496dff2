"""The spans of time over which a catchment is counted, and the like spans of an event."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

import numpy as np
import pandas as pd

from urban_assets.clock import to_local_time
from urban_assets.day_types import select_like_dates
from urban_assets.errors import UserError
from urban_assets.settings import Settings

LIKE_DAY_RANGE = timedelta(28)
MAX_LIKE_SPANS = 8
YEARS = range(1900, 2200)
OUTLIER_SCORE = 4
OUTLIER_RELATIVE_DEVIATION = 0.1


@dataclass(frozen=True)
class TimeSpan:
    """A half-open span of naive local times."""

    start: datetime
    stop: datetime

    @classmethod
    def from_date(cls, day: date) -> Self:
        midnight = datetime.combine(day, time())
        return cls(midnight, midnight + timedelta(1))

    @classmethod
    def parse(cls, start_text: str, stop_text: str, timezone: str) -> Self:
        """Parse ISO dates or times, which are local unless they have an offset.

        A date as `stop_text` includes that whole date, and a time alone is on the start's date or
        the next.
        """
        start = _parse_time(start_text, timezone)
        if re.match(r"\s*\d+:", stop_text):
            stop = _parse_time(f"{start.date()} {stop_text.strip()}", timezone)
            stop += timedelta(stop <= start)
        else:
            has_time = bool(re.search("[T ]", stop_text.strip()))
            stop = _parse_time(stop_text, timezone) + timedelta(not has_time)
        if stop <= start:
            raise UserError(f"--to {stop_text} is not after --from {start_text}.")
        return cls(start, stop)

    @property
    def dates(self) -> list[date]:
        last_instant = self.stop - timedelta(microseconds=1)
        return list(pd.date_range(self.start.date(), last_instant.date()).date)

    def shift(self, day_count: int) -> Self:
        return type(self)(self.start + timedelta(day_count), self.stop + timedelta(day_count))


def list_like_spans(span: TimeSpan, dates: Collection[date], settings: Settings) -> list[TimeSpan]:
    """Return the nearest spans within `dates` that have the same hours on the same kinds of day.

    A span of more than a day is shifted by whole weeks.
    """
    calendar, first_date = (settings.activity.weekend, settings.holidays), span.start.date()
    if span.stop - span.start > timedelta(1):
        offsets = [offset for day in dates if (offset := (day - first_date).days) % 7 == 0]
    else:
        offsets = [
            (day - first_date).days for day in select_like_dates([first_date], dates, *calendar)
        ]
    spans = [
        shifted
        for offset in sorted(offsets, key=lambda offset: (abs(offset), offset))
        if timedelta(abs(offset)) >= span.stop - span.start
        and set((shifted := span.shift(offset)).dates) <= set(dates)
    ]
    return spans[:MAX_LIKE_SPANS]


def assign_spans(visits: pd.DataFrame, spans: Sequence[TimeSpan], timezone: str) -> pd.DataFrame:
    """Return each person's longest visit to each place in each span, whose index is `span`."""
    starts, stops = (
        to_local_time(visits[name], timezone) for name in ("started_at", "finished_at")
    )
    visits = visits.assign(
        arrival_hour=pd.DatetimeIndex(starts).hour,
        duration=visits["finished_at"] - visits["started_at"],
    )
    rows = pd.concat(
        visits[(starts < np.datetime64(span.stop)) & (stops > np.datetime64(span.start))].assign(
            span=index
        )
        for index, span in enumerate(spans)
    )
    rows = rows.sort_values(["duration", "started_at"])
    return rows.drop_duplicates(["place", "span", "person"], keep="last", ignore_index=True)


def compute_usual_shares(rows: pd.DataFrame, place_count: int, span_count: int) -> np.ndarray:
    """Return each like span's share in a place's mean, by place and span.

    It is 0 for a span with far more people than the median, which is another event.
    """
    counts = np.zeros((place_count, span_count))
    np.add.at(counts, (rows["place"], rows["span"]), 1)
    medians = np.quantile(counts, 0.5, axis=1, method="lower", keepdims=True)
    deviations = np.sqrt(medians + 1 + (OUTLIER_RELATIVE_DEVIATION * medians) ** 2)
    is_usual = counts <= medians + OUTLIER_SCORE * deviations
    return np.asarray(is_usual / is_usual.sum(axis=1, keepdims=True))


def _parse_time(text: str, timezone: str) -> datetime:
    midnight_text, is_end_of_day = re.subn(r"(?<=[T ])24(?=:00(:00)?$)", "00", text.strip())
    try:
        parsed = pd.to_datetime(midnight_text, format="ISO8601") + timedelta(is_end_of_day)
    except ValueError:
        parsed = pd.NaT
    if pd.isna(parsed) or parsed.year not in YEARS:
        raise UserError(f"Invalid time {text!r}. Use 2019-04-10, or '2019-04-10 19:00'.")
    local_time = parsed.tz_convert(timezone).tz_localize(None) if parsed.tzinfo else parsed
    return local_time.to_pydatetime()  # type: ignore[no-any-return]
