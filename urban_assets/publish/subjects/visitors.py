"""Visitors' trips and nights."""

from functools import partial

import numpy as np
import pandas as pd

from urban_assets.clock import EPOCH_ORDINAL, HOUR_US, to_local_time
from urban_assets.geo.zoning import Zones
from urban_assets.hashing import hash_texts
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import AREA_DESCRIPTION, ESTIMATE_COLUMNS, Export, Subject
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables.inputs import USER_ATTRIBUTES
from urban_assets.tables.visitors import THROUGH_TRIPS, VISITOR_TRIPS
from urban_assets.visitors.catchment_visits import UNKNOWN_VALUE
from urban_assets.visitors.trips import NIGHT_HOUR

NIGHTS, STOPS = "nights", "trips_with_a_stop"
MAX_NIGHT_COUNT = 8
MEASURE_COLUMN = {
    "measure": "`overnight_trips`, `day_trips`, `undetermined_trips` or `through_trips`, on the "
    "date of arrival; or `nights`, on the date of the morning"
}
VALUE_COLUMNS = {"value": "Their number, weighted as the residents are", **ESTIMATE_COLUMNS}
HIERARCHIES = {
    "visitor_dates": Hierarchy(["measure", "day"]),
    "visitor_zones": Hierarchy(["measure", Areas("zone")], known_totals=["measure"]),
    "visit_lengths": Hierarchy(["night_count"]),
    "visitor_attributes": Hierarchy([["measure", "attribute"], "group"], known_totals=["measure"]),
}
ATTRIBUTES_SQL = """
SELECT user_id, attribute, min(value) AS "group"
FROM user_attributes SEMI JOIN trips USING (user_id) GROUP BY ALL
"""


def protect_visits(context: Context) -> dict[str, ProtectedTable]:
    """Count each trip and each night in the one release that covers its date."""
    trips, passages = (_read_trips(context, table.name) for table in (VISITOR_TRIPS, THROUGH_TRIPS))
    trips["measure"] = trips["visit_type"] + "_trips"
    nights = trips.loc[trips.index.repeat(trips["night_count"])].assign(measure=NIGHTS)
    nights["day"] = nights["last_morning"] - nights.groupby(level=0).cumcount()
    days = [day.toordinal() for day in context.average_dates]
    events = pd.concat([trips, passages.assign(measure="through_trips"), nights])
    events = events[events["day"].isin(days)]
    stops = trips[trips["day"].isin(days)].explode("visited_zone_ids")
    stops = stops.dropna(subset="visited_zone_ids")
    zone_columns = {NIGHTS: "lodging_zone_id", STOPS: "visited_zone_ids"}
    zoned = pd.concat(
        rows.assign(measure=measure, zone=rows[zone_columns[measure]])
        for measure, rows in ((NIGHTS, events[events["measure"] == NIGHTS]), (STOPS, stops))
    )
    # A night in no zone stays in the table, or it would be the difference from `visitor_dates`.
    zoned = zoned if isinstance(context.zoning, Zones) else zoned[:0]
    finished = trips[trips["is_complete"] & trips["last_morning"].isin(days)]
    attributes = context.datasets[USER_ATTRIBUTES.name]
    records = {
        "visitor_dates": events,
        "visitor_zones": zoned.assign(zone=context.zoning.get_codes(zoned["zone"])),
        "visit_lengths": finished.assign(
            night_count=finished["night_count"].clip(upper=MAX_NIGHT_COUNT)
        ),
    }
    if attributes.row_count and len(events):
        values = attributes.query(ATTRIBUTES_SQL, trips=events[["user_id"]])
        # Likewise, a visitor with no value is in a group.
        names = pd.DataFrame({"attribute": context.settings.signalling.attributes})
        pairs = events.merge(names, "cross").merge(values, "left")
        records["visitor_attributes"] = pairs.fillna({"group": UNKNOWN_VALUE})
    return {
        name: context.protect_counts(rows, HIERARCHIES[name])
        for name, rows in records.items()
        if len(rows)
    }


def _read_trips(context: Context, table: str) -> pd.DataFrame:
    trips, timezone = context.datasets[table].to_pandas(), context.settings.timezone

    arrivals, departures = (
        to_local_time(trips[name], timezone) for name in ("arrived_at", "departed_at")
    )
    # As in `night_count`, a departure at exactly `NIGHT_HOUR` does not complete a night.
    mornings = departures - np.timedelta64(NIGHT_HOUR * HOUR_US + 1, "us")
    return trips.assign(
        person=hash_texts(trips["user_id"]),
        day=arrivals.astype("M8[D]").astype(np.int64) + EPOCH_ORDINAL,
        last_morning=mornings.astype("M8[D]").astype(np.int64) + EPOCH_ORDINAL,
    )


def _get_known_rows(name: str, key: str, publication: Publication) -> pd.DataFrame:
    return publication.get_rows(name).dropna(subset=key)


def _build_zone_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("visitor_zones")
    return rows.assign(zone=publication.get_area_names(rows, "zone"))


SUBJECT = Subject(
    tables=[VISITOR_TRIPS, THROUGH_TRIPS, USER_ATTRIBUTES],
    protect=protect_visits,
    exports=[
        Export(
            "visitors_by_date",
            "Visitors' trips or nights on a date",
            MEASURE_COLUMN | VALUE_COLUMNS,
            ["visitor_dates"],
            partial(_get_known_rows, "visitor_dates", "day"),
            is_dated=True,
        ),
        Export(
            "visitors_by_zone",
            "Visitors' nights in an area, or their trips with a stop in one of its zones",
            {"measure": f"`{NIGHTS}` or `{STOPS}`", "zone": AREA_DESCRIPTION, **VALUE_COLUMNS},
            ["visitor_zones"],
            _build_zone_table,
        ),
        Export(
            "visitors_by_length",
            "The visits of one length that ended within the release",
            {"night_count": f"The nights; {MAX_NIGHT_COUNT} is that or more", **VALUE_COLUMNS},
            ["visit_lengths"],
            partial(_get_known_rows, "visit_lengths", "night_count"),
        ),
        Export(
            "visitors_by_attribute",
            "The trips or nights of the visitors with one value of an attribute",
            {
                **MEASURE_COLUMN,
                "attribute": "A name from `signalling.attributes`",
                "group": f"Its value, or `{UNKNOWN_VALUE}`",
                **VALUE_COLUMNS,
            },
            ["visitor_attributes"],
            partial(_get_known_rows, "visitor_attributes", "group"),
        ),
    ],
)
