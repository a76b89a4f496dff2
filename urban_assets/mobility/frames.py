"""Validation and conversion of the DataFrames that the Python API accepts."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from urban_assets.clock import HOUR_US, to_local_time, to_microseconds
from urban_assets.errors import UserError
from urban_assets.geo.plane import FloatArray
from urban_assets.ingest.cells import CellIndex
from urban_assets.mobility.encoding import Int64Array, StructArray, encode_sorted
from urban_assets.mobility.stay_arrays import STAY_DTYPE
from urban_assets.mobility.towers import RURAL_RADIUS_M
from urban_assets.mobility.tracks import Tracks
from urban_assets.tables.inputs import CELLS
from urban_resources.notes import add_note

_PERIOD_COLUMNS = ("valid_from", "valid_to")


class ParsedStays(NamedTuple):
    user_ids: pa.Array
    stays: StructArray
    """Distinct stays, sorted by user and time."""
    rows: Int64Array
    """The position of each of `stays` in the input frame."""


def require_columns(frame: pd.DataFrame, columns: Sequence[str], name: str) -> None:
    if missing := [column for column in columns if column not in frame]:
        raise UserError(f"`{name}` is missing the columns: {', '.join(missing)}.")


def validate_timezone(timezone: str) -> None:
    try:
        ZoneInfo(timezone)
    except KeyError, OSError, TypeError, ValueError:
        raise UserError(
            f"`timezone` must be an IANA time zone such as 'Asia/Shanghai', not {timezone!r}."
        ) from None


def parse_times(times: pd.Series, timezone: str | None) -> pa.Array:
    """Return `times` as timestamps. Naive values are in `timezone`, or in UTC if it is None.

    A local time that is ambiguous or nonexistent gets the UTC offset before the transition.
    """
    times = times if len(times) else pd.to_datetime(times, utc=True)
    if not pd.api.types.is_datetime64_any_dtype(times):
        raise UserError(f"`{times.name}` must hold timestamps. Convert it with pd.to_datetime.")
    if timezone and times.dt.tz is None:
        is_dst = np.ones(len(times), bool)
        times = times.dt.tz_localize(timezone, ambiguous=is_dst, nonexistent=pd.Timedelta(hours=1))
    return _reject_nulls(pa.array(times), str(times.name))


def parse_user_ids(user_ids: pd.Series) -> pa.Array:
    try:
        column = pa.array(user_ids)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        raise UserError("`user_id` has mixed types. Convert it with astype(str).") from None
    return _reject_nulls(
        column.cast(pa.string()) if column.type == pa.null() else column, "user_id"
    )


def parse_records(
    records: pd.DataFrame, timezone: str | None, cells: pd.DataFrame | None = None
) -> pa.Table:
    """Return `user_id`, `time`, `lon` and `lat`. Missing positions are taken from `cells`."""
    if cells is not None:
        records = _locate_records(records, cells, timezone)
    elif "cell_id" in records and "lon" not in records:
        raise UserError("`records` has `cell_id` but no `lon` and `lat`. Pass `cells=`.")
    require_columns(records, ["user_id", "time", "lon", "lat"], "records")
    return pa.table(
        {
            "user_id": parse_user_ids(records["user_id"]),
            "time": parse_times(records["time"], timezone),
            **{name: parse_numbers(records[name]) for name in ("lon", "lat")},
        }
    )


def parse_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `lon` and `lat` indexed by `cell_id` as text, with any keys and periods.

    Of rows with the same id, key and period, the last is used.
    """
    require_columns(cells, ["cell_id", "lon", "lat"], "cells")
    positions = {name: parse_numbers(cells[name]) for name in ("lon", "lat")}
    require_degrees(positions["lon"], positions["lat"], "cells")
    keys = {
        name: cells[name].to_numpy(object) if name == "cell_key" else _parse_dates(cells[name])
        for name in ("cell_key", *_PERIOD_COLUMNS)
        if name in cells and cells[name].notna().any()
    }
    cells = pd.DataFrame(positions | keys, format_ids(cells["cell_id"]).rename("cell_id"))
    return cells[~cells.reset_index().duplicated(["cell_id", *keys], keep="last").to_numpy()]


