"""The choice of new sites for a facility, by one of three objectives."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from urban_assets.access.candidates import thin_points
from urban_assets.access.model import FacilityModel
from urban_assets.access.optimiser import extend_greedily, select_sites
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.access import Objective

MAX_MATRIX_ENTRIES = 25_000_000
MAX_VISITED_NODES = 60_000_000
COST_SAMPLE_SIZE = 50
TIE_BREAK_WEIGHT = 1e-4
"""The weight of travel time in the other objectives, which centres a site among its people."""


class SitePlan(NamedTuple):
    sites: pd.DataFrame
    """Rows of the candidates, in the order in which to build them."""
    further_sites: pd.DataFrame
    """The next best candidates, up to twice the number of sites in all."""
    candidate_count: int
    optimum_share: float
    upper_bound: float
    """On the gain in the objective. For coverage, it is in the unit of `demand`."""


def plan_sites(
    model: FacilityModel,
    candidates: pd.DataFrame,
    demand: FloatArray,
    site_count: int,
    objective: Objective,
) -> SitePlan:
    """Choose up to `site_count` of `candidates`. A site that would add nothing is not chosen."""
    current_minutes = _fill_unreachable(model)
    if objective == "coverage":
        limits = np.full(len(demand), float(model.target_minutes))
    else:
        limits = current_minutes.copy()
    if objective != "travel":
        limits[current_minutes <= model.target_minutes] = -1
    candidates = _fit_to_budget(model, model.locate_sites(candidates), limits)
    benefits = model.router.compute_matrix(candidates, limits).minutes
    for start in range(0, benefits.nnz, 2**20):  # In batches, to bound the temporary arrays.
        entries = slice(start, start + 2**20)
        cells, minutes = benefits.indices[entries], benefits.data[entries]
        benefits.data[entries] = demand[cells] * _compute_benefits(
            current_minutes[cells], minutes, model.target_minutes, objective
        )

    solution = select_sites(benefits, site_count)
    upper_bound = solution.upper_bound
    while objective == "coverage" and (idle_count := _count_idle_sites(benefits, solution.sites)):
        solution = select_sites(benefits, len(solution.sites) - idle_count)
    # The time assumed for a cell with no route adds a constant to both gains, so it is removed.
    has_constant = objective != "coverage" and np.isinf(model.minutes).any()
    constant = benefits[solution.sites[:1]].sum() * (1 - TIE_BREAK_WEIGHT) if has_constant else 0
    share = (solution.value - constant) / (upper_bound - constant) if solution.sites else np.nan
    further_rows = extend_greedily(benefits, solution.sites, 2 * site_count)[len(solution.sites) :]
    return SitePlan(
        candidates.iloc[solution.sites].reset_index(drop=True),
        candidates.iloc[further_rows],
        len(candidates),
        share * (1 - TIE_BREAK_WEIGHT),
        upper_bound,
    )


def _compute_benefits(
    before: FloatArray, after: FloatArray, target_minutes: float, objective: Objective
) -> FloatArray:
    """Return what one person gains as their travel time falls from `before` to `after`."""
    if objective == "coverage":
        return 1 + TIE_BREAK_WEIGHT * (1 - after / target_minutes)
    if objective == "travel":
        return before - after
    excess_before, excess_after = (np.maximum(time - target_minutes, 0) for time in (before, after))
    return np.asarray(excess_before**2 - excess_after**2 + TIE_BREAK_WEIGHT * (before - after))


def _fill_unreachable(model: FacilityModel) -> FloatArray:
    """Return the travel times, with no route counted as crossing the city and back."""
    diagonal_m = np.hypot(*np.ptp(model.cells[["x", "y"]].to_numpy(), axis=0))
    has_route = np.isfinite(model.minutes)
    longest_minutes = model.minutes[has_route].max(initial=model.target_minutes)
    penalty_minutes = 2 * max(diagonal_m * model.travel.minutes_per_metre, longest_minutes)
    return np.where(has_route, model.minutes, penalty_minutes)


def _fit_to_budget(
    model: FacilityModel, candidates: pd.DataFrame, limits: FloatArray
) -> pd.DataFrame:
    """Thin `candidates` evenly if a sample shows that their matrix would exceed the limits.

    That happens where catchments are wide, so that neighbouring candidates differ little.
    """
    xy = candidates[["x", "y"]].to_numpy()
    order = np.lexsort(xy.T)
    sample = candidates.iloc[order[:: len(order) // COST_SAMPLE_SIZE + 1]]
    matrix, visited_count = model.router.compute_matrix(sample, limits)
    budget_share = max(matrix.nnz / MAX_MATRIX_ENTRIES, visited_count / MAX_VISITED_NODES)
    if budget_share * len(candidates) <= len(sample):
        return candidates
    return candidates.iloc[thin_points(xy, int(len(sample) / budget_share) + 1)]


def _count_idle_sites(benefits: csr_array, sites: list[int]) -> int:
    """Return how many of `sites` reach no cell that the earlier ones do not."""
    entries = benefits[sites].tocoo()
    first_entries = np.unique(entries.col, return_index=True)[1]
    return len(sites) - len(np.unique(entries.row[first_entries]))
