"""The homes of a sample of people, and their visits to a kind of facility."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from scipy.spatial import KDTree

from urban_assets.access.facilities import match_categories
from urban_assets.geo.geocentric import to_geocentric
from urban_assets.ingest.categories import classify_categories
from urban_assets.settings.access import FacilitySettings
from urban_assets.settings.categories import CategorySettings
from urban_resources.dataset import Dataset

MAX_USER_COUNT = 50_000
HOME_CHECKIN_WEIGHT = 20
"""A day with a check-in at a home counts as this many days with one elsewhere."""

_CHECKIN_HOMES_SQL = f"""
    SELECT user_id, quantile_disc(lon, 0.5) AS lon, quantile_disc(lat, 0.5) AS lat
    FROM raw_checkins WHERE NOT list_contains($1::TEXT[], coalesce(category, ''))
    GROUP BY user_id, round(raw_checkins.lon * 200), round(raw_checkins.lat * 200)
    QUALIFY row_number() OVER (
        PARTITION BY user_id ORDER BY count(DISTINCT date) + {HOME_CHECKIN_WEIGHT}
            * count(DISTINCT date) FILTER (list_contains($2::TEXT[], category)) DESC,
            min(raw_checkins.lon), min(raw_checkins.lat)
    ) = 1
    ORDER BY md5(user_id) LIMIT {MAX_USER_COUNT}
"""
_SIGNALLING_HOMES_SQL = f"""
    SELECT user_id, arg_max(home_lon, date) AS lon, arg_max(home_lat, date) AS lat
    FROM user_anchors WHERE user_group = 'resident' AND home_lon IS NOT NULL
    GROUP BY user_id ORDER BY md5(user_id) LIMIT {MAX_USER_COUNT}
"""
_VISITS_SQL = """
    SELECT user_id, lon, lat, count(DISTINCT date) AS visit_count
    FROM {table} SEMI JOIN homes USING (user_id) WHERE list_contains($1::TEXT[], {column})
    GROUP BY ALL ORDER BY ALL
"""


class Traces(NamedTuple):
    raw_checkins: Dataset
    user_anchors: Dataset
    uaim_predictions: Dataset


class Observations(NamedTuple):
    source: str
    homes: pd.DataFrame
    visits: pd.DataFrame


def iter_observations(
    traces: Traces,
    facility: str,
    settings: FacilitySettings,
    category_settings: CategorySettings,
    venues: pd.DataFrame,
) -> Iterator[Observations]:
    """Yield what check-ins show, which name the category, and then what signalling shows.

    `venues` holds all of the city's venues, with `is_facility`.
    """
    checkins, anchors, stays = traces
    if checkins.row_count:
        sql = "SELECT DISTINCT category FROM raw_checkins WHERE category IS NOT NULL"
        rows = classify_categories(checkins.query(sql).category, category_settings)
        categories = match_categories(facility, rows.category, settings, category_settings)
        # Check-ins do not state a home. It is taken as the 500 m square with the most days,
        # leaving out the facility itself, which would otherwise become its regulars' home.
        home_categories = rows.category[rows.kind == "home"].tolist()
        homes = checkins.query(_CHECKIN_HOMES_SQL, categories, home_categories)
        sql = _VISITS_SQL.format(table=checkins.name, column="category")
        yield Observations("checkins", homes, checkins.query(sql, categories, homes=homes))

    activities = sorted(set(venues.activity[venues.is_facility].dropna()) - {"H"})
    if stays.row_count and anchors.row_count and activities:
        homes = anchors.query(_SIGNALLING_HOMES_SQL)
        sql = _VISITS_SQL.format(table=stays.name, column="activity")
        visits = stays.query(sql, activities, homes=homes)
        rivals = venues[venues.activity.isin(activities)]
        tree = KDTree(to_geocentric(rivals.lon, rivals.lat))
        nearest = tree.query(to_geocentric(visits.lon, visits.lat))[1]
        yield Observations("signalling", homes, visits[rivals.is_facility.to_numpy()[nearest]])
