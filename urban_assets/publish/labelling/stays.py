"""What the labelling page says about each stay."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.clock import to_local_time
from urban_assets.geo.geocentric import to_geocentric
from urban_assets.publish.page.basemap import Basemap
from urban_assets.translation import format_date
from urban_assets.translation import translate as _
from urban_assets.vocabulary import WEEKDAYS
from urban_resources.dataset import Dataset

VENUE_RADIUS_M = 900
MAX_VENUES_PER_STAY = 400
MAX_STAY_DAYS = 14
MINUTE = pd.Timedelta(minutes=1)


def describe_stays(
    sample: pd.DataFrame, stay_places: Dataset, basemap: Basemap, timezone: str
) -> pd.DataFrame:
    """Return each stay's position, its minutes within its date, and its translated texts."""
    starts, ends = (
        _to_wall_clock(sample[name], timezone) for name in ("started_at", "finished_at")
    )
    midnights = starts.dt.normalize()
    spans = _find_uncut_spans(sample, stay_places, midnights)
    rows = sample.assign(
        first_time=_to_wall_clock(spans["started_at"], timezone),
        last_time=_to_wall_clock(spans["finished_at"], timezone),
        minutes=((spans["finished_at"] - spans["started_at"]) / MINUTE).round().astype(int),
        location=basemap.describe_locations(sample["lon"], sample["lat"]),
    )
    return sample[["chain_index", "lon", "lat", "radius_m"]].assign(
        start_min=(starts - midnights) / MINUTE,
        end_min=(ends - midnights) / MINUTE,
        date=[format_date(midnight.date(), "full") for midnight in midnights],
        description=list(
            map(
                _describe_stay,
                rows.itertuples(),
                sample.groupby("chain_index").cumcount() + 1,
                strict=True,
            )
        ),
        location=list(map(_describe_location, rows.itertuples())),
    )


def list_nearby_venues(stays: pd.DataFrame, venues: pd.DataFrame) -> list[list[Any]]:
    """Return (lon, lat, category, activity) for each venue that is near any of `stays`."""
    stay_points, venue_points = (
        to_geocentric(*rows[["lon", "lat"]].to_numpy(float).T) for rows in (stays, venues)
    )
    neighbours = KDTree(venue_points).query(
        stay_points, MAX_VENUES_PER_STAY, distance_upper_bound=VENUE_RADIUS_M
    )[1]
    rows = venues.iloc[np.unique(neighbours[neighbours < len(venues)])]
    # An OpenStreetMap tag such as `amenity=fast_food` reads better as `fast food`.
    names = rows["category"].astype("str").str.replace(r"^\w+=", "", regex=True)
    rows = (
        rows[["lon", "lat"]]
        .round(5)
        .assign(name=names.str.replace("_", " "), activity=rows["activity"])
    )
    return list(rows.astype(object).fillna("").to_numpy().tolist())


def _to_wall_clock(times: pd.Series, timezone: str) -> pd.Series:
    return pd.Series(to_local_time(times, timezone), times.index)


def _find_uncut_spans(
    sample: pd.DataFrame, stay_places: Dataset, midnights: pd.Series
) -> pd.DataFrame:
    """Return each stay's `started_at` and `finished_at`, with its parts on other dates joined."""
    offsets = [timedelta(days) for days in range(-MAX_STAY_DAYS, MAX_STAY_DAYS + 1)]
    dates = {day + offset for day in set(midnights.dt.date) for offset in offsets}
    parts = stay_places.select_dates(dates).query(
        "SELECT user_id, stay_id, date, started_at, finished_at FROM stay_places "
        "SEMI JOIN sampled_stays USING (user_id) ORDER BY user_id, started_at",
        sampled_stays=sample[["user_id"]],
    )
    previous = parts.shift()
    is_continuation = (parts["user_id"] == previous["user_id"]) & (
        parts["date"] != previous["date"]
    )
    is_continuation &= parts["started_at"] == previous["finished_at"]
    groups = parts.set_index("stay_id").groupby(np.cumsum(~is_continuation.to_numpy()))
    spans = groups["started_at"].transform("min"), groups["finished_at"].transform("max")
    return pd.concat(spans, axis=1).loc[sample["stay_id"]].set_axis(sample.index)


def _describe_stay(stay: Any, number: int) -> str:
    times = stay.first_time, stay.last_time
    start, end = (f"{time:%H:%M}" for time in times)
    if stay.first_time.date() != stay.last_time.date():
        start, end = (f"{_(WEEKDAYS[time.weekday()])} {time:%H:%M}" for time in times)
    hours, minutes = divmod(stay.minutes, 60)
    length = (
        _("{hours} h {minutes} min", hours=hours, minutes=minutes)
        if hours
        else _("{minutes} min", minutes=minutes)
    )
    hints = {"H": _("This looks like their home."), "W": _("This looks like their workplace.")}
    sentences = [
        _(
            "Stay {number}, from {start} to {end}: {length}.",
            number=number,
            start=start,
            end=end,
            length=length,
        ),
        _(
            "They came here on {count} of {total} days.",
            count=stay.place_days,
            total=stay.days_seen,
        ),
        hints.get(stay.anchor),
    ]
    return " ".join(filter(None, sentences))


def _describe_location(stay: Any) -> str:
    """`stay.location` is the coordinates if nothing near it has a name."""
    coordinates = f"{stay.lat:.3f}, {stay.lon:.3f}"
    if stay.location == coordinates:
        return _("Latitude and longitude: {coordinates}", coordinates=coordinates)
    return _("Near {place} ({coordinates})", place=stay.location, coordinates=coordinates)
