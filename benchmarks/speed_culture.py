"""The speed of TLDA, POPTICS and the grids against baselines, for 18,000 fans as in Beijing."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import tomotopy
from sklearn.cluster import compute_optics_graph

from benchmarks.patterns import add_documents
from benchmarks.timing import Comparison, measure_best_time
from urban_assets.culture.centres import find_centres
from urban_assets.culture.corpus import Corpus
from urban_assets.culture.grid import Grid, compute_peak_densities
from urban_assets.culture.initialisation import initialise_models
from urban_assets.culture.patterns import run_chains
from urban_assets.geo.plane import Plane
from urban_assets.settings.culture import CentreSettings, PatternSettings

FAN_COUNT = 18_000
THREAD_COUNT = os.cpu_count()
BEIJING = Plane(116.4, 39.9)


def benchmark_tlda(scale):
    rng = np.random.default_rng(0)
    fan_count = round(FAN_COUNT * scale)
    fan_indices = np.repeat(np.arange(fan_count), rng.poisson(17, fan_count) + 1)
    visit_count = len(fan_indices)
    is_main_pattern = rng.random(visit_count) < 0.8
    patterns = np.where(is_main_pattern, fan_indices % 6, rng.integers(6, size=visit_count))
    categories = (6 * patterns + rng.geometric(0.4, visit_count)) % 37
    hours = 24 * rng.integers(120, size=visit_count) + rng.normal(8 + 2 * patterns, 2)
    visits = pd.DataFrame(
        {
            "user_id": fan_indices.astype(str),
            "time": pd.Timestamp("2017-01-01", tz="UTC") + pd.to_timedelta(hours, "h"),
            "category": categories.astype(str),
            "venue_id": categories,
        }
    )
    corpus, settings, ks = Corpus.from_visits(visits, "UTC"), PatternSettings(), range(3, 10)

    def run_tlda():
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            initial_models = initialise_models(corpus, max(ks), settings, pool.map)
            run_chains(corpus, [initial_models[k] for k in ks], settings.sweeps, 0, pool.map)

    def time_baseline(pool_size, worker_count):
        models = [tomotopy.LDAModel(k=k, alpha=0.1, eta=0.05, seed=0) for k in ks]
        for model in models:
            add_documents(model, corpus).optim_interval = 0

        def train_models():
            with ThreadPoolExecutor(pool_size) as pool:
                list(pool.map(lambda m: m.train(settings.sweeps, workers=worker_count), models))

        return measure_best_time(train_models, 2)

    return Comparison(
        f"TLDA for K from 3 to 9, {settings.sweeps} sweeps each, {len(corpus):,} check-ins",
        "tomotopy LDA, priors fixed",
        measure_best_time(run_tlda),
        min(time_baseline(THREAD_COUNT, 1), time_baseline(1, THREAD_COUNT)),
        "3 times",
        "TLDA's time includes initialisation and prior estimation. The baseline uses the faster "
        "of one thread per model and all threads per model.",
    )


def benchmark_poptics(scale, baseline_fan_count=40):
    """Each fan visits 200 Zipf-distributed locations: near home, near work, and city-wide."""
    rng = np.random.default_rng(0)
    fan_count, location_count = round(FAN_COUNT * scale), 200
    cluster_means = rng.normal(0, 9000, (fan_count, 3, 2))
    cluster_indices = rng.integers(3, size=(fan_count, location_count))
    sigmas_m = np.array([600, 600, 8000])[cluster_indices, None]
    offsets_m = sigmas_m * rng.normal(size=(fan_count, location_count, 2))
    locations = cluster_means[np.arange(fan_count)[:, None], cluster_indices] + offsets_m
    fan_indices = np.repeat(np.arange(fan_count), rng.poisson(270, fan_count))
    weights = 1 / np.arange(1, location_count + 1)
    location_indices = rng.choice(location_count, len(fan_indices), p=weights / weights.sum())
    positions = locations[fan_indices, location_indices]
    lon, lat = BEIJING.to_degrees(*positions.T)
    checkins = pd.DataFrame(
        {"user_id": fan_indices.astype(str), "lon": lon, "lat": lat, "visits": 1, "cultural": False}
    )
    settings = CentreSettings()
    chunk_offsets = np.searchsorted(fan_indices, np.linspace(0, fan_count, 8 * THREAD_COUNT + 1))
    chunks = [checkins.iloc[start:stop] for start, stop in pairwise(chunk_offsets)]

    def run_poptics():
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            list(pool.map(partial(find_centres, settings=settings), chunks))

    def run_baseline():
        for start, stop in pairwise(np.searchsorted(fan_indices, range(baseline_fan_count + 1))):
            run_sklearn_optics(positions[start:stop], int(np.ceil(settings.eta * (stop - start))))

    return Comparison(
        f"POPTICS, {fan_count:,} fans of about 270 check-ins",
        "scikit-learn OPTICS for each person",
        measure_best_time(run_poptics),
        measure_best_time(run_baseline, 1) * fan_count / baseline_fan_count / THREAD_COUNT,
        "1,000 times",
        f"The baseline computes only the ordering, for {baseline_fan_count} fans; its time is "
        "scaled up and divided by the number of cores.",
    )


def run_sklearn_optics(points, min_samples):
    options = {"p": 2, "metric_params": None, "algorithm": "auto", "leaf_size": 30, "n_jobs": None}
    return compute_optics_graph(
        points, min_samples=min_samples, max_eps=np.inf, metric="minkowski", **options
    )


def benchmark_grids(scale, sample_size=600):
    rng = np.random.default_rng(0)
    axis = (np.arange(424) - 211.5) * 400
    grid = Grid(BEIJING, 400, axis, axis)

    def sample_kernels(count, median_sigma_m):
        position_sigmas_m = np.where(rng.random(count) < 0.85, 10_000, 30_000)
        lon, lat = BEIJING.to_degrees(*rng.normal(0, position_sigmas_m, (2, count)))
        sigma_m = np.maximum(400, rng.lognormal(np.log(median_sigma_m), 0.7, count))
        return pd.DataFrame({"lon": lon, "lat": lat, "sigma_m": sigma_m, "weight": 1.0})

    demand = sample_kernels(round(FAN_COUNT * scale), 2500)
    supply = sample_kernels(round(1100 * scale), 5000)
    sample = pd.concat([demand, supply]).sample(sample_size, replace=True, random_state=0)
    expected = compute_direct_sum(grid, sample, np.float64)
    errors = np.abs(grid.compute_density(sample) - expected) / np.maximum(
        expected, 1e-5 * expected.max()
    )
    baseline_s = min(
        measure_best_time(partial(compute_direct_sum, grid, sample, dtype), 2)
        for dtype in (np.float32, np.float64)
    )
    return Comparison(
        f"Demand and supply, {len(demand):,} fans on {axis.size**2:,} cells",
        "a direct numpy sum",
        measure_best_time(lambda: (grid.compute_density(demand), grid.compute_density(supply))),
        baseline_s * (len(demand) + len(supply)) / sample_size,
        "50 times, within 0.1%",
        f"The baseline sums {sample_size} kernels in its faster precision, and its time is scaled "
        f"up. The largest difference is {errors.max():.4%}.",
    )


def compute_direct_sum(grid, kernels, dtype):
    """Evaluate every kernel at every cell."""
    cell_x, cell_y = (axis.astype(dtype) for axis in (grid.x, grid.y[:, None]))
    raster = np.zeros(grid.shape, dtype)
    decays, peaks = -0.5 / kernels.sigma_m.to_numpy() ** 2, compute_peak_densities(kernels)
    for x, y, decay, peak in np.array([*grid.project_points(kernels), decays, peaks], dtype).T:
        raster += peak * np.exp(decay * (cell_x - x) ** 2 + decay * (cell_y - y) ** 2)
    return raster


COMPARISONS = [benchmark_tlda, benchmark_poptics, benchmark_grids]

if __name__ == "__main__":
    for run_benchmark in COMPARISONS:
        print(run_benchmark(1))
