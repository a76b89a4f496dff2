"""Visitors' trips, and hours in which a zone is unusually full or empty."""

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
from urban_assets.planner.windows import Window
from urban_assets.tables import visitors as tables
from urban_assets.visitors.anomalies import AnomalyInputs, build_zone_anomalies
from urban_assets.visitors.days import build_visitor_days
from urban_assets.visitors.trips import build_visit_tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, Deferred, defer

SOURCES = ["signalling"]


@dg.asset(
    **declare_table(tables.VISITOR_DAYS, requires=SOURCES, settings=["visitors"]),
    ins={"user_anchors": read_dates(-1, 0)},
)
def visitor_days(
    user_anchors: Dataset,
    user_days: Dataset,
    stay_places: Dataset,
    census_weights: Dataset,
    city: CityResource,
) -> Deferred:
    """The day of each person who may be a visitor: when they were here, and where they stopped."""
    settings, datasets = city.settings, (user_anchors, user_days, stay_places, census_weights)
    options = PARTITION_DATE, settings.timezone, settings.visitors
    return defer(build_visitor_days, *datasets, *options)


@dg.multi_asset(
    **declare_tables(
        tables.VISITOR_TRIPS,
        tables.THROUGH_TRIPS,
        tables.RETURNING_RESIDENTS,
        requires=SOURCES,
        version=2,
    )
)
def visitor_trips(visitor_days: Dataset, venues: Dataset, city: CityResource) -> Outputs:
    """Overnight visits, day visits and passages through the city, from all dates."""
    timezone = city.settings.timezone
    yield from yield_outputs(defer(build_visit_tables, visitor_days, venues, timezone))


@dg.asset(
    **declare_table(
        tables.ZONE_ANOMALIES,
        requires=SOURCES,
        settings=["flows.cell_m", "activity.weekend", "holidays"],
        version=2,
    ),
    ins={
        name: read_window(Window.ANCHOR)
        for name in ("population_present", "signalling_tally", "raw_mps")
    },
)
def zone_anomalies(
    population_present: Dataset,
    signalling_tally: Dataset,
    raw_mps: Dataset,
    zones: Dataset,
    city: CityResource,
) -> Deferred:
    """Events and closures, found by comparing each zone's hours with like days."""
    inputs = AnomalyInputs(population_present, signalling_tally, raw_mps, zones)
    return defer(build_zone_anomalies, inputs, PARTITION_DATE, city.settings)
