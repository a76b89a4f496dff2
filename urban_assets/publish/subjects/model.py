"""The purpose model's scores."""

from collections.abc import Mapping

import pandas as pd

from urban_assets.publish.context import Context
from urban_assets.publish.declarations import Subject
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.metrics import protect_model_scores
from urban_assets.tables.activity import (
    MODEL_CONFUSION,
    MODEL_QUALITY,
    MODEL_RECALL,
    MODEL_SHARD_ACCURACY,
    MODEL_TRAINING_CURVE,
    UAIM_MODEL,
)
from urban_assets.tables.inputs import LABELS
from urban_assets.tables.mobility import ANCHOR_LABELS


def recompute_scores(context: Context) -> Mapping[str, pd.DataFrame]:
    from urban_assets.activity.evaluation import evaluate_model

    datasets, stays = context.datasets, context.datasets["uaim_predictions"]
    return evaluate_model(
        stays,
        datasets["anchor_labels"],
        datasets["uaim_model"],
        datasets["labels"],
        context.settings.timezone,
        stays.dates,
    )


def protect_scores(context: Context) -> dict[str, ProtectedTable]:
    return protect_model_scores(context.get_control("signalling"), context.frames)


SUBJECT = Subject(
    tables=[ANCHOR_LABELS, UAIM_MODEL, LABELS],
    frames=[
        MODEL_QUALITY,
        MODEL_RECALL,
        MODEL_CONFUSION,
        MODEL_SHARD_ACCURACY,
        MODEL_TRAINING_CURVE,
    ],
    recompute=recompute_scores,
    protect=protect_scores,
)
