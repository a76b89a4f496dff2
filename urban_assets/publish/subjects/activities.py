"""Stays by place, time and land use, and daily chains."""

import numpy as np
import pandas as pd

from urban_assets.clock import to_local_time
from urban_assets.geo.land_cover import LandCover
from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import ESTIMATE_COLUMNS, Counts, Export, LayerStyle, Subject
from urban_assets.publish.disclosure.hierarchy import Hierarchy, get_finest_area
from urban_assets.publish.disclosure.mobility import (
    MAP_AREAS,
    MAP_SQUARES,
    decode_chain,
    decode_key,
    encode_daily_chains,
    locate_map_squares,
)
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import ACTIVITY_COLUMN
from urban_assets.tables.places import LAND_COVER
from urban_assets.vocabulary import ACTIVITIES

LAND_RADIUS_M = 100
HALF_HOUR = np.timedelta64(30, "m")
TIMING_STEPS = [
    *(("length", 8), ("start", 12), ("length", 4)),
    *(("length", 2), ("start", 4), ("start", 2)),
]
TIMING_KEYS = {
    f"{key}_{step}": lambda cells, key=key, step=step: cells[f"{key}_1"] // step
    for key, step in TIMING_STEPS
}
"""A key such as `start_4` is in units of 4 half hours."""


def read_visits(batch: Batch) -> pd.DataFrame:
    return locate_map_squares(batch.stays)


def read_timing(batch: Batch) -> pd.DataFrame:
    stays = batch.stays
    local_times = to_local_time(stays["started_at"], batch.settings.timezone)
    return stays.assign(
        start_1=(local_times - local_times.astype("datetime64[D]")) // HALF_HOUR,
        length_1=((stays["finished_at"] - stays["started_at"]) // HALF_HOUR).clip(upper=47),
    )


def read_chains(batch: Batch) -> pd.DataFrame:
    return encode_daily_chains(batch.stays) if len(batch.stays) else batch.stays


def read_land_use(batch: Batch) -> pd.DataFrame:
    stays, land_cover = batch.stays, batch.datasets["land_cover"].load_cached(LandCover.from_frame)
    if land_cover.is_empty:
        return stays[:0]
    shares = land_cover.compute_shares(stays["lon"], stays["lat"], LAND_RADIUS_M)
    return stays.assign(land_use=np.where(shares.any(axis=1), shares.argmax(axis=1), -1))


def build_activity_grid(publication: Publication) -> pd.DataFrame:
    # Rows are sorted by depth, so a GIS draws the smaller squares on top.
    rows = publication.get_rows("visits")
    rows = rows.assign(square=get_finest_area(rows, "square")).dropna(subset="square")
    lon, lat = MAP_SQUARES.get_centres(rows["square"])
    side_m = MAP_SQUARES.get_sides_m(rows["square"])
    return rows.rename(columns={"value": "stays"}).assign(
        activity=decode_key(rows["activity"], list(ACTIVITIES)),
        lon=lon,
        lat=lat,
        side_m=side_m,
        stays_per_km2=rows["value"] / (side_m / 1000) ** 2,
        geometry=MAP_SQUARES.get_shapes(rows["square"]),
    )


def build_chain_table(publication: Publication) -> pd.DataFrame:
    rows = publication.get_rows("chains").sort_values("value", ascending=False, kind="stable")
    chains = ["-".join(decode_chain(chain)) for chain in rows["chain"]]
    return rows.assign(chain=chains, days=rows["value"])


SUBJECT = Subject(
    tables=[LAND_COVER],
    counts=[
        Counts(
            "visits",
            read_visits,
            Hierarchy(["activity", MAP_AREAS], known_totals=["activity"], shard_key="square_2"),
        ),
        Counts(
            "timing",
            read_timing,
            Hierarchy(["activity", *TIMING_KEYS, "length_1", "start_1"], TIMING_KEYS, ["activity"]),
        ),
        Counts("chains", read_chains, Hierarchy(["chain"])),
        Counts("land_use", read_land_use, Hierarchy(["activity", "land_use"], {}, ["activity"])),
    ],
    exports=[
        Export(
            "activity_grid",
            "The stays for an activity in a square of 200 m or more, on an average day",
            {
                **ACTIVITY_COLUMN,
                "lon": "The longitude of the square's centre, WGS84",
                "lat": "Its latitude",
                "side_m": "The square's side, in metres",
                "stays": "Stays, without those in the rows of smaller squares",
                **ESTIMATE_COLUMNS,
                "stays_per_km2": "`stays` over the square's area",
            },
            ["visits"],
            build_activity_grid,
            style=LayerStyle("stays_per_km2"),
        ),
        Export(
            "daily_chains",
            "A sequence of activities in one day",
            {
                "chain": "The activities in order, such as `H-W-H`",
                "days": "The people who have such a day, on an average day",
                **ESTIMATE_COLUMNS,
            },
            ["chains"],
            build_chain_table,
        ),
    ],
)
