"""From stays with purposes to door-to-door trips, tours and activity chains."""

import dagster as dg

from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_dates,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.tables import travel as tables
from urban_assets.travel import trip_tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, Deferred, defer

SOURCES = ["signalling"]


@dg.multi_asset(
    **declare_tables(
        tables.LINKED_TRIPS,
        tables.ACTIVITY_CHAINS,
        requires=SOURCES,
        settings=["trips", "flows.cell_m", "activity.weekend", "holidays"],
        version=3,
    ),
    ins={name: read_dates(-1, 1) for name in ("uaim_predictions", "stay_chains", "waypoints")},
)
def linked_trips(
    uaim_predictions: Dataset,
    stay_chains: Dataset,
    waypoints: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    zones: Dataset,
    city: CityResource,
) -> Outputs:
    """Door-to-door trips with waits and transfers absorbed, and each person's chain of purposes."""
    inputs = trip_tables.TripInputs(
        uaim_predictions, stay_chains, waypoints, user_anchors, census_weights, zones
    )
    trips = defer(trip_tables.build_trip_tables, inputs, PARTITION_DATE, city.settings)
    yield from yield_outputs(trips.split_by_memory(uaim_predictions, trip_tables.BYTES_PER_STAY))


@dg.asset(**declare_table(tables.TOURS, requires=SOURCES), ins={"linked_trips": read_dates(-1, 0)})
def tours(linked_trips: Dataset) -> Deferred:
    """The linked trips from leaving home to coming back, with their primary purpose."""
    rows = defer(trip_tables.build_tours, linked_trips, PARTITION_DATE)
    return rows.split_by_memory(linked_trips, trip_tables.BYTES_PER_TRIP)
