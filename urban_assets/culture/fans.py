"""Selection of cultural fans and their visits, from check-ins or from the purposes of stays.

`query(sql, *parameters, **frames)` runs DuckDB with `raw_checkins` and `uaim_predictions` in scope.
Those tables may exceed memory, so only the fans' rows are loaded.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urban_assets.culture.venues import is_in_city, match_stays_to_venues
from urban_assets.geo.plane import Plane
from urban_assets.ingest.categories import classify_categories
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.culture import FanSettings

type QueryFunction = Callable[..., pd.DataFrame]

MIN_STAYS_RANGE = 3, 20

_CULTURAL_CHECKINS_SQL = """
    SELECT user_id, time, category, lon, lat,
        coalesce(venue_id, concat_ws(' ', category, round(lon, 4), round(lat, 4))) AS venue_id
    FROM raw_checkins SEMI JOIN categories USING (category)
"""
_LEISURE_STAYS_SQL = """
    SELECT user_id, started_at AS time, lon, lat, p_t, p_g FROM uaim_predictions
    WHERE activity IN ('T', 'G')
"""
_FAN_VISITS_SQL = """
    WITH visits AS NOT MATERIALIZED ({}),
    fans AS (
        SELECT user_id, count(*) OVER () AS eligible_count FROM visits
        GROUP BY user_id HAVING count(*) >= $1 ORDER BY md5(user_id) LIMIT $2
    )
    SELECT * FROM visits JOIN fans USING (user_id)
"""
_LOCATIONS_SQL = {
    "checkins": """
        SELECT user_id, lon, lat, coalesce(category IN (SELECT category FROM categories), false)
        FROM raw_checkins
    """,
    "signalling": """
        SELECT user_id, round(lon, 3), round(lat, 3), activity IN ('T', 'G') FROM uaim_predictions
    """,
}


@dataclass(frozen=True)
class FanSelection:
    source: str
    min_visits: int
    visits: pd.DataFrame
    sample_weight: float
    """The number of fans that each stands for. It exceeds 1 past `max_fans` eligible users."""

    @property
    def fan_count(self) -> int:
        return int(self.visits.user_id.nunique())


def find_cultural_categories(query: QueryFunction, settings: CategorySettings) -> pd.DataFrame:
    """Return the cultural categories in `raw_checkins`, with their `activity` and `kind`."""
    names = query("SELECT DISTINCT category FROM raw_checkins WHERE category IS NOT NULL").category
    categories = classify_categories(names, settings)
    return categories.loc[categories.cultural, ["category", "activity", "kind"]]


def find_visited_venues(query: QueryFunction, categories: pd.DataFrame) -> pd.DataFrame:
    """Return each venue with a check-in in `categories`, under its most frequent category."""
    sql = f"""
        SELECT venue_id, category, quantile_disc(lon, 0.5) AS lon, quantile_disc(lat, 0.5) AS lat
        FROM ({_CULTURAL_CHECKINS_SQL}) GROUP BY venue_id, category
        QUALIFY row_number() OVER (PARTITION BY venue_id ORDER BY count(*) DESC, category) = 1
    """
    return query(sql, categories=categories).merge(categories)


def count_unlisted_venue_visitors(query: QueryFunction, venues: pd.DataFrame) -> pd.DataFrame:
    """Return each unlisted venue's visitor count, `people`, and a pseudorandom one's `user_id`."""
    sql = f"""
        SELECT venue_id, count(*) AS people, arg_min(user_id, hash(user_id, venue_id)) AS user_id
        FROM (
            SELECT DISTINCT venue_id, user_id FROM ({_CULTURAL_CHECKINS_SQL})
            SEMI JOIN categories USING (venue_id, category)
        ) GROUP BY ALL
    """
    venues = venues[~venues.listed]
    return query(sql, categories=venues[["venue_id"]].assign(category=venues.input_category))


def select_checkin_fans(
    query: QueryFunction, categories: pd.DataFrame, settings: FanSettings
) -> FanSelection:
    """Select users with at least `settings.min_checkins` in `categories`, within the city."""
    sql, min_visits = _FAN_VISITS_SQL.format(_CULTURAL_CHECKINS_SQL), settings.min_checkins
    visits = query(sql, min_visits, settings.max_fans, categories=categories)
    weight = _compute_sample_weight(visits, settings)
    if len(visits):
        visits = visits[is_in_city(visits, find_city_centre(visits))]
    return FanSelection("checkins", min_visits, _filter_users(visits, min_visits), weight)


def select_signalling_fans(
    query: QueryFunction, venues: pd.DataFrame, timezone: str, settings: FanSettings
) -> FanSelection:
    """Select users with at least `settings.min_stays` leisure or sports stays near `venues`.

    By default, the threshold keeps two thirds of the visits, within `MIN_STAYS_RANGE`. The paper's
    20 is too high for two weeks of data, and a low count may consist of misclassified stays.
    """
    min_visits = settings.min_stays or MIN_STAYS_RANGE[0]
    stays = query(_FAN_VISITS_SQL.format(_LEISURE_STAYS_SQL), min_visits, settings.max_fans)
    weight = _compute_sample_weight(stays, settings)
    # A stay that spans midnight is stored as two rows, so drop the continuation row.
    local_times = stays.time.dt.tz_convert(timezone).dt.tz_localize(None)
    stays = stays[local_times != local_times.dt.normalize()]
    if venues.empty:
        visits = stays.head(0).assign(venue_id="", category="")
    else:
        visits = match_stays_to_venues(stays, venues, settings.venue_radius_m)
    if len(visits) and not settings.min_stays:
        counts = visits.user_id.value_counts()
        lower_tercile = np.quantile(counts, 1 / 3, weights=counts, method="inverted_cdf")
        min_visits = int(np.clip(lower_tercile, *MIN_STAYS_RANGE))
    return FanSelection("signalling", min_visits, _filter_users(visits, min_visits), weight)


def count_fan_locations(
    query: QueryFunction, selection: FanSelection, categories: pd.DataFrame
) -> pd.DataFrame:
    """Return `fan_places`. Stays are rounded to about 100 m, which is below their error."""
    sql = f"""
        SELECT *, count(*) AS visits
        FROM ({_LOCATIONS_SQL[selection.source]}) AS locations(user_id, lon, lat, cultural)
        SEMI JOIN fans USING (user_id) GROUP BY ALL ORDER BY ALL
    """
    return query(sql, fans=selection.visits[["user_id"]].drop_duplicates(), categories=categories)


def find_city_centre(visits: pd.DataFrame) -> Plane:
    """Return the median of the users' median positions, which one active user cannot shift."""
    medians = visits.groupby("user_id")[["lon", "lat"]].quantile(0.5, interpolation="lower")
    return Plane.from_points(medians.lon, medians.lat)


def _compute_sample_weight(visits: pd.DataFrame, settings: FanSettings) -> float:
    return max(1.0, float(visits.eligible_count.to_numpy().max(initial=0)) / settings.max_fans)


def _filter_users(visits: pd.DataFrame, min_visits: int) -> pd.DataFrame:
    columns = ["user_id", "time", "venue_id", "category", "lon", "lat"]
    is_fan_visit = visits.groupby("user_id").user_id.transform("size") >= min_visits
    return visits.loc[is_fan_visit, columns].sort_values(columns, ignore_index=True)
