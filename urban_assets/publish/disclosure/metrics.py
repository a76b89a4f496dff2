"""Disclosure control for the model's scores and the input's quality metrics."""

from collections.abc import Mapping

import pandas as pd

from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable

SCORES = ["accuracy", "accuracy_low", "accuracy_high", "macro_f1", "calibration_error"]
SCORES += ["markov_accuracy", "markov_macro_f1"]


def protect_model_scores(
    control: DisclosureControl, frames: Mapping[str, pd.DataFrame]
) -> dict[str, ProtectedTable]:
    """Publish scores and shares without counts of stays, which would expose rare errors."""
    recall, confusion = frames["model_recall"], frames["model_confusion"]
    score_names = [*SCORES, "accuracy_without_home_work", "markov_accuracy_without_home_work"]
    scores = frames["model_quality"].melt(["people", "one_sided"], score_names, "score").dropna()
    # A lower bound on the people behind accuracy_without_home_work.
    non_anchor_people = recall["people"][~recall["activity"].isin(["H", "W"])].max()
    scores["people"] = scores["people"].where(scores["score"].isin(SCORES), non_anchor_people)
    share = confusion["stays"] / confusion.groupby("activity")["stays"].transform("sum")
    tables = {
        "model": scores,
        "recall": recall.drop(columns="stays"),
        "confusion": confusion.drop(columns="stays").assign(share=share),
        "shard_accuracy": frames["model_shard_accuracy"][["accuracy", "people"]],
        "training_curve": frames["model_training_curve"],
    }
    return {name: control.protect_statistics(rows) for name, rows in tables.items()}


def protect_input_metrics(
    control: DisclosureControl,
    outcomes: pd.DataFrame,
    failed_checks: pd.DataFrame,
    daily_counts: Mapping[str, ProtectedTable | None],
) -> dict[str, ProtectedTable]:
    """Publish each source's row outcomes and failed checks.

    Rejected rows have no count of people, so an outcome is published only as a whole percentage,
    of at least 1, of a source that meets the threshold on some date.

    Args:
        control: The disclosure control to apply.
        outcomes: `source`, `outcome` and `rows`.
        failed_checks: `source`, `check_name` and the date's ordinal as `day`.
        daily_counts: For each source, the `people` on each `day`.
    """
    daily_people = pd.DataFrame(
        [
            (source, row.day, row.people)
            for source, table in daily_counts.items()
            if table
            for row in table.rows.itertuples()
        ],
        columns=["source", "day", "people"],
    ).astype({"source": "str", "day": float, "people": float})
    max_people = daily_people.groupby("source")["people"].max()
    share = outcomes["rows"] / outcomes.groupby("source")["rows"].transform("sum")
    outcomes = outcomes[["source", "outcome"]].assign(
        share=share.round(2), people=outcomes["source"].map(max_people)
    )
    return {
        "outcomes": control.protect_statistics(outcomes[share >= 0.01].dropna()),
        "checks": control.protect_statistics(failed_checks.merge(daily_people).drop(columns="day")),
    }
