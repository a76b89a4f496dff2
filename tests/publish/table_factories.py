"""Factories for small signalling and zone tables."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import shapely

from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zones
from urban_assets.settings.travel import TripSettings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.mobility import TRIPS, USER_ANCHORS, USER_DAYS

DAY = date(2024, 3, 5)
WEST, EAST, FAR = (10.005, 50.005), (10.055, 50.005), (10.505, 50.305)


def make_zones(west=None, east=None, far=None, names=("west", "east", "far")):
    boxes = [shapely.box(x - 0.02, y - 0.02, x + 0.02, y + 0.02) for x, y in (WEST, EAST, FAR)]
    population = pd.Series([west, east, far], dtype=float)
    return pd.DataFrame(
        {"zone_id": names, "population": population, "geometry": shapely.to_wkb(boxes)}
    ).assign(parent_zone_id=None, zone_level=0, is_subdivided=False, attributes=None)


def fill_missing_columns(table, rows):
    """Add a default value for each column of `table` that `rows` lacks."""
    missing_types = {field.name: field.type for field in table.schema if field.name not in rows}
    defaults = {"string": "x", "bool": False, "int64": 1}
    return rows.assign(
        **{name: defaults.get(str(data_type), 1.0) for name, data_type in missing_types.items()}
    )


def make_signalling_tables(schedules, visitors=(), users_without_home=()):
    """Build tables from each user's (activity, point, start, end) stays, in hours from `DAY`."""
    midnight = pd.Timestamp(DAY, tz="UTC")
    stays = pd.DataFrame(
        [
            (
                user_id,
                activity,
                *place,
                *(midnight + pd.Timedelta(seconds=round(3600 * hour)) for hour in hours),
                DAY + timedelta(hours[0] // 24),
            )
            for user_id, schedule in schedules.items()
            for activity, place, *hours in schedule
        ],
        columns=["user_id", "activity", "lon", "lat", "started_at", "finished_at", "date"],
    ).assign(stay_id=lambda rows: rows.index)
    previous = stays.shift()
    trips = stays[["user_id", "date"]].assign(
        origin_stay_id=stays["stay_id"] - 1,
        destination_stay_id=stays["stay_id"],
        started_at=previous["finished_at"],
        finished_at=stays["started_at"],
    )[(previous["user_id"] == stays["user_id"]) & (previous["lon"] != stays["lon"])]
    user_days = stays[["user_id", "date"]].drop_duplicates()
    homes = stays[
        (stays["activity"] == "H") & ~stays["user_id"].isin(users_without_home)
    ].drop_duplicates("user_id")
    anchors = user_days.merge(homes[["user_id", "lon", "lat"]], how="left").rename(
        columns={"lon": "home_lon", "lat": "home_lat"}
    )
    anchors["user_group"] = [
        "visitor" if user_id in visitors else "resident" for user_id in anchors["user_id"]
    ]
    tables = {UAIM_PREDICTIONS: stays, TRIPS: trips, USER_ANCHORS: anchors, USER_DAYS: user_days}
    return {table: fill_missing_columns(table, rows) for table, rows in tables.items()}


def make_linked_trips(stays, zones):
    """Return `linked_trips` between each user's successive `stays`, in the rows of `zones`."""
    zoning = Zones(zones, Squares(1000))
    stays = stays.assign(zone=zoning.get_names(zoning.locate_points(stays["lon"], stays["lat"])))
    origins = stays.shift()
    activities, hours = origins["activity"] + stays["activity"], origins["finished_at"].dt.hour
    conditions = [activities.isin(["HW", "WH"]), activities.str.contains("H")]
    trips = stays[["user_id", "date"]].assign(
        started_at=origins["finished_at"],
        finished_at=stays["started_at"],
        origin=origins["zone"],
        destination=stays["zone"],
        origin_activity=origins["activity"],
        trip_purpose=np.select(conditions, ["HBW", "HBO"], "NHB"),
        hour=hours,
        time_period=hours.map(dict(enumerate(TripSettings().list_hour_periods()))),
    )
    return trips[(origins["user_id"] == stays["user_id"]) & (origins["lon"] != stays["lon"])]


def make_commute_schedule(home=WEST, work=EAST, activity="W"):
    return [("H", home, 0, 8), (activity, work, 9, 17), ("H", home, 18, 24)]
