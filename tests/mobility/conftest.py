from datetime import timedelta

import numpy as np
import pytest
import shapely

from tests.datasets import make_dataset
from tests.mobility.factories import TIMEZONE, concat_frames
from urban_assets.geo.raster import rasterise_land_use
from urban_assets.mobility import workflow
from urban_assets.settings import Settings
from urban_assets.tables.inputs import CELLS, RAW_MPS
from urban_assets.tables.mobility import STAY_CHAINS, TOWERS, USER_DAYS
from urban_assets.tables.places import LAND_COVER, ZONES
from urban_resources.buckets import ALL_BUCKETS


@pytest.fixture
def build_tables(tmp_path):
    """Return a function that computes every mobility table from records of up to 14 days.

    Its `land_use` maps a site to a land use code. The anchor tables are for `anchor_date`, by
    default the last date, from the dates at `anchor_offsets` days from it. Users are processed in
    `range_count` ranges of buckets.
    """

    def build(
        *records,
        timezone=TIMEZONE,
        land_use=None,
        zones=None,
        anchor_date=None,
        anchor_offsets=range(-13, 14),
        range_count=1,
        **sections,
    ):
        records, settings = concat_frames(*records), Settings(timezone=timezone, **sections)
        records = records.assign(cell_id="", date=records["time"].dt.tz_convert(timezone).dt.date)
        raw_mps, tables = make_dataset(tmp_path, RAW_MPS, records), {}
        cells = make_dataset(tmp_path, CELLS)
        tables["towers"] = workflow.build_towers(raw_mps, cells, settings.stays.active_areas)

        def store_table(table):
            return make_dataset(tmp_path, table, tables[table.name])

        def add_tables(compute, datasets, day, day_offsets):
            window = [day + timedelta(offset) for offset in day_offsets]
            for buckets in ALL_BUCKETS.split(range_count):
                inputs = [
                    dataset.select_dates(window).select_buckets(buckets) for dataset in datasets
                ]
                for name, rows in compute(*inputs, day).items():
                    frame = rows.to_pandas().assign(date=day)
                    tables[name] = concat_frames(tables.get(name), frame)

        def compute_stays(*inputs):
            return workflow.build_stay_tables(*inputs, "city", timezone, settings.stays)

        def compute_trips(*inputs):
            return {"trips": workflow.build_trips(*inputs, timezone)}

        def compute_anchors(*inputs):
            weekend = settings.activity.weekend
            return workflow.build_anchor_tables(*inputs, timezone, weekend, settings.anchors)

        towers, zones = store_table(TOWERS), make_dataset(tmp_path, ZONES, zones)
        for day in raw_mps.dates:
            add_tables(compute_stays, [raw_mps, towers, zones], day, (-1, 0, 1))
        stay_chains = store_table(STAY_CHAINS)
        for day in raw_mps.dates:
            add_tables(compute_trips, [stay_chains], day, (-1, 0))
        shapes = np.array([shapely.Point(site).buffer(0.002) for site in land_use or {}])
        tables["land_cover"], _ = rasterise_land_use(shapes, list((land_use or {}).values()))
        datasets = [stay_chains, store_table(USER_DAYS), store_table(LAND_COVER), zones]
        add_tables(compute_anchors, datasets, anchor_date or raw_mps.dates[-1], anchor_offsets)
        return tables

    return build