def parse_stays(frame: pd.DataFrame, timezone: str | None) -> ParsedStays:
    require_columns(frame, ["user_id", "started_at", "finished_at", "lon", "lat"], "stays")
    stays = np.empty(len(frame), STAY_DTYPE)
    ids = pa.chunked_array(parse_user_ids(frame["user_id"]))
    user_ids, stays["user"] = encode_sorted(ids.chunks)
    stays["start_us"] = to_microseconds(parse_times(frame["started_at"], timezone))
    stays["end_us"] = to_microseconds(parse_times(frame["finished_at"], timezone))
    stays["lon"], stays["lat"] = parse_numbers(frame["lon"]), parse_numbers(frame["lat"])
    stays["radius_m"] = parse_numbers(frame["radius_m"]) if "radius_m" in frame else RURAL_RADIUS_M
    require_degrees(stays["lon"], stays["lat"], "stays")
    if not ((stays["end_us"] > stays["start_us"]) & (stays["radius_m"] > 0)).all():
        raise UserError(
            "Each row of `stays` needs `finished_at` > `started_at` and `radius_m` > 0."
        )
    rows = np.lexsort((stays["start_us"], stays["user"]))
    rows = np.delete(rows, np.flatnonzero(stays[rows[1:]] == stays[rows[:-1]]) + 1)
    earlier, later = stays[rows[:-1]], stays[rows[1:]]
    overlaps = (earlier["user"] == later["user"]) & (earlier["end_us"] > later["start_us"])
    if overlaps.any():
        raise UserError(
            f"{overlaps.sum():,} rows of `stays` overlap the same user's previous stay. "
            f"The first is at position {rows[1:][overlaps].min()}."
        )
    return ParsedStays(user_ids, stays[rows], rows)


def parse_anchors(anchors: pd.DataFrame, user_ids: pa.Array) -> pa.Table:
    """Return the row of `anchors` for each of `user_ids`, or nulls. Of duplicates, the last."""
    names = ["home_lon", "home_lat", "work_lon", "work_lat"]
    require_columns(anchors, ["user_id", "user_group", *names], "anchors")
    index, ids = format_ids(anchors["user_id"]), format_ids(user_ids.to_pandas())
    if len(index) and len(ids) and not ids.isin(index).any():
        raise UserError("No `user_id` of `stays` is in `anchors`.")
    anchors = anchors.set_axis(index)[~index.duplicated(keep="last")].reindex(ids)
    groups = pa.array(anchors["user_group"].astype("str"), pa.string())
    return pa.table(
        {"user_group": groups, **{name: parse_numbers(anchors[name]) for name in names}}
    )


