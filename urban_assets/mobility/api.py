"""Stays, anchors and trips for DataFrames, computed by the same code as the assets."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.clock import get_local_hour_starts
from urban_assets.errors import UserError
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.raster import rasterise_land_use
from urban_assets.ingest.categories import classify_categories
from urban_assets.mobility import frames
from urban_assets.mobility.anchors import StayWindow
from urban_assets.mobility.daily import build_user_days, decode_hour_masks
from urban_assets.mobility.encoding import Int64Array, StructArray
from urban_assets.mobility.feed_profile import FeedProfile
from urban_assets.mobility.stay_arrays import build_stay_table, clip_stays, compute_stay_ids
from urban_assets.mobility.stays import find_stays
from urban_assets.mobility.tracks import Tracks
from urban_assets.mobility.trips import link_stays
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.mobility import AnchorSettings
from urban_assets.tables.mobility import STAY_PLACES, USER_ANCHORS
from urban_assets.tables.table import Table
from urban_assets.vocabulary import LAND_USES, WEEKDAYS

__all__ = ["find_anchors", "find_stay_places", "find_stays", "find_trips"]

WINDOW_SPAN = timedelta(days=13)  # from the first to the last of 14 dates
DEFAULT_SETTINGS = AnchorSettings()


def find_anchors(
    stays: pd.DataFrame,
    timezone: str,
    *,
    land_use: pd.DataFrame | None = None,
    records: pd.DataFrame | None = None,
    weekend: Collection[str] = ("Sat", "Sun"),
    settings: AnchorSettings = DEFAULT_SETTINGS,
) -> pd.DataFrame:
    """Classify each id as a resident, commuter, visitor or device, and find home and workplace.

    More than 14 days are split into windows of 14. Each person's row then comes from the window
    in which they appear on the most dates, the latest in a tie.

    Args:
        stays: Stays in any order, whole or cut at midnight, with `user_id`, `started_at`,
            `finished_at`, `lon` and `lat`. `radius_m` defaults to 500. Without `hours_heard` from
            `find_stays`, every hour of a stay counts as observed.
        timezone: The city's IANA time zone, which defines nights and applies to naive times.
        land_use: A GeoDataFrame of polygons with a `land_use` or `category` column, holding the
            codes of the `land_use` table or names such as "residential".
        records: The records of the stays, with `user_id` and `time`. With them, records outside
            any stay count as presence, as in `urban run`, and people with no stay get a row.
            Without them, a person who never leaves home may be classified as a device, unless
            `stays` come from `find_stays` with `timezone`.
        weekend: The days on which most people do not work, from "Mon" to "Sun".
        settings: The `anchors` section of `city.yaml`.

    Returns:
        A row for each person, sorted by `user_id`, with the columns of `user_anchors`:
        `user_group`, `home_lon`, `home_lat`, `work_lon`, `work_lat` (degrees, NaN if there is
        none or it is unknown) and `routine`.

    Raises:
        UserError: A column is missing or has invalid values, or a person's stays overlap.

    Example:
        >>> import pandas as pd
        >>> starts = pd.to_datetime(["2024-05-06 00:00", "2024-05-06 09:00"])
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2], "lat": 30.2})
        >>> stays = stays.assign(started_at=starts, finished_at=starts + pd.Timedelta(hours=8))
        >>> find_anchors(stays, timezone="Asia/Shanghai")[["user_group", "home_lon", "work_lon"]]
          user_group  home_lon  work_lon
        0   resident     120.1     120.2
    """
    frames.validate_timezone(timezone)
    if not set(weekend) <= set(WEEKDAYS):
        raise UserError(f"`weekend` must be a list of days among {WEEKDAYS}, not {weekend!r}.")
    stay_array, tracks, irregular_tracks = _prepare_tracks(stays, records, timezone)
    land_cover = build_land_cover(land_use)
    stay_dates = frames.list_local_dates(stay_array["start_us"], stay_array["end_us"] - 1, timezone)
    results = []
    for dates in _split_windows(sorted({*stay_dates, *frames.list_record_dates(tracks, timezone)})):
        user_days = _build_user_days(tracks, stay_array, dates, timezone, irregular_tracks)
        stay_chains = _cut_stays(stay_array, tracks.user_ids, dates, timezone)
        window = StayWindow(stay_chains, user_days, dates, timezone)
        user_counts = dict(zip(dates, np.bincount(window.day_indices).tolist(), strict=False))
        feed = FeedProfile.from_user_days(user_days, user_counts, dates)
        anchors, _, _ = window.build_anchors(feed, land_cover, weekend, settings)
        results.append(anchors.to_pandas().assign(day_count=np.bincount(window.day_users)))
    if not results:
        return _build_schema(USER_ANCHORS).empty_table().to_pandas()
    candidates = pd.concat(results).sort_values(["user_id", "day_count"])
    best = candidates.drop_duplicates("user_id", keep="last", ignore_index=True)
    return best.drop(columns="day_count")


def find_stay_places(stays: pd.DataFrame, anchors: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Cluster each person's stays into places, and describe the place of each stay.

    Args:
        stays: As for `find_anchors`. More than 14 days are split into windows of 14.
        anchors: The result of `find_anchors`, or other homes and workplaces in the same columns.
            Each is matched to the person's nearest place within that place's radius. A person
            with no row is a visitor with neither.
        timezone: The city's IANA time zone, which defines nights and applies to naive times.

    Returns:
        The stays cut at local midnight and sorted by person and time, with the columns of
        `stay_places`, the local `date`, and `source_row`: the position in `stays` of the row that
        each is a part of. Of duplicate rows, only the first is used. Stays of devices are
        omitted, and those of commuters exclude the silent hours around midnight.

    Raises:
        UserError: A column is missing or has invalid values, or a person's stays overlap.

    Example:
        >>> import pandas as pd
        >>> starts = pd.to_datetime(["2024-05-06 00:00", "2024-05-06 09:00"])
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2], "lat": 30.2})
        >>> stays = stays.assign(started_at=starts, finished_at=starts + pd.Timedelta(hours=8))
        >>> anchors = find_anchors(stays, timezone="Asia/Shanghai")
        >>> find_stay_places(stays, anchors, timezone="Asia/Shanghai")["anchor"].tolist()
        ['H', 'W']
    """
    frames.validate_timezone(timezone)
    user_ids, stay_array, rows = frames.parse_stays(stays, timezone)
    tracks = _decode_tracks(stays, "hours_heard", user_ids, stay_array, rows)
    anchor_table = frames.parse_anchors(anchors, user_ids)
    all_dates = frames.list_local_dates(stay_array["start_us"], stay_array["end_us"] - 1, timezone)
    tables: dict[date, pa.Table] = {}
    for dates in _split_windows(all_dates):
        user_days = _build_user_days(tracks, stay_array, dates, timezone)
        window = StayWindow(
            _cut_stays(stay_array, user_ids, dates, timezone), user_days, dates, timezone
        )
        window_anchors = anchor_table.take(pc.index_in(window.user_ids, user_ids))
        homes, workplaces = (window.match_places(window_anchors, name) for name in ("home", "work"))
        for day in set(dates) - set(tables):
            parts, indices = clip_stays(stay_array, *get_local_hour_starts(day, (0, 24), timezone))
            stay_ids = compute_stay_ids(parts, user_ids, "")
            if pd.api.types.is_integer_dtype(stays.get("stay_id")):
                is_first_part = parts["start_us"] == stay_array["start_us"][indices]
                stay_ids = np.where(is_first_part, stays["stay_id"].iloc[rows[indices]], stay_ids)
            columns = {
                "stay_id": stay_ids,
                "date": pa.repeat(day, len(parts)),
                "source_row": rows[indices],
            }
            tables[day] = window.build_stay_places(
                day, window_anchors, homes, workplaces, **columns
            )
    schema = _build_schema(STAY_PLACES, date=pa.date32(), source_row=pa.int64())
    if not tables:
        return frames.convert_to_frame(schema.empty_table(), timezone)
    table = pa.concat_tables(tables.values()).select(schema.names)
    table = table.sort_by([("user_id", "ascending"), ("started_at", "ascending")])
    return frames.convert_to_frame(table, timezone)


