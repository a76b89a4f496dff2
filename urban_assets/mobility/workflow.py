"""The mobility tables, computed from stored datasets.

The daily functions process the buckets that their datasets select. The `BYTES_PER_*` constants are
the peak memory for each row of a function's first dataset, for `Dataset.split_buckets`.
"""

from collections.abc import Collection
from datetime import date

import pandas as pd
import pyarrow as pa

from urban_assets.clock import get_local_hour_starts
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.zone_ids import locate_zone_ids
from urban_assets.mobility.anchors import USER_DAY_COLUMNS, StayWindow
from urban_assets.mobility.daily import build_user_days
from urban_assets.mobility.feed_profile import MAX_SAMPLE_USER_DAYS, PROFILE_COLUMNS, FeedProfile
from urban_assets.mobility.ping_pong import count_hops
from urban_assets.mobility.stay_arrays import (
    STAY_COLUMNS,
    build_stay_table,
    clip_stays,
    compute_stay_ids,
)
from urban_assets.mobility.stays import detect_stays
from urban_assets.mobility.towers import (
    MAX_SAMPLE_RECORDS,
    TowerIndex,
    deduplicate_sites,
    estimate_active_areas,
)
from urban_assets.mobility.tracks import RECORD_COLUMNS, Tracks
from urban_assets.mobility.trips import link_stays
from urban_assets.mobility.waypoints import build_waypoints
from urban_assets.settings.mobility import AnchorSettings, StaySettings
from urban_resources.buckets import ALL_BUCKETS, BucketRange
from urban_resources.dataset import Dataset

BYTES_PER_TOWER_RECORD, BYTES_PER_STAY_RECORD = 80, 100
BYTES_PER_TRIP_STAY, BYTES_PER_ANCHOR_STAY = 300, 200
OUTPUT_TO_WINDOW_RATIO = 3
"""The memory for a stay's output rows, over that for a stay in the anchor window."""


def build_towers(raw_mps: Dataset, cells: Dataset, method: str) -> pd.DataFrame:
    """Return `towers` from the baseline window of `raw_mps`. `method` is `stays.active_areas`."""
    sample_ratio = raw_mps.row_count // MAX_SAMPLE_RECORDS + 1
    sample = raw_mps.select_buckets(ALL_BUCKETS.split(sample_ratio)[0])
    ranges = sample.split_buckets(BYTES_PER_TOWER_RECORD, raw_mps.row_count // sample_ratio)
    sites, hops = zip(*sample.map_buckets(_find_sites_and_hops, ranges), strict=True)
    all_sites = pd.concat([cells.to_pandas(["lon", "lat"]), *sites])
    return estimate_active_areas(all_sites, pd.concat(hops), method)


def build_stay_tables(
    raw_mps: Dataset,
    towers: Dataset,
    zones: Dataset,
    day: date,
    city: str,
    timezone: str,
    settings: StaySettings,
) -> dict[str, pa.Table]:
    """Return `stay_chains`, `user_days` and `waypoints`. `raw_mps` covers both adjacent dates."""
    tracks = _load_tracks(raw_mps)
    stays = detect_stays(tracks, towers.load_cached(TowerIndex.from_frame), settings)
    start_us, end_us = get_local_hour_starts(day, (0, 24), timezone).tolist()
    parts, _ = clip_stays(stays, start_us, end_us)
    stay_ids = compute_stay_ids(parts, tracks.user_ids, city)
    stay_chains = build_stay_table(parts, tracks.user_ids, stay_id=stay_ids)
    return {
        "stay_chains": _append_zone_ids(stay_chains, zones),
        "user_days": build_user_days(tracks, stays, start_us, end_us),
        "waypoints": build_waypoints(tracks, stays, start_us, end_us),
    }


def build_trips(stay_chains: Dataset, day: date, timezone: str) -> pa.Table:
    """Return the `trips` that arrive on `day`. `stay_chains` covers it and the previous date."""
    [midnight_us] = get_local_hour_starts(day, [0], timezone)
    return link_stays(stay_chains.to_arrow(None, ["user_id"]), [midnight_us], midnight_us)


def split_anchor_users(stay_chains: Dataset) -> list[BucketRange]:
    """Split users so that their window, and the output tables of one date, fit in memory."""
    date_row_count = max(stay_chains.count_rows_by_date().values(), default=0)
    row_count = stay_chains.row_count + OUTPUT_TO_WINDOW_RATIO * date_row_count
    return stay_chains.split_buckets(BYTES_PER_ANCHOR_STAY, row_count)


def build_anchor_tables(
    stay_chains: Dataset,
    user_days: Dataset,
    land_cover: Dataset,
    zones: Dataset,
    day: date,
    timezone: str,
    weekend: Collection[str],
    settings: AnchorSettings,
) -> dict[str, pa.Table]:
    """Return `user_anchors`, `anchor_labels` and `stay_places` from the window of `day`."""
    user_counts = user_days.count_rows_by_date()
    dates = sorted({day, *user_counts})
    # The sample is independent of `user_days.buckets`, so that every range gets the same profile.
    sample_buckets = ALL_BUCKETS.split(user_days.row_count // MAX_SAMPLE_USER_DAYS + 1)[0]
    sample = user_days.select_buckets(sample_buckets).to_arrow(PROFILE_COLUMNS, ["user_id"])
    feed = FeedProfile.from_user_days(sample, user_counts, dates)
    window = StayWindow(
        stay_chains.to_arrow(STAY_COLUMNS, ["user_id"]),
        user_days.to_arrow(USER_DAY_COLUMNS, ["user_id"]),
        dates,
        timezone,
    )
    anchors, homes, workplaces = window.build_anchors(
        feed, land_cover.load_cached(LandCover.from_frame), weekend, settings
    )
    stay_ids = stay_chains.select_dates([day]).to_arrow(["stay_id"])["stay_id"]
    places = window.build_stay_places(day, anchors, homes, workplaces, stay_id=stay_ids)
    labels = places.select(["user_id", "stay_id"]).append_column("activity", places["anchor"])
    present_users = window.day_users[window.day_indices == window.dates.index(day)]
    anchors = _append_zone_ids(anchors.take(present_users), zones, "home_")
    return {
        "user_anchors": _append_zone_ids(anchors, zones, "work_", "work_zone_id"),
        "anchor_labels": labels.drop_null(),
        "stay_places": _append_zone_ids(places, zones),
    }


def _append_zone_ids(
    rows: pa.Table, zones: Dataset, position_prefix: str = "", name: str = "zone_id"
) -> pa.Table:
    lon, lat = (rows[position_prefix + axis].to_numpy() for axis in ("lon", "lat"))
    return rows.append_column(name, locate_zone_ids(zones, lon, lat))


def _find_sites_and_hops(raw_mps: Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    tracks = _load_tracks(raw_mps)
    return deduplicate_sites(tracks.sites), count_hops(tracks)


def _load_tracks(raw_mps: Dataset) -> Tracks:
    return Tracks.from_table(raw_mps.to_arrow(RECORD_COLUMNS, ["user_id"]))
