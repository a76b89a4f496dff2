"""Tables of door-to-door trips, tours and activity chains."""

from urban_assets.tables.mobility import USER_ANCHORS
from urban_assets.tables.table import INTEGER, NUMBER, SPAN, TEXT, USER_ID, Column, Table
from urban_assets.vocabulary import ACTIVITIES, DAY_TYPES

TRIP_PURPOSES = HBW, HBO, NHB = "HBW", "HBO", "NHB"

PERSON_COLUMNS = {
    "user_group": USER_ANCHORS.columns["user_group"],
    "home_zone_id": USER_ANCHORS.columns["zone_id"],
    "day_type": Column(TEXT, "The date's type: `weekday`, `weekend` or `holiday`"),
    "weight": Column(NUMBER, "The people that this person stands for; 1 with no census"),
}
PERSON_RULE = f"weight >= 0 AND day_type IN {DAY_TYPES}"
IS_CHAIN = f"regexp_full_match(chain, '[{''.join(ACTIVITIES)}]+')"

LINKED_TRIPS = Table(
    "linked_trips",
    "A door-to-door trip with its waits and transfers, on the date of its arrival",
    {
        **USER_ID,
        "started_at": Column(SPAN["started_at"].type, "The estimated departure from the door"),
        "finished_at": Column(SPAN["finished_at"].type, "The estimated arrival at the door"),
        "origin": Column(TEXT, "The zone that was left, named as in `od_flows`"),
        "destination": Column(TEXT, "The zone that was reached"),
        "trip_purpose": Column(
            TEXT, "`HBW` between home and work or study, `HBO` other trips with home, else `NHB`"
        ),
        "distance_m": Column(NUMBER, "The straight line from origin to destination"),
        "hour": Column(INTEGER, "The local hour of departure, 0 to 23"),
        "time_period": Column(
            TEXT, "The period of the day of departure, from `trips.time_periods`"
        ),
        "production_zone": Column(TEXT, "The end that is home; `origin` if neither is"),
        "attraction_zone": Column(TEXT, "The other end"),
        "origin_activity": Column(TEXT, "The purpose of the stay that was left"),
        "destination_activity": Column(TEXT, "The purpose of the stay that was reached"),
        "origin_stay_id": Column(INTEGER, "The stay that was left; NULL at a turning point"),
        "destination_stay_id": Column(INTEGER, "The stay that was reached; NULL likewise"),
        "origin_lon": Column(NUMBER, "The origin's longitude"),
        "origin_lat": Column(NUMBER, "Its latitude"),
        "destination_lon": Column(NUMBER, "The destination's longitude"),
        "destination_lat": Column(NUMBER, "Its latitude"),
        "leg_count": Column(INTEGER, "One more than the stays that were absorbed as waits"),
        "tour_id": Column(
            INTEGER, "Its tour; NULL unless it left home since the previous date began"
        ),
        **PERSON_COLUMNS,
    },
    rule=f"finished_at >= started_at AND trip_purpose IN {TRIP_PURPOSES} AND {PERSON_RULE}",
    date_source="signalling",
)

TOURS = Table(
    "tours",
    "The trips from leaving home to coming back, on the date of the return",
    {
        **USER_ID,
        "tour_id": Column(INTEGER, "The tour: the `stay_id` of the stay at home that was left"),
        **SPAN,
        "chain": Column(TEXT, "The purposes in order, such as `HWSH`"),
        "trip_count": Column(INTEGER, "Its linked trips"),
        "distance_m": Column(NUMBER, "The sum of their straight lines"),
        "primary_activity": Column(
            TEXT, "`W` if it has work, else the purpose of its longest stop"
        ),
        "primary_zone": Column(TEXT, "The zone of that stop, as in `linked_trips.destination`"),
        **PERSON_COLUMNS,
    },
    rule=f"length(chain) = trip_count + 1 AND {IS_CHAIN} AND {PERSON_RULE}",
    date_source="signalling",
)

ACTIVITY_CHAINS = Table(
    "activity_chains",
    "A person's day, as the purposes of the places that they visited",
    {
        **USER_ID,
        "chain": Column(TEXT, "The purposes in order and without waits, such as `HWSH`"),
        "work_hours": Column(NUMBER, "Time at work or study"),
        "other_hours": Column(NUMBER, "Time at places other than home and work"),
        "moving_hours": Column(NUMBER, "Observed travel, and visits of under an hour to those"),
        "work_arrival_hour": Column(NUMBER, "The first arrival at work, as 8.5 for 08:30; or NULL"),
        **PERSON_COLUMNS,
    },
    rule=f"{IS_CHAIN} AND {PERSON_RULE}",
    date_source="signalling",
)
