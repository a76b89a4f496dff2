"""The moves between successive stays, by area, hour and activity."""

from functools import partial

import numpy as np
import pandas as pd

from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import (
    DAY_TYPE_COLUMN,
    ESTIMATE_COLUMNS,
    Counts,
    Export,
    Subject,
)
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy
from urban_assets.publish.disclosure.mobility import DAY_PART_BOUNDS, decode_key
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import ACTIVITY_COLUMN, ENDPOINT_COLUMNS, sum_by_keys
from urban_assets.publish.zone_errors import estimate_pair_errors
from urban_assets.travel.flows import ENDPOINTS
from urban_assets.vocabulary import ACTIVITIES

FLOWS = Hierarchy(
    ["activity", "day_type", "day_part", Areas(*ENDPOINTS), "hour"],
    {"day_part": lambda cells: np.digitize(cells["hour"], DAY_PART_BOUNDS) - 1},
    known_totals=["activity", "day_type", "day_part", "destination"],
    known_sums=[["activity", "hour", end] for end in ENDPOINTS],  # They are close to `zone_trips`.
    target_key="destination",
    shard_key="day_part",
)
FLOW_COLUMNS = {
    **ENDPOINT_COLUMNS,
    "hour_from": "The local hour from which the trips leave",
    "hour_to": "The hour before which they leave",
    **ACTIVITY_COLUMN,
    "trips": "Trips, without those in finer rows",
    **ESTIMATE_COLUMNS,
}


def read_trips(batch: Batch) -> pd.DataFrame:
    return batch.trips


def build_flow_table(publication: Publication, by_day_type: bool) -> pd.DataFrame:
    rows = publication.get_day_type_rows("flows") if by_day_type else publication.get_rows("flows")
    bounds = pd.Series(DAY_PART_BOUNDS, dtype="Int64")
    keys = {
        **({"day_type": rows["day_type"]} if by_day_type else {}),
        **{end: publication.get_area_names(rows, end) for end in ENDPOINTS},
        "hour_from": rows["hour"].fillna(rows["day_part"].map(bounds)).fillna(0),
        "hour_to": (rows["hour"] + 1).fillna((rows["day_part"] + 1).map(bounds)).fillna(24),
        "activity": decode_key(rows["activity"], list(ACTIVITIES)),
    }
    return sum_by_keys(rows, keys, "trips")


SUBJECT = Subject(
    counts=[Counts("flows", read_trips, FLOWS, estimate_errors=estimate_pair_errors)],
    exports=[
        Export(
            "od_flows",
            "The moves from one stay to the next between two areas, on an average day",
            FLOW_COLUMNS,
            ["flows"],
            partial(build_flow_table, by_day_type=False),
        ),
        Export(
            "od_flows_by_day_type",
            "The same as `od_flows`, for an average date of one type",
            DAY_TYPE_COLUMN | FLOW_COLUMNS,
            ["flows"],
            partial(build_flow_table, by_day_type=True),
        ),
    ],
)
