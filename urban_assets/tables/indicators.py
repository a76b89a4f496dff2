"""The schemas of census weights, flows, zone indicators and comparisons with surveys."""

from urban_assets.tables.activity import ACTIVITY, IS_ACTIVITY
from urban_assets.tables.table import BOOLEAN, DATE, FLOAT32, INTEGER, NUMBER, TEXT, Column, Table
from urban_assets.vocabulary import DAY_TYPES

ZONE_DESCRIPTION = (
    "A `zone_id`, or `outside` them all; with no zones, a square such as `1000m_E120_N3560`"
)
PEOPLE_COLUMN = {"people": Column(INTEGER, "The distinct people seen, unweighted")}
DAY_TYPE_COLUMN = {"day_type": Column(TEXT, "The date's type: `weekday`, `weekend` or `holiday`")}
COMMON_RULE = f"hour BETWEEN 0 AND 23 AND {IS_ACTIVITY} AND day_type IN {DAY_TYPES}"

CENSUS_WEIGHTS = Table(
    "census_weights",
    "A zone with a census population",
    {
        "zone_id": Column(TEXT, "The zone, as spelled in the input"),
        "population": Column(NUMBER, "Its census population"),
        "residents": Column(INTEGER, "Residents seen on that date whose home is in it"),
        "weight": Column(NUMBER, "The people that each of them stands for; NULL with no panel"),
        "panel_size": Column(INTEGER, "Its residents seen in the window, since ids last changed"),
    },
    rule="weight IS NULL OR (weight >= 0 AND panel_size > 0)",
    date_source="signalling",
)

OD_FLOWS = Table(
    "od_flows",
    "A flow between zones, on the date of its arrival",
    {
        "origin": Column(TEXT, ZONE_DESCRIPTION),
        "destination": Column(TEXT, "The same for the stay that was reached"),
        "hour": Column(INTEGER, "The local hour of departure, 0 to 23"),
        "activity": Column(TEXT, "The purpose of the stay that was reached"),
        "trips": Column(NUMBER, "Trips, weighted to the census where zones have populations"),
        "trips_seen": Column(INTEGER, "Trips, unweighted"),
        **PEOPLE_COLUMN,
        **DAY_TYPE_COLUMN,
    },
    rule=f"{COMMON_RULE} AND trips >= 0 AND people BETWEEN 1 AND trips_seen",
    date_source="signalling",
)

POPULATION_PRESENT = Table(
    "population_present",
    "The people at one activity in one zone, at half past an hour",
    {
        "zone": Column(TEXT, ZONE_DESCRIPTION),
        "hour": Column(INTEGER, "The local hour, 0 to 23"),
        **ACTIVITY,
        "population": Column(NUMBER, "People, weighted to the census where zones have populations"),
        **PEOPLE_COLUMN,
        **DAY_TYPE_COLUMN,
        "coverage_factor": Column(NUMBER, "The multiplier in `population` for silent phones"),
    },
    rule=f"{COMMON_RULE} AND population >= 0 AND people >= 1",
    date_source="signalling",
)

COUNT_INDICATORS = {
    "resident_count": "Residents who are in the city and whose home is in the zone",
    "job_count": "People whose regular place of work or study is in the zone",
    "day_population": "People in the zone, as a mean from 10:30 to 15:30",
    "night_population": "The same from 01:30 to 04:30",
    "arrival_count": "Linked trips that end in the zone",
}
RATIO_INDICATORS = {
    "self_containment": "Of its residents who work or study, the share who do so in the zone",
    "mean_commute_km": "The mean straight line of its residents' `HBW` trips",
    "mean_commute_minutes": "Their mean duration",
    "short_commute_share": "The share of them that take under 45 minutes",
}
INDICATORS = COUNT_INDICATORS | RATIO_INDICATORS
ZONE_ID = {"zone_id": Column(TEXT, "The zone; with no zones, a square such as `1000m_E120_N3560`")}

ZONE_SUMS = {
    **{name: Column(FLOAT32, description) for name, description in COUNT_INDICATORS.items()},
    **{
        f"{name}_uniform": Column(FLOAT32, f"`{name}` with the city's mean weight for everyone")
        for name in COUNT_INDICATORS
    },
    "worker_count": Column(FLOAT32, "Residents with a place of work or study"),
    "local_worker_count": Column(FLOAT32, "Those for whom it is in the zone"),
    "commute_count": Column(FLOAT32, "Residents' `HBW` trips"),
    "short_commute_count": Column(FLOAT32, "Those that take under 45 minutes"),
    "commute_km": Column(FLOAT32, "The sum of the straight lines of all of them"),
    "commute_minutes": Column(FLOAT32, "The sum of their durations"),
}
ZONE_PEOPLE = {
    f"{name}_people": Column(FLOAT32, f"The distinct people behind `{name}`, unweighted")
    for name in (*COUNT_INDICATORS, "worker_count", "commute_count")
}

