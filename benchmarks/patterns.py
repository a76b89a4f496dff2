"""The accuracy of the cultural patterns and sites.

python -m benchmarks.patterns [real] [nights] [perplexity] [checkins] [signalling] [optimum]
"""

import os
import sys
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tomotopy
from sklearn.metrics import adjusted_rand_score

from urban_assets.culture.api import rank_sites
from urban_assets.culture.corpus import SLOT_PERIODS, Corpus
from urban_assets.culture.initialisation import initialise_models
from urban_assets.culture.patterns import fit_patterns
from urban_assets.culture.tlda import TldaModel, run_gibbs_chain
from urban_assets.geo.plane import Plane, compute_distance_m
from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.settings.culture import FanSettings, PatternSettings
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_resources.home import Home

REAL_DATASETS = {
    "new-york": ("new-york-checkins/checkins.csv.gz", "America/New_York", ""),
    "phoenix": (
        "phoenix-checkins/PHO_checkin.csv.gz",
        "America/Phoenix",
        "checkins: {columns: {time: Local_Time_True, category: Category}}",
    ),
}
DEFAULT_SETTINGS = PatternSettings()
LDA_SETTINGS = PatternSettings(time_weight=0)
MIN_VISITS = FanSettings().min_checkins


def run_pipeline(home, city, timezone, extra_settings=""):
    settings = f"timezone: {timezone}\ncompute: {{settle_s: 0}}\n{extra_settings}\n"
    (home.inbox / city / "city.yaml").write_text(settings, encoding="utf-8")
    if problems := run(home, until="site_priorities")[city].problems:
        raise RuntimeError("\n".join(problems))


def read_table(home, name):
    return query(home, f"SELECT * EXCLUDE (city) FROM {name}")


def load_real_corpus(home, city):
    """Run a public data set with default settings, and return the corpus of its fans' visits."""
    relative_path, timezone, extra_settings = REAL_DATASETS[city]
    (input_directory := home.inbox / city / "checkins").mkdir(parents=True)
    Path(os.environ["URBAN_REAL_DATA"], relative_path).copy_into(input_directory)
    run_pipeline(home, city, timezone, extra_settings)
    return Corpus.from_visits(read_table(home, "fan_visits"), timezone)


def report_real_patterns():
    """Print each city's patterns, and the sensitivity of K to the seed and to subsampling."""
    for city in REAL_DATASETS:
        with TemporaryDirectory() as directory:
            corpus = load_real_corpus(home := Home(Path(directory)), city)
            for name in "pattern_names", "pattern_scores", "dsr_validation":
                print(read_table(home, name).round(3).to_string(index=False))
        fits = [fit_patterns(corpus, DEFAULT_SETTINGS, seed, map, MIN_VISITS) for seed in range(5)]
        shares = np.concatenate([f.model.infer_responsibilities(corpus).mean(axis=0) for f in fits])
        labels = [fit.mixtures.argmax(axis=1) for fit in fits]
        min_ari = min(adjusted_rand_score(*pair) for pair in combinations(labels, 2))
        print(f"{city}: K by seed {[fit.model.k for fit in fits]}", end=", ")
        print(f"shares {shares.min():.1%} to {shares.max():.1%}, minimum ARI {min_ari:.2f}")
        samples = [split_corpus(corpus, seed)[0] for seed in range(5)]
        sample_ks = [
            fit_patterns(sample, DEFAULT_SETTINGS, min_visits=MIN_VISITS).model.k
            for sample in samples
        ]
        print(f"K on 80% of the visits: {sample_ks}")


def report_nightly_stability(night_count=14):
    """Print how often another date of New York's check-ins changes K or a pattern's number."""
    with TemporaryDirectory() as directory:
        corpus = load_real_corpus(Home(Path(directory)), "new-york")
    last_date, models = int(corpus.date_indices.max()), []
    for date_index in range(last_date - night_count, last_date + 1):
        is_known = corpus.date_indices <= date_index
        is_fan = np.bincount(corpus.fan_indices, is_known) >= MIN_VISITS
        visits = corpus.select_visits(is_known & is_fan[corpus.fan_indices]).drop_empty_fans()
        models.append(fit_patterns(visits, DEFAULT_SETTINGS, min_visits=MIN_VISITS).model)
    changed_count = sum(not has_same_numbers(*pair) for pair in pairwise(models))
    print(f"K by night {[model.k for model in models]}, renumbered on {changed_count} nights")


def has_same_numbers(first, second):
    """Return whether each pattern is most similar to the other model's of the same number."""
    overlaps = np.sqrt(first.category_probabilities).T @ np.sqrt(second.category_probabilities)
    return first.k == second.k and (overlaps.argmax(axis=1) == np.arange(first.k)).all()


def split_corpus(corpus, seed):
    is_training = np.random.default_rng(seed).random(len(corpus)) < 0.8
    return corpus.select_visits(is_training), corpus.select_visits(~is_training)


def report_perplexity():
    """Print held-out perplexity for New York at K = 6. The defaults were tuned on other splits."""
    with TemporaryDirectory() as directory:
        corpus = load_real_corpus(Home(Path(directory)), "new-york")
    print(compare_perplexities(corpus, range(5)).round(3))


def compare_perplexities(corpus, seeds, k=6):
    """Compare TLDA with tomotopy, which learns α and gets the best of four η on the test set."""
    perplexities, settings = {}, DEFAULT_SETTINGS
    for seed in seeds:
        training, test = split_corpus(corpus, seed)
        capped = training.cap_visits_per_fan()
        initial_model = initialise_models(capped, settings.max_k, settings)[k]
        chains = {"tlda": run_gibbs_chain(capped, initial_model, settings.sweeps, seed)}
        for eta in (0.01, 0.05, 0.1, 0.3):
            chains[f"lda {eta}"] = list(sample_lda(training, k, eta, seed, len(chains["tlda"])))
        perplexities[seed] = {
            name: compute_perplexity(chain, training, test) for name, chain in chains.items()
        }
    table = pd.DataFrame(perplexities).T
    table.loc["mean"] = table.mean()
    best_baseline = table.loc["mean"].drop("tlda").idxmin()
    return table.assign(relative_reduction=1 - table.tlda / table[best_baseline])