def parse_positions(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return `frame` with `lon` and `lat` in degrees, taken from its geometry if it has one."""
    if getattr(frame, "active_geometry_name", None):
        from urban_assets.ingest.places.geometries import compute_representative_points

        geometries = (frame.to_crs(4326) if frame.crs else frame).geometry.to_numpy()
        points = compute_representative_points(geometries)
        frame = frame.assign(lon=shapely.get_x(points), lat=shapely.get_y(points))
    require_columns(frame, ["lon", "lat"], name)
    lon, lat = (parse_numbers(frame[axis]) for axis in ("lon", "lat"))
    require_degrees(lon, lat, name)
    return pd.DataFrame(frame).reset_index(drop=True).assign(lon=lon, lat=lat)


def match_user_ids(user_ids: pa.Array, tracks: Tracks) -> Int64Array:
    """Return the index in `tracks.user_ids` of each of the `user_ids` of `stays`."""
    users = pd.Index(tracks.user_ids.to_pandas()).get_indexer(user_ids.to_pandas())
    if (users < 0).any():
        raise UserError(
            f"{(users < 0).sum():,} values of `user_id` in `stays` are not in `records`."
        )
    return np.asarray(users)


def list_local_dates(first_us: Int64Array, last_us: Int64Array, timezone: str) -> list[date]:
    """Return the sorted local dates that the closed intervals `first_us` to `last_us` touch."""
    first, last = (
        to_local_time(pd.Series(pd.to_datetime(times_us, unit="us", utc=True)), timezone)
        .astype("M8[D]")
        .astype(np.int64)
        for times_us in (first_us, last_us)
    )
    spans = pd.DataFrame({"first": first, "end": last + 1}).drop_duplicates().to_numpy()
    days = sorted({day for span in spans for day in range(*span)})
    return list(np.array(days, "M8[D]").tolist())


def list_record_dates(tracks: Tracks, timezone: str) -> list[date]:
    """Return the sorted local dates that have a record."""
    slot_us = HOUR_US // 4  # divides every UTC offset
    times_us = pd.unique(tracks.records["time_us"] // slot_us) * slot_us
    return list_local_dates(times_us, times_us, timezone)


def convert_to_frame(table: pa.Table, timezone: str | None) -> pd.DataFrame:
    """Return `table` with `started_at` and `finished_at` in `timezone`, or in UTC if it is None."""
    frame = table.to_pandas()
    names = ["started_at", "finished_at"] if timezone else []
    return frame.assign(**{name: frame[name].dt.tz_convert(timezone) for name in names})


def _locate_records(
    records: pd.DataFrame, cells: pd.DataFrame, timezone: str | None
) -> pd.DataFrame:
    if "cell_id" not in records:
        return records
    codes, cell_ids = records["cell_id"].factorize(use_na_sentinel=False)
    cell_ids = format_ids(pd.Series(cell_ids))
    if list(cells.columns) == ["lon", "lat"]:
        positions = cells.reindex(cell_ids)
    else:
        positions = _locate_by_date(records, cell_ids[codes], cells, timezone)
        codes = np.arange(len(records))
    for name in ("lon", "lat"):
        given = parse_numbers(records[name]) if name in records else np.nan
        values = np.where(np.isnan(given), positions[name].to_numpy()[codes], given)
        records = records.assign(**{name: values})
    is_unknown = records["lon"].isna()
    if is_unknown.any():
        if is_unknown.all():
            raise UserError("No `cell_id` of `records` is in `cells`.")
        add_note(f"Skipped {is_unknown.sum():,} records whose `cell_id` is not in `cells`.")
    return records[~is_unknown]


def _locate_by_date(
    records: pd.DataFrame, cell_ids: pd.Index, cells: pd.DataFrame, timezone: str | None
) -> pd.DataFrame:
    """Return the position of each record's cell on its local date, as `urban run` selects it."""
    require_columns(records, ["time"], "records")
    no_values = dict.fromkeys(set(CELLS.schema.names) - {"cell_id", *cells.columns})
    index = CellIndex(cells.reset_index().assign(**no_values))
    times = pd.to_datetime(to_microseconds(parse_times(records["time"], timezone)), unit="us")
    local_times = to_local_time(pd.Series(times.tz_localize("UTC")), timezone or "UTC")
    days = local_times.astype("M8[D]")
    positions = np.full((len(records), 2), np.nan)
    is_needed = records["lon"].isna().to_numpy() if "lon" in records else True
    for day in np.unique(days):
        if (is_selected := (days == day) & is_needed).any():
            nulls = pa.nulls(is_selected.sum(), pa.float64())
            ids = pa.array(cell_ids[is_selected], pa.string())
            rows = pa.table({"cell_id": ids, "lon": nulls, "lat": nulls})
            located = index.locate_records(rows, day.item())
            positions[is_selected] = located.select(["lon", "lat"]).to_pandas()
    return pd.DataFrame(positions, columns=["lon", "lat"])


def _parse_dates(column: pd.Series) -> NDArray[np.object_]:
    try:
        times = pd.to_datetime(column.astype("str"), format="ISO8601")
    except ValueError:
        raise UserError(
            f"`{column.name}` of `cells` must hold dates. Convert it with pd.to_datetime."
        ) from None
    return np.where(times.isna(), np.array(None), times.dt.date)


def format_ids(ids: pd.Series) -> pd.Index:
    """Return `ids` as text, so that 7, 7.0 and "7" are equal."""
    return pd.Index(ids.convert_dtypes().astype(str))


def parse_numbers(column: pd.Series) -> FloatArray:
    try:
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    except TypeError, ValueError:
        raise UserError(
            f"`{column.name}` must be numeric. Convert it with pd.to_numeric."
        ) from None


def require_degrees(lon: FloatArray, lat: FloatArray, name: str) -> None:
    if not ((np.abs(lon) <= 180) & (np.abs(lat) <= 90)).all():
        raise UserError(f"Some `lon` or `lat` of `{name}` is missing or not in degrees.")


def _reject_nulls(column: pa.Array, name: str) -> pa.Array:
    if column.null_count:
        raise UserError(f"`{name}` is null in {column.null_count:,} rows. Drop those rows.")
    return column
