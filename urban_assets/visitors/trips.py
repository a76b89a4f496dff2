"""Whole visits, by the UN's International Recommendations for Tourism Statistics 2008.

A visitor is outside their usual environment, so residents, commuters and people who come every
week are none.
An overnight visitor spends a night, a day visitor makes a stop, and a through traveller neither.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.clock import get_local_hour_starts
from urban_assets.geo.plane import Plane
from urban_assets.tables.visitors import OVERNIGHT, SAME_DAY, UNDETERMINED
from urban_resources.dataset import Dataset

NIGHT_HOUR = 4
"""A night is spent in the city by whoever is there at this local hour."""
MAX_SILENCE_HOURS, MAX_LODGER_SILENCE_HOURS = 9, 36
"""A longer gap ends a visit. These allow for a phone that is off at night, and a missing date."""
MAX_IDLE_HOURS = 2
MIN_REGULAR_WEEKS, MIN_REGULAR_WEEK_SHARE = 4, 0.75
MIN_RESIDENT_SHARE = 0.25  # of the dates
MIN_AMBIGUOUS_DATES = 7
LODGING_RADIUS_M = 400
HOTEL_PATTERN = r"(?i)hostel|[hm]otel|guest.?house|\binn\b|lodging|酒店|宾馆|旅[馆舍]|民宿"

VISITS_SQL = f"""
WITH days AS (
    SELECT *, arrived_at - lag(departed_at) OVER successive_days AS silence,
        coalesce(lodging_lon, lag(lodging_lon) OVER successive_days) IS NOT NULL AS has_lodging
    FROM visitor_days JOIN calendar USING (date)
    WHERE user_id NOT IN (SELECT user_id FROM visitor_days WHERE status = 'local')
    WINDOW successive_days AS (PARTITION BY user_id ORDER BY date)
), numbered_days AS (
    SELECT *, count(*) FILTER (
        silence > to_hours(if(has_lodging, {MAX_LODGER_SILENCE_HOURS}, {MAX_SILENCE_HOURS}))
    ) OVER (PARTITION BY user_id ORDER BY date) AS visit_index
    FROM days
)
SELECT user_id, min(arrived_at) AS arrived_at, max(departed_at) AS departed_at,
    min(ordinal - (arrived_at < night_at)::INT) AS first_evening,
    max(ordinal - (departed_at <= night_at)::INT) AS last_morning,
    min(ordinal) AS first_ordinal, count(*) AS date_count,
    count(*) / (SELECT count(*) FROM calendar) AS date_share,
    arg_min(starts_series, date) AS starts_series,
    bool_or(starts_series AND arrived_at < midnight_at + INTERVAL {MAX_SILENCE_HOURS} HOUR)
        AS is_start_censored,
    bool_or(ends_series AND departed_at > next_midnight_at - INTERVAL {MAX_IDLE_HOURS} HOUR)
        AS is_end_censored,
    arg_min(lodging_zone_id, date) AS lodging_zone_id,
    arg_min(lodging_lon, date) AS lodging_lon, arg_min(lodging_lat, date) AS lodging_lat,
    sum(stop_count)::BIGINT AS stop_count,
    list_sort(list_distinct(flatten(list(visited_zone_ids)))) AS visited_zone_ids,
    bool_or(goes_to_work) AS goes_to_work, bool_or(status = 'doubtful') AS is_doubtful,
    arg_min(weight, date) AS weight