def compute_perplexity(samples, training, test):
    """Return the perplexity of the category given the fan and the slot, averaging `samples`."""
    probabilities = []
    for model in samples:
        by_category, by_slot = model.compute_likelihoods()
        weights = model.infer_mixtures(training)[test.fan_indices] * by_slot[test.slot_indices]
        joint = weights * by_category[test.category_indices]
        probabilities.append(joint.sum(axis=1) / weights.sum(axis=1))
    return np.exp(-np.log(np.mean(probabilities, axis=0)).mean())


def add_documents(lda, corpus):
    """Add each fan's categories to the tomotopy model `lda`, and return it."""
    offsets = corpus.fan_visit_counts.cumsum()[:-1]
    for document in np.split(corpus.category_indices.astype(str), offsets):
        lda.add_doc(document.tolist())
    return lda


def sample_lda(corpus, k, eta, seed, sample_count):
    """Yield tomotopy's states as models with zero time weight, to share the prediction code."""
    lda = add_documents(tomotopy.LDAModel(k=k, eta=eta, seed=seed + 1), corpus)
    lda.optim_interval = 10
    lda.train(500, workers=1)
    periods = np.ones((SLOT_PERIODS.shape[1], k))
    for _ in range(sample_count):
        lda.train(50, workers=1)
        probabilities = np.tile(eta / lda.get_count_by_topics(), (len(corpus.categories), 1))
        vocabulary = list(map(int, lda.used_vocabs))
        probabilities[vocabulary] = np.transpose([lda.get_topic_word_dist(z) for z in range(k)])
        yield TldaModel(np.array(lda.alpha, float), probabilities, periods, periods, LDA_SETTINGS)


def report_simulated_accuracy(**sources):
    """Run ten simulated cities, each with six true patterns and a district without venues."""
    for seed in range(10):
        with TemporaryDirectory() as directory:
            home = Home(Path(directory))
            scenario = Scenario(users=3000, seed=seed, underserved_district=True, **sources)
            write_city(
                scenario, home.inbox / "city", truth_directory := home.get_truth_directory("city")
            )
            run_pipeline(home, "city", scenario.timezone)
            fans, sites = read_table(home, "user_patterns"), read_table(home, "site_priorities")
            fans = fans.merge(pd.read_parquet(truth_directory / "people.parquet"), on="user_id")
            district = pd.read_parquet(truth_directory / "district.parquet").iloc[0]
        distances_m = compute_distance_m(sites.lon, sites.lat, district.lon, district.lat)
        district_sites = sites[(distances_m <= district.radius_m) & (sites["rank"] <= 3)]
        print(
            f"seed {seed}: {len(fans)} fans, K = {fans.pattern.nunique()}, "
            f"ARI {adjusted_rand_score(fans.taste, fans.pattern):.3f}, "
            f"patterns with a top-three site in the district: {district_sites.pattern.nunique()}",
            flush=True,
        )


def report_optimality():
    """Print the ratio of the selected sites' gain to the optimum from exhaustive search."""
    ratios = np.array([compute_optimality_ratio(seed) for seed in range(200)])
    print(f"min {ratios.min():.4f}, mean {ratios.mean():.4f}, exact {np.mean(ratios > 0.99999)}")


def compute_optimality_ratio(seed, site_count=3, reach_m=800):
    rng, plane = np.random.default_rng(seed), Plane(10, 50)
    axis = (np.arange(8) - 3.5) * 400

    def sample_points(count):
        positions = rng.uniform(-1600, 1600, (count, 2))
        lon, lat = plane.to_degrees(*positions.T)
        columns = {"user_id": range(count), "pattern": 1, "lon": lon, "lat": lat, "weight": 1.0}
        return positions, pd.DataFrame(columns)

    def compute_service(site_positions):
        distances = np.linalg.norm(site_positions[:, None] - fan_positions, axis=2) / reach_m
        return np.exp(-(distances**2) / 2) * (distances < 4)

    fan_positions, demand = sample_points(rng.integers(8, 40))
    venue_positions, supply = sample_points(rng.integers(3))
    base_service = compute_service(venue_positions).max(axis=0, initial=0)
    cell_positions = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    gains = np.maximum(compute_service(cell_positions) - base_service, 0)
    solutions = list(combinations(range(len(cell_positions)), site_count))
    optimal_gain = gains[solutions].max(axis=1).sum(axis=1).max()
    candidates = pd.DataFrame(
        np.column_stack(plane.to_degrees(*cell_positions.T)), columns=["lon", "lat"]
    )
    options = {"count": site_count, "min_fans": 0, "reach_m": reach_m}
    sites = rank_sites(demand, supply, candidates=candidates, **options)
    site_service = compute_service(np.column_stack(plane.to_metres(sites.lon, sites.lat)))
    return np.maximum(site_service - base_service, 0).max(axis=0).sum() / optimal_gain


REPORTS = {
    "real": report_real_patterns,
    "nights": report_nightly_stability,
    "perplexity": report_perplexity,
    "checkins": partial(report_simulated_accuracy, signalling=False),
    "signalling": partial(report_simulated_accuracy, checkins=False),
    "optimum": report_optimality,
}

if __name__ == "__main__":
    for report_name in sys.argv[1:] or REPORTS:
        print(f"\n{report_name}")
        REPORTS[report_name]()
