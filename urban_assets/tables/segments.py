"""The table of residents' segments."""

from urban_assets.tables.mobility import DISPERSION
from urban_assets.tables.table import INTEGER, NUMBER, TEXT, USER_ID, Column, Table
from urban_assets.tables.travel import PERSON_COLUMNS

SEGMENTS = (
    DAY_WORKER,
    STUDENT,
    PART_TIME_WORKER,
    NIGHT_WORKER,
    ON_THE_ROAD,
    OUT_AND_ABOUT,
    MOSTLY_AT_HOME,
) = (
    "day_worker",
    "student",
    "part_time_worker",
    "night_worker",
    "on_the_road",
    "out_and_about",
    "mostly_at_home",
)

USER_SEGMENTS = Table(
    "user_segments",
    "A resident seen on that date, described from the 14 days that end on it",
    {
        **USER_ID,
        "segment": Column(TEXT, "One of " + ", ".join(f"`{name}`" for name in SEGMENTS)),
        **DISPERSION,
        "day_count": Column(INTEGER, "The dates in the window on which they have a chain"),
        "weekly_work_hours": Column(NUMBER, "Seven times their mean daily hours at work or study"),
        **{name: PERSON_COLUMNS[name] for name in ("home_zone_id", "weight")},
    },
    rule=f"segment IN {SEGMENTS} AND weight >= 0",
    date_source="signalling",
)
