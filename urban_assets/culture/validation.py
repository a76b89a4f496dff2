"""A permutation test of whether fans travel farther where the DSR is high (section 7.3).

Trip distances set the widths of both kernels, so each fan's DSR is cross-validated. Geometry alone
can still correlate DSR and distance, so the null permutes centres among fans and recomputes their
distances. The statistic is Spearman's correlation, since one outlier would dominate Pearson's.
The paper's statistic, Pearson's on the grid of all fans, is returned beside it.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from urban_assets.culture.dsr import compute_dsr, compute_supply_floor
from urban_assets.culture.grid import Grid
from urban_assets.culture.kernels import build_supply_kernels
from urban_assets.geo.plane import FloatArray
from urban_assets.hashing import hash_texts

FOLD_COUNT = 5
PERMUTATION_COUNT = 199
MIN_FANS = 10
MAX_FANS = 2000


def validate_dsr(
    grid: Grid,
    demand: pd.DataFrame,
    venues: pd.DataFrame,
    trips: pd.DataFrame,
    pattern_trips: pd.DataFrame,
    seed: int = 0,
) -> dict[str, float] | None:
    """Test one pattern. Return None if it has under `MIN_FANS` fans, or a variable is constant."""
    centres = demand.merge(pattern_trips[["user_id"]].drop_duplicates())
    centres = centres.sort_values(["weight", "lon", "lat"]).drop_duplicates("user_id", keep="last")
    centres = centres.iloc[np.argsort(hash_texts(centres.user_id, seed), kind="stable")[:MAX_FANS]]
    if (fan_count := len(centres)) < MIN_FANS:
        return None
    trips = trips.merge(venues[["venue_id"]])
    dsr = _compute_held_out_dsr(grid, centres, demand, venues, trips)

    pattern_trips = pattern_trips.merge(centres[["user_id"]].assign(fan_index=range(fan_count)))
    fan_indices, visit_counts = pattern_trips.fan_index.to_numpy(), pattern_trips.visits.to_numpy()
    trip_weights = visit_counts / np.bincount(fan_indices, visit_counts)[fan_indices]
    (centre_x, centre_y), (x, y) = map(grid.project_points, (centres, pattern_trips))

    def compute_mean_distances(centre_indices: NDArray[np.intp]) -> FloatArray:
        origins = centre_indices[fan_indices]
        distances_m = np.sqrt((x - centre_x[origins]) ** 2 + (y - centre_y[origins]) ** 2)
        return np.bincount(fan_indices, trip_weights * distances_m).astype(float)

    rng = np.random.default_rng(seed)
    permutations = (rng.permutation(fan_count) for _ in range(PERMUTATION_COUNT))
    dsr_ranks, correlations = rankdata(dsr), []
    for permutation in [np.arange(fan_count), *permutations]:
        mean_distances_m = compute_mean_distances(permutation)
        if np.ptp(mean_distances_m) < 1 or np.ptp(dsr) == 0:
            return None
        correlations.append(np.corrcoef(dsr_ranks[permutation], rankdata(mean_distances_m))[0, 1])
    observed = correlations[0]
    null_low, null_high = np.quantile(correlations[1:], [0.025, 0.975])
    in_sample_dsr = pd.Series(_compute_dsr_at(grid, centres, demand, venues, trips))
    travel_m = pd.Series(compute_mean_distances(np.arange(fan_count)))
    return {
        "fans": fan_count,
        "correlation": observed,
        "null_low": null_low,
        "null_high": null_high,
        "p_value": float(np.mean(np.array(correlations) >= observed)),
        # The null distribution is often negative, so also require a significant positive value.
        "holds": observed > max(null_high, 1.96 / np.sqrt(fan_count - 1)),
        "pearson": in_sample_dsr.corr(travel_m) if in_sample_dsr.nunique() > 1 else np.nan,
    }


def _compute_held_out_dsr(
    grid: Grid,
    centres: pd.DataFrame,
    demand: pd.DataFrame,
    venues: pd.DataFrame,
    trips: pd.DataFrame,
) -> FloatArray:
    dsr = np.empty(len(centres))
    folds = pd.Series(np.arange(len(centres)) % FOLD_COUNT, centres.user_id)
    demand_folds, trip_folds = demand.user_id.map(folds), trips.user_id.map(folds)
    for fold in range(FOLD_COUNT):
        fold_inputs = demand[demand_folds != fold], venues, trips[trip_folds != fold]
        dsr[fold::FOLD_COUNT] = _compute_dsr_at(grid, centres.iloc[fold::FOLD_COUNT], *fold_inputs)
    return dsr


def _compute_dsr_at(
    grid: Grid,
    points: pd.DataFrame,
    demand: pd.DataFrame,
    venues: pd.DataFrame,
    trips: pd.DataFrame,
) -> FloatArray:
    supply, cells = build_supply_kernels(venues, trips, grid.cell_m), grid.find_cell_indices(points)
    densities = grid.compute_density(demand)[cells], grid.compute_density(supply)[cells]
    return compute_dsr(*densities, compute_supply_floor(demand, supply))
