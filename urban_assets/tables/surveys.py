"""Tables of survey totals."""

from urban_assets.tables.inputs import FILE
from urban_assets.tables.table import NUMBER, TEXT, Column, Table

SURVEY_DAY_TYPE = {"day_type": Column(TEXT, "`weekday`, `weekend` or `holiday`, if given")}

SURVEY_TRIPS = Table(
    "survey_trips",
    "A day's trips between two zones, from `surveys/`",
    {
        "file": FILE["file"],
        "origin": Column(TEXT, "The zone, as `zones` spells it if it is there"),
        "destination": Column(TEXT, "The same for the zone that was reached"),
        "trip_purpose": Column(TEXT, "`HBW`, `HBO` or `NHB`; null for all purposes"),
        **SURVEY_DAY_TYPE,
        "period": Column(TEXT, "The period of the day in lower case; null for the whole day"),
        "trips": Column(NUMBER, "How many trips"),
    },
    rule="trips >= 0 AND origin <> '' AND destination <> ''",
)

SURVEY_SHARES = Table(
    "survey_shares",
    "A purpose's share of trips, from `surveys/`",
    {
        "file": FILE["file"],
        "kind": Column(TEXT, "`activity` (at the destination) or `trip_purpose`"),
        "purpose": Column(TEXT, "One of H W S T G M O, or one of HBW HBO NHB"),
        **SURVEY_DAY_TYPE,
        "share": Column(NUMBER, "A fraction. Those of one file, kind and day type sum to 1"),
    },
    rule="share BETWEEN 0 AND 1 AND kind IN ('activity', 'trip_purpose')",
)