FROM numbered_days GROUP BY user_id, visit_index ORDER BY user_id, visit_index
"""
LOCAL_VISITORS_SQL = """
SELECT user_id FROM visitor_days GROUP BY user_id
HAVING bool_or(status = 'local') AND bool_or(status = 'visitor')
"""


def build_visit_tables(
    visitor_days: Dataset, venues: Dataset, timezone: str
) -> dict[str, pd.DataFrame]:
    """Return `visitor_trips`, `through_trips` and `returning_residents`, from all dates."""
    if not visitor_days.row_count:
        return {}
    visits = visitor_days.query(VISITS_SQL, calendar=_build_calendar(visitor_days, timezone))
    places = venues.to_pandas(["category", "lon", "lat"])
    is_resident = _find_residents(visits, places[places["category"].str.contains(HOTEL_PATTERN)])
    local_ids = visitor_days.query(LOCAL_VISITORS_SQL)["user_id"]
    resident_ids = np.union1d(local_ids, visits["user_id"][is_resident])

    visits = visits[~is_resident]
    has_stop = (visits["stop_count"] > 0) | visits["lodging_lon"].notna()
    trips = visits[has_stop]
    trips = trips[~_find_weekly_visits(trips)]
    is_overnight = trips["last_morning"] > trips["first_evening"]
    # The night before the first date of a series belongs to an evening with no data.
    first_evening = trips["first_evening"].mask(trips["starts_series"], trips["first_ordinal"])
    trips = trips.assign(
        visit_type=np.select(
            [is_overnight, trips["is_end_censored"]], [OVERNIGHT, UNDETERMINED], SAME_DAY
        ),
        night_count=(trips["last_morning"] - first_evening).clip(lower=0),
        is_complete=~(trips["is_start_censored"] | trips["is_end_censored"]),
    )
    lodging_columns = ["lodging_zone_id", "lodging_lon", "lodging_lat"]
    trips.loc[trips["visit_type"] == SAME_DAY, lodging_columns] = None
    return {
        "visitor_trips": trips,
        "through_trips": visits[~has_stop],
        "returning_residents": pd.DataFrame({"user_id": resident_ids}),
    }


def _build_calendar(visitor_days: Dataset, timezone: str) -> pd.DataFrame:
    """Describe each date. A series of dates is bounded by two or more dates with no data."""
    dates = visitor_days.dates
    instants_us = np.array(
        [get_local_hour_starts(day, (0, NIGHT_HOUR, 24), timezone) for day in dates]
    )
    ordinals = np.array([day.toordinal() for day in dates])
    is_break = np.diff(ordinals) > 2
    columns = {
        name: pd.to_datetime(values_us, unit="us", utc=True)
        for name, values_us in zip(
            ("midnight_at", "night_at", "next_midnight_at"), instants_us.T, strict=True
        )
    }
    return pd.DataFrame({"date": dates, "ordinal": ordinals, **columns}).assign(
        starts_series=np.append(True, is_break), ends_series=np.append(is_break, True)
    )


def _find_residents(visits: pd.DataFrame, hotels: pd.DataFrame) -> pd.Series:
    """Return whether each visit is by a resident who is away for most of the dates with data.

    Such a resident's presence runs into an end of the data, and they go to work. Or else it runs
    into both ends, or into one for `MIN_AMBIGUOUS_DATES`, and they sleep away from hotels and from
    where certain visitors do.
    """
    is_censored = visits["is_start_censored"] | visits["is_end_censored"]
    flags = visits[["is_doubtful", "is_start_censored", "is_end_censored"]].assign(
        is_worker=visits["goes_to_work"] & is_censored,
        is_long=(visits["date_count"] >= MIN_AMBIGUOUS_DATES) & is_censored,
        is_guest=visits["lodging_lon"].notna() & ~is_censored,
    )
    users = flags.groupby(visits["user_id"]).transform("any")
    is_frequent = visits.groupby("user_id")["date_share"].transform("sum") >= MIN_RESIDENT_SHARE
    is_at_both_ends = users["is_start_censored"] & users["is_end_censored"] & is_frequent
    is_ambiguous = (users["is_doubtful"] | users["is_long"] | is_at_both_ends) & ~users["is_guest"]
    is_worker = users["is_worker"] & ~users["is_guest"]
    lodgers = visits[~is_worker].dropna(subset="lodging_lon").drop_duplicates("user_id")
    is_candidate = is_ambiguous[lodgers.index].to_numpy()
    if not is_candidate.any():
        return is_worker | is_ambiguous
    plane = Plane.from_points(lodgers["lodging_lon"], lodgers["lodging_lat"])
    points = np.column_stack(plane.to_metres(lodgers["lodging_lon"], lodgers["lodging_lat"]))
    hotel_points = np.column_stack(plane.to_metres(hotels["lon"], hotels["lat"]))
    hotel_counts, visitor_counts, candidate_counts = (
        KDTree(others).query_ball_point(points[is_candidate], LODGING_RADIUS_M, return_length=True)
        for others in (hotel_points, points[~is_candidate], points[is_candidate])
    )
    is_guest = (hotel_counts > 0) | (2 * visitor_counts >= candidate_counts)
    guest_ids = lodgers["user_id"][is_candidate][is_guest]
    return is_worker | (is_ambiguous & ~visits["user_id"].isin(guest_ids))


def _find_weekly_visits(trips: pd.DataFrame) -> pd.Series:
    """Return whether each trip is by someone who arrives in most weeks, for a month or more."""
    weeks = (trips["first_ordinal"] // 7).groupby(trips["user_id"])
    week_counts = weeks.transform("nunique")
    span_weeks = weeks.transform("max") - weeks.transform("min") + 1
    return (week_counts >= MIN_REGULAR_WEEKS) & (week_counts >= MIN_REGULAR_WEEK_SHARE * span_weeks)
