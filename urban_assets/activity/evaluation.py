"""The model's scores on the labels of the test fold."""

import json
from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd

from urban_assets.activity import metrics, summary
from urban_assets.activity.chains import ACTIVITY_CODES, PROBABILITY_COLUMNS
from urban_assets.activity.labels import TEST_FOLD, assign_folds, match_labels, select_votes
from urban_assets.clock import to_local_dates
from urban_assets.tables import activity as tables
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

EVALUATION_TABLES = (
    tables.MODEL_QUALITY,
    tables.MODEL_RECALL,
    tables.MODEL_CONFUSION,
    tables.MODEL_SHARD_ACCURACY,
    tables.MODEL_TRAINING_CURVE,
    tables.LABEL_CONFLICTS,
)


def evaluate_model(
    uaim_predictions: Dataset,
    anchor_labels: Dataset,
    uaim_model: Dataset,
    labels: Dataset,
    timezone: str,
    dates: Collection[date] | None = None,
) -> dict[str, pd.DataFrame]:
    """Return the rows of `EVALUATION_TABLES` by table name. All are empty if there is no model.

    With `dates`, only the labels and stays of those local dates are scored or counted. Warnings
    about the labels go to `add_note`.
    """
    if not uaim_model.row_count:
        return {table.name: table.schema.empty_table().to_pandas() for table in EVALUATION_TABLES}
    label_rows = labels.to_pandas()
    label_rows["date"] = to_local_dates(label_rows["time"], timezone)
    if dates is not None:
        label_rows = label_rows[np.isin(label_rows["date"], np.array(list(dates), "datetime64[D]"))]
    stays = uaim_predictions.query(
        """
        SELECT stays.*, anchor_labels.activity AS anchor
        FROM (FROM uaim_predictions SEMI JOIN labelled_days USING (user_id, date)) AS stays
        LEFT JOIN anchor_labels USING (date, stay_id) ORDER BY stay_id
        """,
        anchor_labels=anchor_labels,
        labelled_days=label_rows[["user_id", "date"]],
    )
    model = uaim_model.to_pandas(["summary", "told_apart", "training_curve"]).iloc[0]
    steps = json.loads(model.fillna("[]")["training_curve"])
    curve = pd.DataFrame(steps, columns=tables.MODEL_TRAINING_CURVE.schema.names)
    frames = _score_stays(stays, label_rows, model["summary"], model["told_apart"])
    return frames | {"model_training_curve": curve}


def _score_stays(
    stays: pd.DataFrame, labels: pd.DataFrame, model_summary: str, supported_codes: str
) -> dict[str, pd.DataFrame]:
    """Score `stays`, the predictions for the chains that `labels` refer to."""
    matches = match_labels(labels, stays)
    votes = select_votes(matches)
    conflicts, agreement = metrics.find_conflicts(votes)
    anchor_votes = votes.join(stays["anchor"], on="stay_index").dropna(subset="anchor")
    labelled_stays = stays[stays["labelled"]]
    test_stays = labelled_stays[assign_folds(labelled_stays["user_id"]) == TEST_FOLD]
    # The stored confidence of a labelled stay is 1, so restore the model's.
    is_predicted = test_stays[["predicted"]].to_numpy() == np.array(ACTIVITY_CODES)
    test_stays["confidence"] = test_stays[PROBABILITY_COLUMNS].to_numpy()[is_predicted]
    scored_stays = test_stays if metrics.has_minimum_sample(test_stays) else test_stays[:0]
    scores = {
        "measured": len(scored_stays) > 0,
        "told_apart": supported_codes,
        "stays": len(test_stays),
        "people": test_stays["user_id"].nunique(),
        **metrics.compute_scores(scored_stays),
        **metrics.compute_accuracy_interval(scored_stays),
        **_score_markov_network(scored_stays),
        "labelled_stays": matches["stay_index"].nunique(),
        "unmatched_labels": len(labels) - len(matches),
        "labels_against_anchors": (anchor_votes["activity"] != anchor_votes["anchor"]).sum(),
        "one_sided": metrics.is_one_sided(labelled_stays["activity"], len(stays)),
        **agreement,
    }
    scores["summary"] = f"{model_summary} {summary.describe_evaluation(scores)}"
    for warning in summary.collect_label_warnings(scores, conflicts["stay_index"].nunique()):
        add_note(warning)
    class_counts = metrics.count_stays_and_users(scored_stays, ["activity"])
    confusion = metrics.count_stays_and_users(scored_stays, ["activity", "predicted"])
    shard_keys = [scored_stays["date"], scored_stays["shard"]]
    is_correct = scored_stays["activity"] == scored_stays["predicted"]
    shards = metrics.count_stays_and_users(scored_stays, ["date", "shard"])
    shards["accuracy"] = is_correct.groupby(shard_keys).mean()
    return {
        "model_shard_accuracy": shards.reset_index().rename(columns={"date": "shard_date"}),
        "model_quality": pd.DataFrame([scores]),
        "model_recall": class_counts.join(metrics.compute_class_scores(scored_stays)).reset_index(),
        "model_confusion": confusion.reset_index(),
        "label_conflicts": conflicts.join(stays["stay_id"], on="stay_index"),
    }


def _score_markov_network(stays: pd.DataFrame) -> dict[str, float]:
    """Score the paper's comparator. It has no answers if only the test fold has labels."""
    stays = stays.assign(predicted=stays["markov_predicted"]).dropna(subset="predicted")
    scores = metrics.compute_scores(stays)
    return {
        f"markov_{name}": scores[name]
        for name in ("accuracy", "macro_f1", "accuracy_without_home_work")
    }
