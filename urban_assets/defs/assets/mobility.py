"""From signalling records to stays, trips and anchors."""

import dagster as dg

from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_dates,
    read_window,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.mobility import workflow
from urban_assets.planner.windows import Window
from urban_assets.tables import mobility as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, Deferred, defer

SOURCES = ["signalling"]


@dg.asset(
    **declare_table(tables.TOWERS, requires=SOURCES, settings=["stays.active_areas"], version=2),
    ins={"raw_mps": read_window(Window.BASELINE)},
)
def towers(cells: Dataset, raw_mps: Dataset, city: CityResource) -> Deferred:
    """Each tower's potential active area, from the spacing of towers and phones' ping-pong."""
    return defer(workflow.build_towers, raw_mps, cells, city.settings.stays.active_areas)


@dg.multi_asset(
    **declare_tables(
        tables.STAY_CHAINS,
        tables.USER_DAYS,
        tables.WAYPOINTS,
        requires=SOURCES,
        settings=["stays"],
        version=4,
    ),
    ins={"raw_mps": read_dates(-1, 1)},
)
def stay_chains(raw_mps: Dataset, towers: Dataset, zones: Dataset, city: CityResource) -> Outputs:
    """Where each person stopped, with drift and ping-pong removed, and how far they ranged."""
    options = PARTITION_DATE, city.name, city.settings.timezone, city.settings.stays
    stays = defer(workflow.build_stay_tables, raw_mps, towers, zones, *options)
    yield from yield_outputs(stays.split_by_memory(raw_mps, workflow.BYTES_PER_STAY_RECORD))


@dg.asset(**declare_table(tables.TRIPS, requires=SOURCES), ins={"stay_chains": read_dates(-1, 0)})
def trips(stay_chains: Dataset, city: CityResource) -> Deferred:
    """The moves between each person's successive stays."""
    moves = defer(workflow.build_trips, stay_chains, PARTITION_DATE, city.settings.timezone)
    return moves.split_by_memory(stay_chains, workflow.BYTES_PER_TRIP_STAY)


@dg.multi_asset(
    **declare_tables(
        tables.USER_ANCHORS,
        tables.ANCHOR_LABELS,
        tables.STAY_PLACES,
        requires=SOURCES,
        settings=["anchors", "activity.weekend"],
        version=4,
    ),
    ins={"stay_chains": read_window(Window.ANCHOR), "user_days": read_window(Window.ANCHOR)},
)
def user_anchors(
    stay_chains: Dataset,
    user_days: Dataset,
    land_cover: Dataset,
    zones: Dataset,
    city: CityResource,
) -> Outputs:
    """Residents, commuters, visitors and devices, and their anchors, from up to 14 days."""
    settings = city.settings
    options = PARTITION_DATE, settings.timezone, settings.activity.weekend, settings.anchors
    datasets = stay_chains, user_days, land_cover, zones
    anchors = defer(workflow.build_anchor_tables, *datasets, *options)
    yield from yield_outputs(anchors.split_users(workflow.split_anchor_users, stay_chains))