DAILY_ZONE_TOTALS = Table(
    "daily_zone_totals",
    "The weighted sums of one replicate group of people in a zone, from which indicators are made",
    {
        **ZONE_ID,
        "replicate_group": Column(INTEGER, "One of 32 fixed random groups; sum over them"),
        **DAY_TYPE_COLUMN,
        "is_complete": Column(BOOLEAN, "Whether the date is free of outages"),
        "has_census": Column(BOOLEAN, "Whether the zone's residents are weighted to its census"),
        **ZONE_SUMS,
        **ZONE_PEOPLE,
    },
    rule="local_worker_count <= worker_count AND short_commute_count <= commute_count",
    date_source="signalling",
)

POSITION_ERRORS = Table(
    "position_errors",
    "A zone's error from places near its border, which a tower can put on the wrong side",
    {
        **ZONE_ID,
        **{
            name: Column(NUMBER, f"The standard error of `{name}`, as a share of it")
            for name in COUNT_INDICATORS
        },
    },
    rule="job_count BETWEEN 0 AND 1",
)

ZONE_INDICATORS = Table(
    "zone_indicators",
    "A zone on an average weekday of a period",
    {
        **ZONE_ID,
        "period": Column(TEXT, "A calendar month such as `2019-04`, or a name from `periods`"),
        "first_date": Column(DATE, "The first date that was averaged"),
        "last_date": Column(DATE, "The last"),
        "date_count": Column(INTEGER, "How many were averaged"),
        "day_type": Column(TEXT, "`weekday`; for a period with none, `weekend`, else `holiday`"),
        **{
            f"{name}{suffix}": Column(NUMBER, text)
            for name, description in INDICATORS.items()
            for suffix, text in {
                "": description,
                "_low": "The lower end of its 90% interval",
                "_high": "The upper end",
            }.items()
        },
    },
    rule="date_count > 0 AND resident_count BETWEEN resident_count_low AND resident_count_high",
)

SURVEY_KEYS = {"file": Column(TEXT, "The survey's path within `surveys/`"), **DAY_TYPE_COLUMN}
SURVEY_PEOPLE = {"people": Column(INTEGER, "The most people who made these trips on one date")}

SURVEY_SCORES = Table(
    "survey_scores",
    "The agreement of a survey's matrix with the uncalibrated linked trips of the baseline window",
    {
        **SURVEY_KEYS,
        "trip_purpose": Column(TEXT, "`HBW`, `HBO`, `NHB`, or `all` that the survey has"),
        "zone_count": Column(INTEGER, "The zones that were compared"),
        "trip_ratio": Column(NUMBER, "Observed trips over the survey's. Scores scale this to 1"),
        "r_squared": Column(NUMBER, "The squared correlation over all pairs of zones"),
        "geh_share": Column(NUMBER, "Of the pairs with trips, the share whose GEH is under 5"),
        "common_part": Column(NUMBER, "The share of trips that the matrices have in common"),
        "survey_mean_km": Column(NUMBER, "The survey's mean distance between zone centres"),
        "observed_mean_km": Column(NUMBER, "The same for the observed trips"),
        **SURVEY_PEOPLE,
    },
    rule="common_part BETWEEN 0 AND 1",
)

SURVEY_COMPARISON = Table(
    "survey_comparison",
    "The share of trips in one category, in a survey and in the baseline window",
    {
        **SURVEY_KEYS,
        "dimension": Column(
            TEXT, "`origin`, `destination`, `distance_km`, `trip_purpose` or `activity`"
        ),
        "category": Column(TEXT, "The zone, the band such as `2-5`, or the purpose"),
        "survey_share": Column(NUMBER, "Its share in the survey"),
        "observed_share": Column(NUMBER, "Its share of the uncalibrated linked trips"),
        **SURVEY_PEOPLE,
    },
    rule="survey_share >= 0 AND observed_share >= 0",
)

CALIBRATION_FACTORS = Table(
    "calibration_factors",
    "The multipliers of one purpose's trips at a zone, if `calibration.survey` is set",
    {
        "trip_purpose": Column(TEXT, "`HBW`, `HBO` or `NHB`"),
        "zone_id": Column(TEXT, "The zone; NULL for a survey of shares"),
        "survey_zone_id": Column(TEXT, "The survey's zone that contains it"),
        "purpose_factor": Column(NUMBER, "For every trip of the purpose"),
        "origin_factor": Column(NUMBER, "For those that leave the zone"),
        "destination_factor": Column(NUMBER, "For those that reach it"),
        "within_zone_factor": Column(NUMBER, "For those with both ends in one survey zone"),
    },
    rule="least(purpose_factor, origin_factor, destination_factor, within_zone_factor) > 0",
)
