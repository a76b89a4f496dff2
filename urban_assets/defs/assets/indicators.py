"""Census weights, flows, zone indicators and comparisons with surveys."""

from datetime import date

import dagster as dg
import pandas as pd

from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_dates,
    read_window,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.landing.warehouse import open_dataset
from urban_assets.planner.windows import Window
from urban_assets.publish.completeness import find_incomplete_signalling
from urban_assets.settings import Settings
from urban_assets.tables import indicators as tables
from urban_assets.travel.census import compute_census_weights
from urban_assets.travel.flows import FlowInputs, compute_flows
from urban_assets.travel.indicators import compute_zone_indicators, list_usable_dates
from urban_assets.travel.position_errors import estimate_position_errors
from urban_assets.travel.survey_comparison import SurveyInputs, build_survey_tables
from urban_assets.travel.zone_totals import TotalsInputs, compute_zone_totals
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, Deferred, defer

FLOW_SETTINGS = ["flows", "activity.weekend", "holidays"]


@dg.asset(
    **declare_table(tables.CENSUS_WEIGHTS, requires=["signalling"], version=2),
    ins={"user_anchors": read_window(Window.ANCHOR)},
)
def census_weights(user_anchors: Dataset, zones: Dataset) -> Deferred:
    """How many people of the census each resident seen stands for, by the zone of their home."""
    return defer(compute_census_weights, user_anchors, zones, PARTITION_DATE)


@dg.multi_asset(
    **declare_tables(
        tables.OD_FLOWS,
        tables.POPULATION_PRESENT,
        requires=["signalling"],
        settings=FLOW_SETTINGS,
        version=2,
    ),
    ins={"uaim_predictions": read_dates(-1, 0)},
)
def od_flows(
    uaim_predictions: Dataset,
    trips: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    zones: Dataset,
    city: CityResource,
) -> Outputs:
    """Trips between zones by hour and purpose, and the people in each zone by hour and activity.

    Both are private: they have not passed disclosure control.
    """
    inputs = FlowInputs(uaim_predictions, trips, user_anchors, census_weights, zones)
    yield from yield_outputs(defer(compute_flows, inputs, PARTITION_DATE, city.settings))


@dg.asset(
    **declare_table(tables.DAILY_ZONE_TOTALS, requires=["signalling"], settings=FLOW_SETTINGS),
    ins={name: read_window(Window.ANCHOR) for name in ("signalling_tally", "user_days")},
)
def daily_zone_totals(
    uaim_predictions: Dataset,
    linked_trips: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    population_present: Dataset,
    zones: Dataset,
    signalling_tally: Dataset,
    user_days: Dataset,
    city: CityResource,
) -> Deferred:
    """Each zone's residents, jobs, population and commutes, as sums that add over dates."""
    inputs = TotalsInputs(
        uaim_predictions, linked_trips, user_anchors, census_weights, population_present, zones
    )
    options = PARTITION_DATE, city.settings
    return defer(_build_zone_totals, inputs, signalling_tally, user_days, *options)


@dg.asset(
    **declare_table(tables.POSITION_ERRORS, requires=["signalling"], settings=["flows"]),
    ins={"stay_places": read_window(Window.BASELINE)},
)
def position_errors(stay_places: Dataset, zones: Dataset, city: CityResource) -> Deferred:
    """How much each zone's totals depend on places near its border."""
    return defer(estimate_position_errors, stay_places, zones, city.settings)


@dg.asset(**declare_table(tables.ZONE_INDICATORS, requires=["signalling"], settings=["periods"]))
def zone_indicators(
    daily_zone_totals: Dataset, position_errors: Dataset, zones: Dataset, city: CityResource
) -> Deferred:
    """Each zone's indicators for each calendar month and named period, with 90% intervals."""
    settings = city.settings
    # The input has the live dates only. The stored table also has those whose records have expired.
    totals = open_dataset(city.home, city.name, daily_zone_totals.name, settings.compute)
    return defer(lambda: compute_zone_indicators(totals, position_errors, zones, settings.periods))


@dg.multi_asset(
    **declare_tables(
        tables.SURVEY_SCORES,
        tables.SURVEY_COMPARISON,
        tables.CALIBRATION_FACTORS,
        requires=["signalling"],
        settings=["calibration", "trips.time_periods", "activity.weekend", "holidays"],
    ),
    ins={name: read_window(Window.BASELINE) for name in ("linked_trips", "daily_zone_totals")},
)
def survey_scores(
    linked_trips: Dataset,
    daily_zone_totals: Dataset,
    survey_trips: Dataset,
    survey_shares: Dataset,
    zones: Dataset,
    city: CityResource,
) -> Outputs:
    """How the baseline window's trips agree with `surveys/`, and factors to calibrate them."""
    inputs = SurveyInputs(linked_trips, survey_trips, survey_shares, zones)
    dates = list_usable_dates(daily_zone_totals)
    yield from yield_outputs(defer(build_survey_tables, inputs, dates, city.settings))


def _build_zone_totals(
    inputs: TotalsInputs, tally: Dataset, user_days: Dataset, day: date, settings: Settings
) -> pd.DataFrame:
    datasets = {dataset.name: dataset for dataset in (tally, user_days)}
    incomplete_dates = find_incomplete_signalling(datasets, settings.timezone)
    totals = compute_zone_totals(inputs, day, settings)
    return totals.assign(is_complete=day not in incomplete_dates)
