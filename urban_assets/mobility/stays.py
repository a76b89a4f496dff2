"""Stay detection from signalling records."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd

from urban_assets.clock import HOUR_US, SECOND_US, get_local_hour_starts
from urban_assets.geo.geocentric import from_geocentric
from urban_assets.mobility import frames
from urban_assets.mobility.daily import encode_hour_masks
from urban_assets.mobility.encoding import StructArray
from urban_assets.mobility.outings import split_at_outings
from urban_assets.mobility.segments import RUN_DTYPE, SITE_DTYPE
from urban_assets.mobility.stay_arrays import (
    STAY_DTYPE,
    build_stay_table,
    clip_stays,
    compute_stay_ids,
)
from urban_assets.mobility.stops import STOP_DTYPE, scan_tracks
from urban_assets.mobility.towers import MAX_SAMPLE_RECORDS, TowerIndex
from urban_assets.mobility.tracks import Tracks
from urban_assets.settings.mobility import StaySettings
from urban_resources.notes import add_note

BATCH_RECORD_COUNT = 1 << 17
FAST_SAMPLE_RECORDS = 500_000
SIGMAS_PER_RADIUS = 2
DEFAULT_SETTINGS = StaySettings()


def find_stays(
    records: pd.DataFrame,
    settings: StaySettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    timezone: str | None = None,
    cells: pd.DataFrame | None = None,
    city: str = "",
) -> pd.DataFrame:
    """Find where and when each person stopped, with drift and ping-pong removed.

    Args:
        records: Signalling records in any order, with `user_id`, `time`, and either `lon` and
            `lat` in WGS84 degrees or `cell_id`. Duplicates count once. Naive times are in
            `timezone`, or in UTC without it.
        settings: The `stays` section of `city.yaml`.
        threads: The number of threads. The default is one for each core.
        timezone: An IANA time zone. With it, stays are cut at local midnight and computed date by
            date, as in the `stay_chains` table. Without it they are whole, which is faster, and
            tower radii are estimated from a sample of about 500,000 records.
        cells: The cell table, with `cell_id`, `lon` and `lat`. It locates records that have no
            position, and improves the tower areas. Records of unknown cells are skipped.
        city: The city's name, which is hashed into `stay_id`. Pass it to get the warehouse's ids.

    Returns:
        A row for each stay, sorted by person and time: `user_id`, `started_at` and `finished_at`
        (in `timezone`, or UTC), `lon`, `lat`, `radius_m`, `stay_id`, `hours_heard` and
        `hours_irregular`. Bit h of those two is set if the stay's h-th clock hour has a record, or
        one that follows no timer. `find_anchors` reads them.

    Raises:
        UserError: A column is missing or has invalid values.

    Example:
        >>> import pandas as pd
        >>> times = pd.date_range("2024-05-06 22:00", periods=9, freq="30min", tz="Asia/Shanghai")
        >>> records = pd.DataFrame({"user_id": 1, "time": times, "lon": 120.1, "lat": 30.2})
        >>> len(find_stays(records))
        1
        >>> find_stays(records, timezone="Asia/Shanghai")["started_at"].dt.hour.tolist()
        [22, 0]
    """
    if timezone is not None:
        frames.validate_timezone(timezone)
    thread_count = threads or os.cpu_count() or 1
    cells = None if cells is None else frames.parse_cells(cells)
    table = frames.parse_records(records, timezone, cells)
    if table["time"].type.tz is None:
        add_note("`time` has no time zone and is read as UTC. Pass `timezone=` if it is local.")
    tracks = Tracks.from_table(table, thread_count).drop_duplicates()
    sample_size = MAX_SAMPLE_RECORDS if timezone else FAST_SAMPLE_RECORDS
    towers = TowerIndex.from_tracks(tracks, settings.active_areas, sample_size, cells)
    if timezone:
        stays = _detect_daily_stays(tracks, towers, settings, thread_count, timezone)
    else:
        stays = detect_stays(tracks, towers, settings, thread_count)
    hours_heard, hours_irregular = encode_hour_masks(tracks.offsets, tracks.records, stays)
    table = build_stay_table(
        stays,
        tracks.user_ids,
        stay_id=compute_stay_ids(stays, tracks.user_ids, city),
        hours_heard=hours_heard,
        hours_irregular=hours_irregular,
    )
    return frames.convert_to_frame(table, timezone)


def detect_stays(
    tracks: Tracks, towers: TowerIndex, settings: StaySettings, thread_count: int = 1
) -> StructArray:
    """Return the stays of all `tracks`, sorted by user and time."""
    sites = build_sites(tracks, towers, settings.radius_m)

    def process_batch(user_range: tuple[int, int]) -> StructArray:
        runs, stops = find_stops(tracks, sites, user_range, settings)
        stops = split_at_outings(runs, stops, settings.min_minutes * 60.0)
        stays = np.empty(len(stops), STAY_DTYPE)
        stays["user"] = stops["user"] + user_range[0]
        stays["start_us"] = np.rint(stops["arrival_s"] * SECOND_US)
        stays["end_us"] = np.rint(stops["departure_s"] * SECOND_US)
        stays["lon"], stays["lat"] = from_geocentric(stops["x"], stops["y"], stops["z"])
        stays["radius_m"] = (stops["sigma"] * SIGMAS_PER_RADIUS).round()
        return stays

    split_rows = np.arange(BATCH_RECORD_COUNT, len(tracks.records), BATCH_RECORD_COUNT)
    user_ranges = pairwise([0, *np.searchsorted(tracks.offsets, split_rows), len(tracks.user_ids)])
    with ThreadPoolExecutor(thread_count) as pool:
        return np.concatenate(list(pool.map(process_batch, user_ranges)))


def build_sites(tracks: Tracks, towers: TowerIndex, radius_m: float | None = None) -> StructArray:
    """Return each site's active area, with `last_run` set to -1. `radius_m` fixes its radius."""
    centres, radii_m = towers.get_areas(tracks.sites)
    sites = np.full(len(centres), -1, SITE_DTYPE)
    sites["x"], sites["y"], sites["z"] = centres.T
    sites["sigma"] = (radius_m or radii_m) / SIGMAS_PER_RADIUS
    return sites


