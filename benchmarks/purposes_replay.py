"""Purposes from raw signalling, against those that the replayed people of Santiago reported.

A detected stay is scored if the true stay that it overlaps most is a reported one. Sports count as
leisure. The households of labelled people are not scored, and neither are those that the priors
were fitted to: outside the `test` fold, the priors are refitted without the replayed households.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd

from benchmarks import purposes_methods as methods
from benchmarks.purposes_priors import read_diary_stays
from benchmarks.replay import CITY, TUNING_FOLDS, Replay
from urban_assets.activity import metrics
from urban_assets.activity.api import fit_purpose_priors
from urban_assets.activity.chains import Mask
from urban_assets.settings.activity import ActivitySettings

LABELLED_COUNT = 300


def score_predictions(stays: pd.DataFrame) -> dict[str, float]:
    """Score `stays`. Each `count_` is the predicted count of a purpose over its true count."""
    is_sports = stays["predicted"] == "G"
    stays = stays.assign(
        activity=stays["true_activity"],
        predicted=stays["predicted"].mask(is_sports, "T"),
        p_t=stays["p_t"] + stays["p_g"],
    )
    stays["confidence"] = stays["confidence"].mask(stays["predicted"] == "T", stays["p_t"])
    true_counts, is_visit = stays["activity"].value_counts(), ~stays["activity"].isin(["H", "W"])
    count_ratios = stays["predicted"].value_counts().reindex(true_counts.index) / true_counts
    off_anchor_scores = metrics.compute_scores(stays[stays["anchor"].isna()])
    return {
        **metrics.compute_scores(stays),
        "visit_calibration_error": off_anchor_scores["calibration_error"],
        "visits_as_work": (stays["predicted"][is_visit] == "W").mean(),
        **{f"count_{code}": ratio for code, ratio in count_ratios.fillna(0).items()},
        **{f"sum_{code}": stays[f"p_{code.lower()}"].sum() / true_counts[code] for code in "STMO"},
    }


def fit_settings(replay: Replay) -> ActivitySettings:
    """Return settings whose priors were fitted to no replayed household."""
    if replay.folds == ("test",):
        return ActivitySettings()
    diaries = read_diary_stays(replay.directory, TUNING_FOLDS)
    replayed_households = diaries["household"][diaries["user_id"].isin(replay.people["user_id"])]
    other_diaries = diaries[~diaries["household"].isin(replayed_households)]
    return ActivitySettings(priors=fit_purpose_priors(other_diaries, "UTC"))


def measure_replay(replay: Replay) -> Iterator[dict[str, object]]:
    with TemporaryDirectory() as directory:
        replay.write_home(Path(directory))
        data = methods.load_city(Path(directory), CITY, replay.stays)
    chains, settings = data.chains, fit_settings(replay)
    people = replay.people.reset_index().set_index("user_id").loc[chains["user_id"]]
    households, is_reported = people["household"].to_numpy(), chains["true_is_reported"].eq(True)
    is_reported = is_reported.to_numpy(bool, na_value=False)

    def score(
        inputs: str, method: methods.Method, rows: pd.DataFrame, is_excluded: Mask
    ) -> dict[str, object]:
        is_scored = is_reported & ~np.isin(households, households[is_excluded])
        scores = score_predictions(chains.join(rows)[is_scored])
        return {"inputs": inputs, "method": method.__name__.removeprefix("predict_"), **scores}

    predictions = {method: method(data, settings) for method in methods.UNSUPERVISED_METHODS}
    for method, rows in predictions.items():
        yield score("no labels", method, rows, np.zeros(len(chains), bool))
    is_labelled = is_reported & (people["index"].to_numpy() < LABELLED_COUNT)
    for method in methods.SUPERVISED_METHODS:
        rows = method(methods.label_stays(data, is_labelled), settings)
        yield score(f"{LABELLED_COUNT} labelled", method, rows, is_labelled)

    # Both samples are drawn from half of the households, and scored on the other half.
    reported_days = people["reported_date"].to_numpy().astype("datetime64[D]").astype(int)
    is_candidate = (households % 2 == 0) & (chains["epoch_day"].to_numpy() == reported_days)
    method = methods.predict_default
    yield score("half: no labels", method, predictions[method], is_candidate)
    samples = methods.select_label_samples(data, predictions[method], is_candidate, replay.seed)
    for name, is_sampled in samples.items():
        rows = method(methods.label_stays(data, is_sampled & is_reported), settings)
        yield score(f"half: {name}", method, rows, is_candidate)


@click.command(help=__doc__)
@click.option(
    "--test", "is_test", is_flag=True, help="Replay the test households. Never tune on it."
)
@click.option("--seeds", "seed_count", default=5, help="The number of samples of 3,000 people.")
def main(is_test: bool, seed_count: int) -> None:
    folds = ("test",) if is_test else TUNING_FOLDS
    replays = [Replay(folds=folds, seed=seed) for seed in range(seed_count)]
    methods.print_results([row for replay in replays for row in measure_replay(replay)])


if __name__ == "__main__":
    main()
