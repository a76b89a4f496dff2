"""The daily summary of possible visitors, from which visits are assembled."""

from datetime import date

import pandas as pd

from urban_assets.clock import get_local_hour_starts
from urban_assets.settings.visitors import VisitorSettings
from urban_assets.travel.census import compute_mean_weight
from urban_resources.dataset import Dataset

MIN_DOUBTFUL_ABSENCE_DAYS = 8
"""Two visits at the ends of the anchor window span it as a resident's presence does."""
MIN_WORK_DAYS, MIN_WORK_HOURS_A_DAY, MIN_SHIFT_HOURS = 2, 4, 7

VISITOR_DAYS_SQL = f"""
WITH statuses AS (
    SELECT *, CASE
        WHEN user_group = 'visitor' THEN 'visitor'
        WHEN user_group = 'resident' AND absence_days >= {MIN_DOUBTFUL_ABSENCE_DAYS} THEN 'doubtful'
        WHEN user_group <> 'device' THEN 'local'
    END AS status
    FROM user_anchors
), candidates AS (
    FROM statuses WHERE date = $1 AND status <> 'local'
), stays AS (
    SELECT *, anchor IS DISTINCT FROM 'H' AS is_away,
        finished_at - started_at >= to_seconds($3) AND is_away AS is_stop
    FROM stay_places SEMI JOIN candidates USING (user_id)
), stay_summaries AS (
    SELECT user_id, min(started_at) AS arrived_at, max(finished_at) AS departed_at,
        bool_or(NOT is_away) AS is_at_lodging,
        count(*) FILTER (is_stop) AS stop_count,
        list_sort(list_distinct(list(zone_id) FILTER (is_stop))) AS visited_zone_ids,
        bool_or(is_away AND (
            place_hours >= {MIN_SHIFT_HOURS} * place_days OR place_days >= {MIN_WORK_DAYS}
            AND place_day_hours >= {MIN_WORK_HOURS_A_DAY} * place_days
        )) AS goes_to_work
    FROM stays GROUP BY user_id
)
SELECT user_id, status,
    -- Without a stay, only the hours of the first and last record are known.
    coalesce(arrived_at, $2 + to_hours(log2(hours_heard & -hours_heard)::INT)) AS arrived_at,
    coalesce(departed_at, $2 + to_hours(floor(log2(hours_heard))::INT + 1)) AS departed_at,
    if(is_at_lodging, zone_id, NULL) AS lodging_zone_id,
    if(is_at_lodging, home_lon, NULL) AS lodging_lon,
    if(is_at_lodging, home_lat, NULL) AS lodging_lat,
    coalesce(stop_count, 0) AS stop_count, visited_zone_ids,
    coalesce(goes_to_work, false) AS goes_to_work, $4 AS weight
FROM candidates JOIN user_days USING (user_id) LEFT JOIN stay_summaries USING (user_id)
UNION ALL BY NAME
SELECT user_id, 'local' AS status FROM statuses WHERE status = 'local'
GROUP BY user_id HAVING count(*) = 1
ORDER BY user_id, status
"""


def build_visitor_days(
    user_anchors: Dataset,
    user_days: Dataset,
    stay_places: Dataset,
    census_weights: Dataset,
    day: date,
    timezone: str,
    settings: VisitorSettings,
) -> pd.DataFrame:
    """Return `visitor_days`. `user_anchors` covers `day` and the previous date.

    A resident has a row only where a run of dates as a resident starts or ends. That is enough to
    recognise their id later, at a small fraction of the rows.
    """
    [midnight_us] = get_local_hour_starts(day, [0], timezone)
    midnight = pd.Timestamp(midnight_us, unit="us", tz="UTC").to_pydatetime()
    weights = census_weights.to_pandas()
    weight = compute_mean_weight(weights) if weights["weight"].gt(0).any() else 1.0
    parameters = day, midnight, 60 * settings.min_stop_minutes, weight
    return user_anchors.query(
        VISITOR_DAYS_SQL, *parameters, user_days=user_days, stay_places=stay_places
    )
