"""Tables of stays, trips and anchors."""

from urban_assets.tables.table import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    POSITION,
    SPAN,
    TEXT,
    TIMESTAMP,
    USER_ID,
    VALID_POSITION_RULE,
    Column,
    Table,
)

USER_GROUPS = RESIDENT, COMMUTER, VISITOR, DEVICE = "resident", "commuter", "visitor", "device"

ZONE_ID = {"zone_id": Column(TEXT, "The zone that contains that position; NULL if none does")}
STAY_ID = {"stay_id": Column(INTEGER, "The stay: a hash of its city, person and start")}

DISPERSION = {
    "radius_of_gyration_m": Column(
        NUMBER, "The root mean square distance of the window's places from their centre, by time"
    ),
    "location_entropy": Column(NUMBER, "The entropy of time over those places, in bits"),
}

TOWERS = Table(
    "towers",
    "A tower's site, from the cell table or the baseline window",
    {
        **POSITION,
        "spacing_m": Column(NUMBER, "The distance between towers around it"),
        "radius_m": Column(NUMBER, "The radius of its potential active area"),
        "centre_lon": Column(NUMBER, "The centre of that area: the middle of the ground it serves"),
        "centre_lat": Column(NUMBER, "Its latitude"),
    },
    rule=f"{VALID_POSITION_RULE} AND radius_m > 0",
)

STAY_CHAINS = Table(
    "stay_chains",
    "A stay, cut at local midnight",
    {
        **USER_ID,
        **STAY_ID,
        **SPAN,
        **POSITION,
        "radius_m": Column(NUMBER, "The radius of its potential active area"),
        **ZONE_ID,
    },
    rule="finished_at > started_at AND radius_m > 0",
    date_source="signalling",
)

USER_DAYS = Table(
    "user_days",
    "A person's mobility on a date on which they have a record or a stay",
    {
        **USER_ID,
        "records": Column(INTEGER, "Signalling records"),
        "hours_heard": Column(INTEGER, "Bit h is set if the date's hour h, from 0, holds a record"),
        "coverage": Column(NUMBER, "The share of the date's hours that hold a record"),
        "present_hours": Column(NUMBER, "From the first record or stay to the last"),
        "stays": Column(INTEGER, "Stays"),
        "stay_hours": Column(NUMBER, "Time in those stays"),
        "distance_m": Column(NUMBER, "Straight lines to each stay reached on the date"),
        "gyration_m": Column(NUMBER, "Radius of gyration of the stays, by time; NULL with no stay"),
        "entropy_bits": Column(NUMBER, "Entropy of time over places; NULL with no stay"),
        "hours_irregular": Column(INTEGER, "As `hours_heard`, for records that follow no timer"),
        "overnight_hours": Column(NUMBER, "How long the last stay runs on after midnight, up to 7"),
    },
    rule="coverage BETWEEN 0 AND 1 AND records + stays > 0 AND stay_hours <= present_hours + 1e-6",
    date_source="signalling",
)

WAYPOINTS = Table(
    "waypoints",
    "The first, last or turning record of a move between two stays",
    {
        **USER_ID,
        "time": Column(TIMESTAMP, "The record's time"),
        **POSITION,
        "is_turn": Column(BOOLEAN, "Whether it is the farthest point of a detour"),
    },
    rule=VALID_POSITION_RULE,
    date_source="signalling",
)

TRIPS = Table(
    "trips",
    "A move between two stays, on the date of its arrival",
    {
        **USER_ID,
        "origin_stay_id": Column(INTEGER, "The stay that was left"),
        "destination_stay_id": Column(INTEGER, "The stay that was reached"),
        **SPAN,
        "distance_m": Column(NUMBER, "The straight line between them"),
    },
    rule="finished_at >= started_at AND origin_stay_id <> destination_stay_id",
    date_source="signalling",
)

USER_ANCHORS = Table(
    "user_anchors",
    "A person or device seen on that date",
    {
        **USER_ID,
        "user_group": Column(
            TEXT, "`resident`, `commuter` (lives outside), `visitor` or `device` (not a person)"
        ),
        "home_lon": Column(NUMBER, "Home, or a visitor's lodging; NULL if unknown"),
        "home_lat": Column(NUMBER, "Its latitude"),
        "work_lon": Column(NUMBER, "The workplace; NULL if there is none or it is unknown"),
        "work_lat": Column(NUMBER, "Its latitude"),
        "routine": Column(TEXT, "Night, then day: `H-W`, `W-H` or `H-H`; NULL if unknown"),
        **DISPERSION,
        "absence_days": Column(
            INTEGER, "The longest run of dates unseen, between two in the window"
        ),
        "zone_id": Column(TEXT, "The zone of home or lodging; NULL if it is in none or unknown"),
        "work_zone_id": Column(TEXT, "The same for the workplace"),
    },
    rule=f"user_group IN {USER_GROUPS}",
    date_source="signalling",
)

ANCHOR_LABELS = Table(
    "anchor_labels",
    "A stay at home or work",
    {**USER_ID, **STAY_ID, "activity": Column(TEXT, "`H` or `W`")},
    rule="activity IN ('H', 'W')",
    date_source="signalling",
)

STAY_PLACES = Table(
    "stay_places",
    "A person's stay with the place that it belongs to, as known from their anchor window",
    {
        **USER_ID,
        **STAY_ID,
        **SPAN,
        "lon": Column(NUMBER, "The place's longitude, sharpened by every visit"),
        "lat": Column(NUMBER, "Its latitude"),
        "radius_m": Column(NUMBER, "The radius of the stay's potential active area"),
        "place": Column(INTEGER, "The place's number among this person's, on this date"),
        "place_visits": Column(INTEGER, "Stays at the place in the window"),
        "place_days": Column(INTEGER, "Dates with such a stay"),
        "place_hours": Column(NUMBER, "Time at the place in the window"),
        "place_night_hours": Column(NUMBER, "Of that, time from 00:00 to 07:00"),
        "place_day_hours": Column(NUMBER, "Of that, time from 09:00 to 17:00"),
        "days_seen": Column(INTEGER, "Dates in the window on which the person has a stay"),
        "resident": Column(BOOLEAN, "Whether the person is a resident"),
        "anchor": Column(TEXT, "`H`, `W` or NULL"),
        "home_distance_m": Column(NUMBER, "From the place to home; NULL if that is unknown"),
        "work_distance_m": Column(NUMBER, "From the place to work; NULL if that is unknown"),
        **ZONE_ID,
    },
    rule="place_visits >= 1",
    date_source="signalling",
)
