"""Tables of visitors' trips and of unusual hours."""

import pyarrow as pa

from urban_assets.tables.table import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    TIMESTAMP,
    USER_ID,
    Column,
    Table,
)

VISIT_TYPES = OVERNIGHT, SAME_DAY, UNDETERMINED = "overnight", "day", "undetermined"

PRESENCE = {
    "arrived_at": Column(TIMESTAMP, "When they were first seen"),
    "departed_at": Column(TIMESTAMP, "When they were last seen"),
}
LODGING = {
    "lodging_zone_id": Column(TEXT, "The zone where they slept; NULL if none, or unknown"),
    "lodging_lon": Column(NUMBER, "Where they slept"),
    "lodging_lat": Column(NUMBER, "Its latitude"),
}
STOPS = {
    "stop_count": Column(INTEGER, "Their stays away from the lodging, short stops left out"),
    "visited_zone_ids": Column(pa.list_(TEXT), "The zones of those stays, sorted"),
}
WEIGHT = {"weight": Column(NUMBER, "The people that they stand for; 1 with no census")}

VISITOR_DAYS = Table(
    "visitor_days",
    "A person who may be a visitor on that date, or a resident who appears or disappears on it",
    {
        **USER_ID,
        "status": Column(
            TEXT,
            "`visitor`; `doubtful`, a resident with a long absence; `local`, a certain resident or "
            "a commuter, whose other columns are NULL",
        ),
        **PRESENCE,
        **LODGING,
        **STOPS,
        "goes_to_work": Column(BOOLEAN, "Whether they spend working days at one other place"),
        **WEIGHT,
    },
    rule="status = 'local' OR departed_at >= arrived_at",
    date_source="signalling",
)

VISITOR_TRIPS = Table(
    "visitor_trips",
    "One visit to the city, whole",
    {
        **USER_ID,
        **PRESENCE,
        "visit_type": Column(
            TEXT, "`overnight`, `day`, or `undetermined` if the data end before the first night"
        ),
        "night_count": Column(INTEGER, "The nights spent in the city, between dates with data"),
        **LODGING,
        **STOPS,
        "is_complete": Column(BOOLEAN, "False if the visit may extend beyond the dates with data"),
        **WEIGHT,
    },
    rule=f"departed_at > arrived_at AND night_count >= 0 AND visit_type IN {VISIT_TYPES}",
)

THROUGH_TRIPS = Table(
    "through_trips",
    "A passage through the city by someone from outside, with no stop, which is not a visit",
    {**USER_ID, **PRESENCE, **WEIGHT},
    rule="departed_at >= arrived_at",
)

RETURNING_RESIDENTS = Table(
    "returning_residents",
    "A resident or commuter whom `user_anchors` takes for a visitor around a long absence",
    USER_ID,
    rule="user_id <> ''",
)

ZONE_ANOMALIES = Table(
    "zone_anomalies",
    "A span of hours in which a zone was unusually full or empty",
    {
        "zone_id": Column(TEXT, "The zone, named as in `population_present`"),
        "hour_from": Column(INTEGER, "The local hour at which the span starts, 0 to 23"),
        "hour_to": Column(INTEGER, "The hour at which it ends, 1 to 24"),
        "observed_population": Column(NUMBER, "The people present, on average over the span"),
        "expected_population": Column(NUMBER, "The same on like days"),
        "score": Column(NUMBER, "The largest difference in standard deviations; below 0 if empty"),
        "people": Column(INTEGER, "The phones present, unweighted, in the span's fullest hour"),
        "expected_people": Column(INTEGER, "The same on like days"),
    },
    rule="0 <= hour_from AND hour_from < hour_to AND hour_to <= 24 AND expected_population >= 0",
    date_source="signalling",
)
