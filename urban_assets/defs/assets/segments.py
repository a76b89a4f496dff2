"""From activity chains to the segments of residents."""

import dagster as dg

from urban_assets.defs.declarations import declare_table, read_window
from urban_assets.planner.windows import Window
from urban_assets.tables.segments import USER_SEGMENTS
from urban_assets.travel import trip_tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, Deferred, defer


@dg.asset(
    **declare_table(USER_SEGMENTS, requires=["signalling"], version=2),
    ins={"activity_chains": read_window(Window.ANCHOR)},
)
def user_segments(
    activity_chains: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    zones: Dataset,
    venues: Dataset,
    land_cover: Dataset,
) -> Deferred:
    """Each resident's kind, such as day worker or student, from up to 14 days of chains."""
    datasets = activity_chains, user_anchors, census_weights, zones, venues, land_cover
    rows = defer(trip_tables.build_user_segments, *datasets, PARTITION_DATE)
    return rows.split_by_memory(activity_chains, trip_tables.BYTES_PER_CHAIN)
