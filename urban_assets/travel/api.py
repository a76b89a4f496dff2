"""Linked trips, tours, chains and segments for DataFrames, by the same code as the assets."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.day_types import get_day_type
from urban_assets.errors import UserError
from urban_assets.ingest.categories import classify_categories
from urban_assets.mobility import frames
from urban_assets.mobility.api import WINDOW_SPAN, build_land_cover
from urban_assets.mobility.encoding import StructArray
from urban_assets.mobility.stay_arrays import build_stay_table
from urban_assets.mobility.tracks import Tracks
from urban_assets.mobility.waypoints import build_waypoints
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.travel import TripSettings
from urban_assets.tables.mobility import RESIDENT, WAYPOINTS
from urban_assets.tables.places import VENUES
from urban_assets.tables.segments import USER_SEGMENTS
from urban_assets.tables.table import SPAN
from urban_assets.travel import segments, tours
from urban_assets.travel.itineraries import Itineraries
from urban_assets.vocabulary import ACTIVITIES

__all__ = ["find_activity_chains", "find_linked_trips", "find_segments", "find_tours"]

DEFAULT_SETTINGS = TripSettings()


def find_linked_trips(
    stays: pd.DataFrame,
    timezone: str,
    *,
    records: pd.DataFrame | None = None,
    cells: pd.DataFrame | None = None,
    settings: TripSettings = DEFAULT_SETTINGS,
) -> pd.DataFrame:
    """Find door-to-door trips, with waits and transfers absorbed, and classify their purposes.

    Args:
        stays: The result of `infer_purposes`, or other stays in any order, whole or cut at
            midnight, with `user_id`, `started_at`, `finished_at`, `lon`, `lat` and `activity`.
        timezone: The city's IANA time zone, which defines dates and applies to naive times.
        records: The signalling records of the stays, as for `find_stays`. With them, as in
            `urban run`, the travel time that stays hide is restored, and a round trip with no stay
            is found by its turning point. Without them, trips have the times of their stays.
        cells: The cell table, if `records` have `cell_id` and no position.
        settings: The `trips` section of `city.yaml`.

    Returns:
        A row for each trip, sorted by person and time, with the columns of `linked_trips` that need
        no zones: among them `trip_purpose` (`HBW`, `HBO` or `NHB`), `distance_m`, `time_period`,
        `tour_id`, and the local `date` of arrival. Stay ids are values of `stay_id` if that holds
        integers, and otherwise positions in `stays`.

    Raises:
        UserError: A column is missing or has invalid values, or a person's stays overlap.

    Example:
        >>> import pandas as pd
        >>> starts = pd.to_datetime(["2024-05-06 00:00", "2024-05-06 08:10", "2024-05-06 08:50"])
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.11, 120.2], "lat": 30.2})
        >>> stays = stays.assign(activity=list("HOW"), started_at=starts)
        >>> stays["finished_at"] = starts + pd.to_timedelta([480, 12, 480], unit="min")
        >>> find_linked_trips(stays, "Asia/Shanghai")[["trip_purpose", "time_period", "leg_count"]]
          trip_purpose time_period  leg_count
        0          HBW     am_peak          2
    """
    itineraries, dates = _link_stays(stays, timezone, records, cells, settings)
    tables = {}
    for day in dates:
        time_scale = None if records is None else itineraries.estimate_time_scale(day)
        tables[day] = itineraries.build_trips(day, time_scale)
    trips = _concat_dates(tables, timezone)
    has_ids = pd.api.types.is_integer_dtype(stays.get("stay_id"))
    stay_ids = pd.array(stays["stay_id"] if has_ids else np.arange(len(stays)), "Int64")
    for name in ("origin_stay_id", "destination_stay_id", "tour_id"):
        trips[name] = stay_ids.take(trips[name].fillna(-1).to_numpy(np.int64), allow_fill=True)
    return trips


def find_tours(trips: pd.DataFrame) -> pd.DataFrame:
    """Group linked trips into tours from home to home. Incomplete tours are omitted.

    Args:
        trips: The result of `find_linked_trips`, or rows of `linked_trips`, in any order.

    Returns:
        A row for each tour, sorted by person and time: `user_id`, `tour_id`, `started_at`,
        `finished_at`, `chain`, `trip_count`, `distance_m` and `primary_activity`. If `trips` has
        `destination`, there is also `primary_zone`.

    Raises:
        UserError: A column is missing or has invalid values.

    Example:
        >>> import pandas as pd
        >>> starts = pd.Timestamp("2024-05-06") + pd.to_timedelta([0, 9, 14, 19], unit="h")
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2, 120.3, 120.1], "lat": 30.2})
        >>> stays = stays.assign(activity=list("HWSH"), started_at=starts)
        >>> stays["finished_at"] = starts + pd.Timedelta(hours=4)
        >>> find_tours(find_linked_trips(stays, "Asia/Shanghai"))[["chain", "primary_activity"]]
          chain primary_activity
        0  HWSH                W
    """
    frames.require_columns(trips, tours.TRIP_COLUMNS, "trips")
    columns = {
        "user_id": frames.parse_user_ids(trips["user_id"]),
        "tour_id": pa.array(trips["tour_id"].astype("Int64")),
        "distance_m": frames.parse_numbers(trips["distance_m"]),
        **{name: frames.parse_times(trips[name], None) for name in SPAN},
        **{name: _parse_activities(trips, name, "trips") for name in tours.ACTIVITY_COLUMNS},
    }
    if "destination" in trips:
        columns["destination"] = pa.array(trips["destination"])
    return tours.build_tours(pa.table(columns), []).to_pandas()


def find_activity_chains(
    stays: pd.DataFrame,
    timezone: str,
    *,
    records: pd.DataFrame | None = None,
    cells: pd.DataFrame | None = None,
    weekend: Collection[str] = ("Sat", "Sun"),
    holidays: str | Collection[date] = (),
    settings: TripSettings = DEFAULT_SETTINGS,
) -> pd.DataFrame:
    """Write each person's day as a chain of purposes, such as `HWSH`, without waits.

    Args:
        stays: As for `find_linked_trips`.
        timezone: The city's IANA time zone, which defines dates and applies to naive times.
        records: As for `find_linked_trips`. Without them, `moving_hours` omits most travel.
        cells: The cell table, if `records` have `cell_id` and no position.
        weekend: The days on which most people do not work, from "Mon" to "Sun".
        holidays: A country code such as "CN", or dates.
        settings: The `trips` section of `city.yaml`.

    Returns:
        A row for each person and local `date`, in that order, with `chain`, `day_type`,
        `work_hours`, `other_hours`, `moving_hours` and `work_arrival_hour`.

    Raises:
        UserError: A column is missing or has invalid values, or a person's stays overlap.

    Example:
        >>> import pandas as pd
        >>> starts = pd.Timestamp("2024-05-06") + pd.to_timedelta([0, 9, 17], unit="h")
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2, 120.1], "lat": 30.2})
        >>> stays = stays.assign(activity=list("HWH"), started_at=starts)
        >>> stays["finished_at"] = starts + pd.Timedelta(hours=7)
        >>> find_activity_chains(stays, "Asia/Shanghai")[["chain", "work_hours", "day_type"]]
          chain  work_hours day_type
        0   HWH         7.0  weekday
    """
    itineraries, dates = _link_stays(stays, timezone, records, cells, settings)
    chains = _concat_dates({day: itineraries.build_chains(day) for day in dates}, None)
    day_types = {day: get_day_type(day, weekend, holidays) for day in dates}
    return chains.assign(day_type=chains["date"].map(day_types))


def find_segments(
    chains: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    venues: pd.DataFrame | None = None,
    land_use: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Put each resident in a named segment, from the last 14 days of `chains`.

    The segments are `day_worker`, `student`, `part_time_worker`, `night_worker`, `on_the_road`,
    `out_and_about` and `mostly_at_home`.

    Args:
        chains: The result of `find_activity_chains`.
        anchors: The result of `find_anchors` for the same days.
        venues: As for `infer_purposes`, with `category`. Its schools help to identify students.
        land_use: As for `find_anchors`. So does its education land.

    Returns:
        A row for each resident with a chain, sorted by `user_id`: `segment`,
        `radius_of_gyration_m`, `location_entropy` in bits, `day_count` and `weekly_work_hours`.

    Raises:
        UserError: A column is missing or has invalid values.

    Example:
        >>> import pandas as pd
        >>> from urban_assets.mobility.api import find_anchors
        >>> starts = pd.date_range("2024-05-06 08:00", periods=20, freq="12h")
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.2, 120.1] * 10, "lat": 30.2})
        >>> stays = stays.assign(activity=list("WH") * 10, started_at=starts)
        >>> stays["finished_at"] = starts + pd.to_timedelta([9, 11] * 10, unit="h")
        >>> chains = find_activity_chains(stays, "Asia/Shanghai")
        >>> find_segments(chains, find_anchors(stays, "Asia/Shanghai"))["segment"].tolist()
        ['day_worker']
    """
    frames.require_columns(chains, ["user_id", "date", *segments.CHAIN_COLUMNS], "chains")
    anchor_columns = ["user_id", "user_group", "home_lon", "home_lat", *segments.ANCHOR_COLUMNS]
    frames.require_columns(anchors, anchor_columns, "anchors")
    dates = pd.to_datetime(chains["date"])
    chains = chains[dates >= dates.max() - WINDOW_SPAN]
    anchors = anchors[anchor_columns].drop_duplicates("user_id", keep="last")
    residents = anchors[anchors["user_group"] == RESIDENT]
    people = segments.assign_segments(
        chains.assign(person=frames.format_ids(chains["user_id"])),
        residents.set_axis(frames.format_ids(residents["user_id"]).rename("person")),
        segments.Schools(segments.index_schools(_parse_venues(venues)), build_land_cover(land_use)),
    )
    columns = [name for name in USER_SEGMENTS.columns if name in people]
    return people[columns].sort_values("user_id", ignore_index=True)