def find_trips(stays: pd.DataFrame, timezone: str | None = None) -> pd.DataFrame:
    """Find the moves between each person's consecutive stays.

    Two stays make a trip if they are over half a radius and at most 24 hours apart.

    Args:
        stays: As for `find_anchors`. Without a `stay_id` column, the ids in the result are the
            labels of the frame's index.
        timezone: The IANA time zone at whose midnights `stays` are cut, so that the two parts of
            one stay make no trip. The default is the time zone of `finished_at`.

    Returns:
        A row for each trip, sorted by person and time, with the columns of `trips`: `user_id`,
        `origin_stay_id`, `destination_stay_id`, `started_at`, `finished_at` and `distance_m`, the
        straight line in metres. Ids and times have the same types as in `stays`.

    Raises:
        UserError: A column is missing or has invalid values, or a person's stays overlap.

    Example:
        >>> import pandas as pd
        >>> starts = pd.to_datetime(["2024-05-06 00:00", "2024-05-06 09:00"])
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2], "lat": 30.2})
        >>> stays = stays.assign(started_at=starts, finished_at=starts + pd.Timedelta(hours=8))
        >>> find_trips(stays)[["started_at", "finished_at", "distance_m"]]
                   started_at         finished_at  distance_m
        0 2024-05-06 08:00:00 2024-05-06 09:00:00      9610.0
    """
    if timezone is not None:
        frames.validate_timezone(timezone)
    user_ids, stay_array, rows = frames.parse_stays(stays, timezone)
    ends = pd.to_datetime(stay_array["end_us"], unit="us", utc=True)
    zone = timezone or getattr(stays["finished_at"].dtype, "tz", None) or "UTC"
    days, previous_days = ((ends - pd.Timedelta(us, "us")).tz_convert(zone).day for us in (0, 1))
    trips = link_stays(
        build_stay_table(stay_array, user_ids, stay_id=rows),
        stay_array["end_us"][days != previous_days],
        np.iinfo(np.int64).min,
    ).to_pandas()
    stays = stays if "stay_id" in stays else stays.assign(stay_id=stays.index.to_flat_index())
    origins, targets = (stays.iloc[trips[f"{end}_stay_id"]] for end in ("origin", "destination"))
    return trips.assign(
        user_id=origins["user_id"].array,
        origin_stay_id=origins["stay_id"].array,
        destination_stay_id=targets["stay_id"].array,
        started_at=origins["finished_at"].array,
        finished_at=targets["started_at"].array,
    )


