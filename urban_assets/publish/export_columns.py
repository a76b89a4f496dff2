"""Columns and aggregations that several exports share."""

from collections.abc import Mapping

import pandas as pd

from urban_assets.publish.declarations import AREA_DESCRIPTION
from urban_assets.publish.disclosure.mobility import MERGED_LABEL
from urban_assets.publish.disclosure.publication import ESTIMATES, Publication
from urban_assets.vocabulary import ACTIVITIES

ACTIVITY_COLUMN = {
    "activity": ", ".join(f"`{code}` {name.lower()}" for code, name in ACTIVITIES.items())
    + ", or `mixed` where too few people do each"
}
ZONE_COLUMN = {"zone": AREA_DESCRIPTION}
ENDPOINT_COLUMNS = {"origin": AREA_DESCRIPTION, "destination": "The same for the trips' end"}
HOUR_COLUMN = {"hour": "The local hour, 0 to 23. People are counted at half past"}
GROUP_COLUMN = {
    "user_group": "`resident`, `commuter` (works here, lives outside), `visitor`, or `mixed` for "
    "groups that are too small to show apart"
}
PERIOD_COLUMNS = {
    "time_period": "A period of the day from `trips.time_periods`, or `mixed` for any time",
    "hour_from": "The local hour at which the row's time starts",
    "hour_to": "The hour at which it ends. It is lower than `hour_from` across midnight",
}
PURPOSE_COLUMN = {
    "trip_purpose": "`HBW` between home and work or study, `HBO` between home and anywhere else, "
    "`NHB` with no end at home, or `mixed` where too few people make each"
}


def label_periods(rows: pd.DataFrame, publication: Publication) -> pd.DataFrame:
    """Add `PERIOD_COLUMNS`, from `time_period`, and from `hour` where `rows` has it."""
    periods = publication.metadata.hour_periods
    starts = {periods[hour]: hour for hour in range(24) if periods[hour] != periods[hour - 1]}
    ends = {periods[hour - 1]: hour or 24 for hour in starts.values()}
    hours = rows.get("hour", pd.Series(None, rows.index, "Int64"))
    return rows.assign(
        time_period=rows["time_period"].fillna(MERGED_LABEL),
        hour_from=hours.fillna(rows["time_period"].map(starts)).fillna(0),
        hour_to=(hours + 1).fillna(rows["time_period"].map(ends)).fillna(24),
    )


def sum_by_keys(rows: pd.DataFrame, keys: Mapping[str, pd.Series], value_name: str) -> pd.DataFrame:
    """Sum protected `rows`, so that no difference of two exports reveals anything else.

    The same people recur in the rows of a sum. `people` is therefore the maximum, which is a
    lower bound, and the intervals are added, which is exact for fully correlated errors.
    """
    groups = rows.groupby([key.rename(name) for name, key in keys.items()], sort=False)
    table = groups.agg({"people": "max", **dict.fromkeys(ESTIMATES, "sum")})
    return table.rename(columns={"value": value_name}).reset_index()
