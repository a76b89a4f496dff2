"""Purposes from raw signalling, against the ground truth of held-out simulated cities.

Each detected stay is scored against the true stay that it overlaps most. Users with labels are
excluded.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd

from benchmarks import purposes_methods as methods
from urban_assets.activity import metrics
from urban_assets.activity.chains import MISSING, Mask
from urban_assets.activity.training_data import TrainingData
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.raster import rasterise_land_use
from urban_assets.settings.activity import ActivitySettings
from urban_assets.simulate.city import City
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city

SCENARIOS = [
    Scenario(seed=102, labelled_share=0.01, tower_density=0.6),
    Scenario(seed=103, labelled_share=0.01, sampling_rate=0.6, cell_noise=3),
    *(Scenario(seed=seed, labelled_share=0.01) for seed in (104, 105, 106)),
]
"""The model was tuned on the seeds 101 and 201."""
SETTINGS = ActivitySettings()


def simulate_training_data(scenario: Scenario) -> TrainingData:
    """Return the model's training data, with each stay's true class as `true_activity`."""
    with TemporaryDirectory() as directory:
        write_city(scenario, Path(directory) / "inbox" / "city", None)
        data = methods.load_city(Path(directory), "city", City(scenario).stays())
    # A stay that was detected during a trip is Other, which includes transport (table A1).
    chains = data.chains.astype({"true_activity": "str"})
    defaults = {"true_activity": "O", "true_lon": chains["lon"], "true_lat": chains["lat"]}
    return replace(data, chains=chains.fillna(defaults))


def score_predictions(
    data: TrainingData, predictions: pd.DataFrame, is_excluded: Mask
) -> dict[str, float]:
    """Score the users who have no stay in `is_excluded`."""
    users, stays = data.chains["user_id"], predictions.assign(activity=data.chains["true_activity"])
    return metrics.compute_scores(stays[~users.isin(users[is_excluded])])


def measure_city(data: TrainingData, include_paper: bool) -> Iterator[dict[str, object]]:
    chains, default = data.chains, methods.predict_default
    unlabelled = replace(data, labels=np.full_like(data.labels, MISSING))
    no_venues = replace(unlabelled, venues=data.venues[:0], checkin_counts=0 * data.checkin_counts)
    no_land = LandCover.from_frame(rasterise_land_use(np.empty(0, object), [])[0])
    true_positions = chains.assign(lon=chains["true_lon"], lat=chains["true_lat"], radius_m=100.0)
    is_candidate = chains["group_hash"].to_numpy() % 2 == 1
    paper_methods = [methods.predict_paper_preset] if include_paper else []
    variants = {
        "no labels": (unlabelled, methods.UNSUPERVISED_METHODS),
        "no labels, land use only": (no_venues, [default]),
        "no labels, no land use": (replace(unlabelled, cover=no_land), [default]),
        "no labels, true positions": (replace(unlabelled, chains=true_positions), [default]),
        "1% labelled": (data, [*methods.SUPERVISED_METHODS, *paper_methods]),
        "half labelled": (methods.label_stays(data, is_candidate), [default]),
    }
    predictions = {}
    for inputs, (variant, variant_methods) in variants.items():
        for method in variant_methods:
            rows = predictions[inputs, method] = method(variant, SETTINGS)
            scores = score_predictions(data, rows, variant.labels != MISSING)
            yield {"inputs": inputs, "method": method.__name__.removeprefix("predict_"), **scores}

    # Both samples are drawn from half of the users, and scored on the other half.
    results = {"no labels": predictions["no labels", default]}
    samples = methods.select_label_samples(data, results["no labels"], is_candidate, seed=0)
    for name, is_sampled in samples.items():
        results[name] = default(methods.label_stays(data, is_sampled), SETTINGS)
    for name, rows in results.items():
        scores = score_predictions(data, rows, is_candidate)
        yield {"inputs": f"half: {name}", "method": "default", **scores}


@click.command(help=__doc__)
@click.option(
    "--paper",
    "include_paper",
    is_flag=True,
    help="Add the paper's preset: several minutes more a city.",
)
@click.option("--cities", "city_count", default=len(SCENARIOS), help="The number of cities.")
def main(include_paper: bool, city_count: int) -> None:
    cities = map(simulate_training_data, SCENARIOS[:city_count])
    methods.print_results([row for data in cities for row in measure_city(data, include_paper)])


if __name__ == "__main__":
    main()