def build_land_cover(land_use: pd.DataFrame | None) -> LandCover:
    """Rasterise the `land_use` argument of the API. Shapes of an unknown class are ignored."""
    if land_use is None or not len(land_use):
        return LandCover.from_frame(rasterise_land_use(np.empty(0, object), [])[0])
    name = "land_use" if "land_use" in land_use else "category"
    if not hasattr(land_use, "crs") or name not in land_use:
        raise UserError("`land_use` must be a GeoDataFrame with a `land_use` or `category` column.")
    shapes = (land_use.to_crs(4326) if land_use.crs else land_use).geometry
    values = land_use[name].to_numpy(object)
    classified = classify_categories(values, CategorySettings())["land_use"]
    codes = pd.Series(values).where(pd.Series(values).isin(LAND_USES), classified).to_numpy()
    is_valid = pd.notna(codes) & shapes.geom_type.str.contains("Polygon|Point", na=False).to_numpy()
    is_valid &= ~shapes.is_empty.to_numpy()
    if not is_valid.any():
        raise UserError(f"No shape of `land_use` has a known `{name}`, such as 'residential'.")
    bounds = shapes[is_valid].total_bounds
    frames.require_degrees(bounds[::2], bounds[1::2], "land_use")
    return LandCover.from_frame(rasterise_land_use(shapes[is_valid].to_numpy(), codes[is_valid])[0])


def _build_schema(table: Table, **extra_types: pa.DataType) -> pa.Schema:
    """Return the schema of `table` without its zone ids, since these functions take no zones."""
    fields = [field for field in table.schema if not field.name.endswith("zone_id")]
    return pa.schema([*fields, *extra_types.items()])


def _prepare_tracks(
    stays: pd.DataFrame, records: pd.DataFrame | None, timezone: str
) -> tuple[StructArray, Tracks, Tracks | None]:
    """Return `stays`, `tracks` and `irregular_tracks` for `build_user_days`."""
    user_ids, stay_array, rows = frames.parse_stays(stays, timezone)
    if records is None:
        tracks, irregular_tracks = (
            _decode_tracks(stays, column, user_ids, stay_array, rows)
            for column in ("hours_heard", "hours_irregular")
        )
        return stay_array, tracks, irregular_tracks
    tracks = Tracks.from_table(frames.parse_records(records.assign(lon=0, lat=0), timezone))
    stay_array["user"] = frames.match_user_ids(user_ids, tracks)[stay_array["user"]]
    return stay_array, tracks, None


def _decode_tracks(
    stays: pd.DataFrame, column: str, user_ids: pa.Array, stay_array: StructArray, rows: Int64Array
) -> Tracks:
    """Return a record for each hour of the mask `column`, or for every hour if it is missing."""
    masks = pd.Series(stays.get(column, -1), stays.index).fillna(-1).to_numpy(np.int64)
    return decode_hour_masks(masks[rows], stay_array, user_ids)


def _build_user_days(
    tracks: Tracks,
    stays: StructArray,
    dates: Sequence[date],
    timezone: str,
    irregular_tracks: Tracks | None = None,
) -> pa.Table:
    tables = []
    for day in dates:
        start_us, end_us = get_local_hour_starts(day, (0, 24), timezone)
        table = build_user_days(tracks, stays, start_us, end_us, irregular_tracks)
        tables.append(table.append_column("date", pa.repeat(day, len(table))))
    return pa.concat_tables(tables)


def _split_windows(dates: Sequence[date]) -> Iterator[Sequence[date]]:
    """Cover the sorted `dates` with windows of 14 days. The last may overlap the one before."""
    index = 0
    while index < len(dates):
        first = min(dates[index], dates[-1] - WINDOW_SPAN)
        index = bisect_right(dates, first + WINDOW_SPAN)
        yield dates[bisect_left(dates, first) : index]


def _cut_stays(
    stays: StructArray, user_ids: pa.Array, dates: Sequence[date], timezone: str
) -> pa.Table:
    """Return the parts of `stays` on each of `dates`, in date order."""
    parts = [clip_stays(stays, *get_local_hour_starts(day, (0, 24), timezone))[0] for day in dates]
    return build_stay_table(np.concatenate(parts), user_ids)
