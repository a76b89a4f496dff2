"""The demand-supply ratio (DSR) of one pattern (eq. 17)."""

import numpy as np
import pandas as pd

from urban_assets.culture.grid import M2_PER_KM2, Grid
from urban_assets.geo.plane import FloatArray

MIN_RELATIVE_DENSITY = 0.001
"""A cell is omitted if both demand and supply are below this fraction of their weighted means."""
LOW_EVIDENCE_RELATIVE_DENSITY = 0.02


def build_dsr_cells(
    grid: Grid, demand: pd.DataFrame, supply: pd.DataFrame, min_people: float = 5
) -> pd.DataFrame:
    """Return the rows of `dsr_grids` for one pattern's `demand` and `supply` kernels."""
    demand_density, supply_density = grid.compute_density(demand), grid.compute_density(supply)
    mean_demand, mean_supply = map(_compute_weighted_mean, (demand_density, supply_density))
    fan_counts, supply_floor = (
        grid.count_effective_users(demand),
        compute_supply_floor(demand, supply),
    )
    has_demand = demand_density > MIN_RELATIVE_DENSITY * mean_demand
    has_low_demand = demand_density < LOW_EVIDENCE_RELATIVE_DENSITY * mean_demand
    cells = grid.tabulate_cells(
        has_demand | (supply_density > MIN_RELATIVE_DENSITY * mean_supply),
        demand=demand_density,
        supply=supply_density,
        dsr=compute_dsr(demand_density, supply_density, supply_floor),
        people=fan_counts,
        unserved=has_demand & (supply_density < supply_floor),
        low_evidence=(fan_counts < min_people) | has_low_demand,
    )
    return cells.assign(pattern=demand.pattern.iloc[0])


def rank_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Add `dsr_rank`, the paper's priority list, which omits the cells of low evidence."""
    ranks = cells.dsr.mask(cells.low_evidence).rank(method="first", ascending=False)
    return cells.assign(dsr_rank=ranks.astype("Int64"))


def compute_dsr(
    demand_density: FloatArray, supply_density: FloatArray, supply_floor: float
) -> FloatArray:
    """Divide by at least `supply_floor`, since the ratio of two Gaussian tails is unbounded."""
    return demand_density / np.maximum(supply_density, supply_floor)


def compute_supply_floor(demand: pd.DataFrame, supply: pd.DataFrame) -> float:
    """Return the density of one venue of median width, at two standard deviations."""
    sigma_m = (supply if len(supply) else demand).sigma_m.median()
    return float(np.exp(-2) * M2_PER_KM2 / (2 * np.pi * sigma_m**2))


def _compute_weighted_mean(density: FloatArray) -> float:
    """Return the mean of `density` weighted by itself, which is independent of empty cells."""
    return float(np.sum(density**2) / max(density.sum(), 1e-300))