def _link_stays(
    stays: pd.DataFrame,
    timezone: str,
    records: pd.DataFrame | None,
    cells: pd.DataFrame | None,
    settings: TripSettings,
) -> tuple[Itineraries, list[date]]:
    """Return the itineraries, whose stay ids are positions in `stays`, and at least one date."""
    frames.validate_timezone(timezone)
    user_ids, stay_array, rows = frames.parse_stays(stays, timezone)
    activities = _parse_activities(stays, "activity", "stays").take(rows)
    table = build_stay_table(stay_array, user_ids, stay_id=rows, activity=activities)
    waypoints = WAYPOINTS.schema.set(0, pa.field("user_id", user_ids.type)).empty_table()
    if records is not None and len(rows):
        cells = None if cells is None else frames.parse_cells(cells)
        tracks = Tracks.from_table(frames.parse_records(records, timezone, cells))
        waypoints = _find_waypoints(tracks.drop_duplicates(), user_ids, stay_array)
    dates = frames.list_local_dates(stay_array["start_us"], stay_array["end_us"] - 1, timezone)
    dates = dates or [date.today()]  # No rows still give the columns.
    return Itineraries.from_stays(table, table, waypoints, dates, timezone, settings), dates


def _find_waypoints(tracks: Tracks, user_ids: pa.Array, stays: StructArray) -> pa.Table:
    """Return the waypoints of `stays`, whose `user` is an index into `user_ids`."""
    stays = stays.copy()
    stays["user"] = frames.match_user_ids(user_ids, tracks)[stays["user"]]
    waypoints = build_waypoints(tracks, stays, np.iinfo(np.int64).min, np.iinfo(np.int64).max)
    return waypoints.set_column(0, "user_id", waypoints["user_id"].cast(user_ids.type))


