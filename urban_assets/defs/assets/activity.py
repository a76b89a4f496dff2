"""From stays to their purposes."""

import dagster as dg

from urban_assets.activity import evaluation, workflow
from urban_assets.activity.chains import Calendar
from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_window,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.planner.windows import Window
from urban_assets.tables import activity as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import Deferred, defer

SOURCES = ["signalling"]
SHARD_SETTINGS = ["activity.chains_per_shard"]


@dg.asset(**declare_table(tables.GRAPH_SHARDS, requires=SOURCES, settings=SHARD_SETTINGS))
def graph_shards(stay_places: Dataset, user_anchors: Dataset, city: CityResource) -> Deferred:
    """The day's stays as graphs of up to about 10,000 chains, joined by the paper's four rules."""
    timezone, chains_per_shard = city.settings.timezone, city.settings.activity.chains_per_shard
    shard = defer(workflow.build_graph_shard, stay_places, user_anchors, timezone, chains_per_shard)
    return shard.split_users(workflow.split_shards, user_anchors, chains_per_shard)


@dg.asset(
    **declare_table(
        tables.UAIM_MODEL,
        requires=SOURCES,
        settings=["activity", "categories", "holidays", "seed"],
        version=6,
    ),
    ins={
        "stay_places": read_window(Window.LABELLED),
        "graph_shards": read_window(Window.LABELLED),
        "raw_checkins": read_window(Window.HISTORY),
    },
)
def uaim_model(
    stay_places: Dataset,
    graph_shards: Dataset,
    raw_checkins: Dataset,
    labels: Dataset,
    venues: Dataset,
    land_cover: Dataset,
    survey_shares: Dataset,
    city: CityResource,
) -> Deferred:
    """The graph model that infers purposes, trained on the baseline window and on any labels."""
    datasets = stay_places, graph_shards, raw_checkins, labels, venues, land_cover, survey_shares
    inputs, settings = workflow.TrainingInputs(*datasets, city.baseline_dates), city.settings
    options = (
        Calendar.from_settings(settings),
        settings.activity,
        settings.categories,
        settings.seed,
    )
    return defer(workflow.train_model, inputs, *options, settings.compute.device)


@dg.asset(
    **declare_table(
        tables.UAIM_PREDICTIONS,
        requires=SOURCES,
        settings=[*SHARD_SETTINGS, "activity.weekend", "holidays"],
        version=3,
    )
)
def uaim_predictions(
    stay_places: Dataset,
    user_anchors: Dataset,
    graph_shards: Dataset,
    uaim_model: Dataset,
    labels: Dataset,
    land_cover: Dataset,
    city: CityResource,
) -> Deferred:
    """The purpose of every stay, with the probability of each of the seven."""
    settings, datasets = city.settings, (stay_places, graph_shards, uaim_model, labels, land_cover)
    options = Calendar.from_settings(settings), settings.compute.device
    shard = defer(workflow.predict_shard, *datasets, *options)
    return shard.split_users(
        workflow.split_shards, user_anchors, settings.activity.chains_per_shard
    )


@dg.multi_asset(**declare_tables(*evaluation.EVALUATION_TABLES, requires=SOURCES, version=3))
def model_quality(
    uaim_predictions: Dataset,
    anchor_labels: Dataset,
    uaim_model: Dataset,
    labels: Dataset,
    city: CityResource,
) -> Outputs:
    """How often the model is right about labelled people whom it never saw, if there are enough."""
    datasets = uaim_predictions, anchor_labels, uaim_model, labels
    yield from yield_outputs(defer(evaluation.evaluate_model, *datasets, city.settings.timezone))
