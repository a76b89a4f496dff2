"""Tidy tables by date and group, whose rows can be appended across releases and cities."""

import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import ESTIMATE_COLUMNS, Counts, Export, Subject
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy
from urban_assets.publish.disclosure.mobility import MERGED_LABEL, decode_key
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import (
    GROUP_COLUMN,
    HOUR_COLUMN,
    PERIOD_COLUMNS,
    PURPOSE_COLUMN,
    ZONE_COLUMN,
    label_periods,
)
from urban_assets.publish.zone_errors import estimate_population_errors
from urban_assets.tables.mobility import USER_GROUPS

# The sums over the dates of one type are known from the tables of the average day.
DAILY_PEOPLE = Hierarchy(["day", "user_group"], known_totals=["day"])
DAILY_POPULATION = Hierarchy(
    ["hour", "day_type", "day", Areas("zone"), "group_index"],
    known_totals=["hour", "day_type", "day", "zone"],
    known_sums=[["day", "group_index"]],
    target_key="zone",
    shard_key="zone_2",
)
DAILY_TRIPS = Hierarchy(
    ["day_type", "day", "user_group", "trip_purpose", "time_period"],
    known_totals=["day_type", "day", "user_group", "trip_purpose"],
    known_sums=[["day", "user_group"]],
)


def read_users(batch: Batch) -> pd.DataFrame:
    return batch.users


def read_presence(batch: Batch) -> pd.DataFrame:
    return batch.presence


def read_trips(batch: Batch) -> pd.DataFrame:
    return batch.linked_trips


def build_people_table(publication: Publication) -> pd.DataFrame:
    return _read_groups(publication, "daily_people", "population")


def build_population_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("daily_population").rename(columns={"value": "population"})
    rows["user_group"] = decode_key(rows["group_index"], USER_GROUPS)
    return rows.assign(
        zone=publication.get_area_names(rows, "zone"), is_partial=rows["zone"].isna()
    )


def build_trip_table(publication: Publication) -> pd.DataFrame:
    rows = label_periods(_read_groups(publication, "daily_trips", "trips"), publication)
    return rows.fillna({"trip_purpose": MERGED_LABEL})


def build_checkin_table(publication: Publication) -> pd.DataFrame:
    return publication.get_rows("checkins_days").rename(columns={"value": "users"})


def _read_groups(publication: Publication, name: str, value_name: str) -> pd.DataFrame:
    rows = publication.get_rows(name).rename(columns={"value": value_name})
    return rows.fillna({"user_group": MERGED_LABEL})


SUBJECT = Subject(
    counts=[
        Counts("daily_people", read_users, DAILY_PEOPLE, is_reported=False),
        Counts(
            "daily_population",
            read_presence,
            DAILY_POPULATION,
            is_reported=False,
            estimate_errors=estimate_population_errors,
        ),
        Counts("daily_trips", read_trips, DAILY_TRIPS, is_reported=False),
    ],
    exports=[
        Export(
            "daily_people",
            "The people of one group who are in the city at any time of a date",
            {**GROUP_COLUMN, "population": "People", **ESTIMATE_COLUMNS},
            ["daily_people"],
            build_people_table,
            is_dated=True,
        ),
        Export(
            "daily_population",
            "The people of one group in an area, at half past an hour of a date",
            {
                **HOUR_COLUMN,
                **ZONE_COLUMN,
                **GROUP_COLUMN,
                "population": "People",
                **ESTIMATE_COLUMNS,
                "is_partial": "False for a zone, whose rows add up to its whole population in "
                "that hour. True for a merged area, which holds only its zones that have no row",
            },
            ["daily_population"],
            build_population_table,
            is_dated=True,
        ),
        Export(
            "daily_trips",
            "One group's door-to-door trips of one purpose, in a period of a date",
            {
                **GROUP_COLUMN,
                **PURPOSE_COLUMN,
                **PERIOD_COLUMNS,
                "trips": "Trips that leave in the period and arrive on the date",
                **ESTIMATE_COLUMNS,
            },
            ["daily_trips"],
            build_trip_table,
            is_dated=True,
        ),
        Export(
            "daily_checkin_users",
            "The people who check in on a date",
            {"users": "User ids, unweighted", **ESTIMATE_COLUMNS},
            ["checkins_days"],
            build_checkin_table,
            is_dated=True,
        ),
    ],
)