def _parse_activities(frame: pd.DataFrame, column: str, frame_name: str) -> pa.Array:
    frames.require_columns(frame, [column], frame_name)
    if len(invalid_values := frame[column][~frame[column].isin(list(ACTIVITIES))]):
        raise UserError(
            f"`{column}` must be one of {' '.join(ACTIVITIES)}, but {len(invalid_values):,} rows "
            f"of `{frame_name}` have other values, such as {invalid_values.iloc[0]!r}."
        )
    return pa.array(frame[column].to_numpy(object), pa.string())


def _parse_venues(venues: pd.DataFrame | None) -> pd.DataFrame:
    if venues is None or not len(venues):
        return VENUES.schema.empty_table().to_pandas()
    frames.require_columns(venues, ["category"], "venues")
    venues = frames.parse_positions(venues, "venues")
    return venues[["lon", "lat"]].join(classify_categories(venues["category"], CategorySettings()))


def _concat_dates(tables: dict[date, pa.Table], timezone: str | None) -> pd.DataFrame:
    """Return the rows of `tables` with their `date`, sorted by user and without categories."""
    table = pa.concat_tables(
        rows.append_column("date", pa.repeat(day, len(rows))) for day, rows in tables.items()
    )
    fields = [(field.name, getattr(field.type, "value_type", field.type)) for field in table.schema]
    return frames.convert_to_frame(table.cast(pa.schema(fields)).sort_by("user_id"), timezone)