def find_stops(
    tracks: Tracks, sites: StructArray, user_range: tuple[int, int], settings: StaySettings
) -> tuple[StructArray, StructArray]:
    """Return the runs of the users in `user_range`, and their stays before outing detection."""
    offsets = tracks.offsets[user_range[0] : user_range[1] + 1]
    runs, stops = (np.empty(offsets[-1] - offsets[0], dtype) for dtype in (RUN_DTYPE, STOP_DTYPE))
    min_stay_s, max_gap_us = (
        settings.min_minutes * 60.0,
        round(settings.max_silence_hours * HOUR_US),
    )
    max_length = np.diff(offsets).max(initial=0)
    stop_count = scan_tracks(
        offsets, tracks.records, sites.copy(), min_stay_s, max_gap_us, max_length, runs, stops
    )
    return runs, stops[:stop_count]


def _detect_daily_stays(
    tracks: Tracks, towers: TowerIndex, settings: StaySettings, thread_count: int, timezone: str
) -> StructArray:
    """Return each date's stays, detected from its records and those of the adjacent dates."""
    parts = [np.empty(0, STAY_DTYPE)]
    for day in frames.list_record_dates(tracks, timezone):
        before_us, start_us, end_us, after_us = get_local_hour_starts(
            day, (-24, 0, 24, 48), timezone
        )
        window = tracks.select_period(before_us, after_us)
        stays = detect_stays(window, towers, settings, thread_count)
        parts.append(clip_stays(stays, start_us, end_us)[0])
    stays = np.concatenate(parts)
    return stays[np.argsort(stays["user"], kind="stable")]
