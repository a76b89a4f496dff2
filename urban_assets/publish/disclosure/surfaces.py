"""Disclosure control for demand, supply and sites, by adaptive smoothing.

Suppressing the cells that one person dominates would leave a hole around their home. Each kernel
is therefore first widened in proportion to the distance to its k-th nearest user. Sites keep the
model of `site_priorities` and `urban whatif`, and only have to rest on more fans.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.ndimage import binary_fill_holes

from urban_assets.culture.dsr import build_dsr_cells
from urban_assets.culture.grid import M2_PER_KM2, Grid
from urban_assets.culture.site_demand import compute_neighbour_distance
from urban_assets.culture.siting import select_all_sites
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.settings import Settings

BANDWIDTH_FACTORS = (0.5, 0.75, 1, 1.5, 2.5, 4)
"""The lower bounds on `sigma_m` to try in order, in units of `neighbour_m`."""
MAX_SUPPRESSED_SHARE = 0.2
OUTLIER_DISTANCE_M, OUTLIER_RATIO_TO_MEDIAN = 8000, 3
TAIL_SHARE = 0.05
"""The share of a pattern's demand to drop from the kernels' tails, which span most cells."""


def protect_surfaces(
    control: DisclosureControl,
    frames: Mapping[str, pd.DataFrame],
    private_venues: pd.DataFrame,
    settings: Settings,
) -> dict[str, ProtectedTable]:
    """Publish the demand and supply grids and the sites, from the cultural tables in `frames`.

    `private_venues` has the `venue_id` of each venue that is known only from the check-ins of too
    few people, and the `user_id` of one of them, whose personal location it is treated as.
    """
    cells, sites = frames["dsr_grids"], frames["site_priorities"]
    if control.min_people > 1:
        supply = frames["supply_kernels"].merge(private_venues[["venue_id", "user_id"]], how="left")
        demand, cell_m = frames["demand_kernels"], settings.culture.grid.cell_m
        cells = _smooth_patterns(demand, supply, control.min_ids, cell_m)
        min_fans = max(settings.culture.sites.min_fans, control.min_ids)
        site_settings = settings.culture.sites.model_copy(update={"min_fans": min_fans})
        inputs = demand, frames["supply_kernels"], frames["site_cells"], site_settings
        sites = select_all_sites(*inputs, cell_m, settings.seed).astype(sites.dtypes)
    return {
        "surfaces": control.protect_statistics(cells, weight_column="demand"),
        "sites": control.protect_statistics(sites),
    }


def _drop_outliers(kernels: pd.DataFrame, min_ids: int) -> pd.DataFrame:
    """Add `neighbour_m` to `kernels`, and drop those that are far from `min_ids` users."""
    if kernels["user_id"].nunique() < min_ids:
        return kernels[:0].assign(neighbour_m=0.0)
    neighbour_m = compute_neighbour_distance(kernels, kernels, min_ids)
    limit_m = max(OUTLIER_DISTANCE_M, OUTLIER_RATIO_TO_MEDIAN * np.median(neighbour_m))
    return kernels.assign(neighbour_m=neighbour_m)[neighbour_m <= limit_m]


def _smooth_patterns(
    demand: pd.DataFrame, supply: pd.DataFrame, min_ids: int, cell_m: float
) -> pd.DataFrame:
    """Return `dsr_grids`, recomputed at bandwidths that meet `min_ids`."""
    pattern_kernels = {
        pattern: kernels
        for pattern, rows in demand.groupby("pattern")
        if len(kernels := _drop_outliers(rows, min_ids))
    }
    if not pattern_kernels:
        return pd.DataFrame({"people": [0.0], "demand": 1.0})
    grid = Grid.from_kernels(_widen_kernels(pd.concat(pattern_kernels), 1), cell_m)
    cell_tables = [
        _compute_smoothed_grid(grid, kernels, supply[supply["pattern"] == pattern], min_ids)
        for pattern, kernels in pattern_kernels.items()
    ]
    cells = pd.concat(cell_tables, ignore_index=True)
    # Demand outside every cell goes in a row with no people, so that it counts as suppressed.
    missing_demand = demand["weight"].sum() * M2_PER_KM2 / cell_m**2 - cells["demand"].sum()
    remainder = cells[:1].assign(people=0.0, demand=max(missing_demand, 0))
    cells = pd.concat([cells, remainder], ignore_index=True)
    columns = ["pattern", *cells.columns.drop("pattern")]
    return cells[columns]


def _compute_smoothed_grid(
    grid: Grid, kernels: pd.DataFrame, venues: pd.DataFrame, min_ids: int
) -> pd.DataFrame:
    """Use the first bandwidth within `MAX_SUPPRESSED_SHARE`, or else the best with no hole."""
    sigma_m = venues["sigma_m"].where(venues["visitors"] >= min_ids, venues["sigma_m"].median())
    venues = venues.assign(sigma_m=sigma_m)
    public_venues = venues[venues["user_id"].isna()].assign(neighbour_m=0.0)
    venues = pd.concat([public_venues, _drop_outliers(venues.dropna(subset="user_id"), min_ids)])
    # Smooth supply as much as the nearby demand, or the ratio would reflect the bandwidths.
    neighbour_m = compute_neighbour_distance(venues, kernels, min_ids)
    neighbour_m = neighbour_m.clip(max=kernels["neighbour_m"].max())
    venues["neighbour_m"] = np.maximum(venues["neighbour_m"], neighbour_m)
    total_demand = kernels["weight"].sum() * M2_PER_KM2 / grid.cell_m**2
    attempts = []
    for factor in BANDWIDTH_FACTORS:
        supply = _widen_kernels(venues, factor)
        cells = build_dsr_cells(grid, _widen_kernels(kernels, factor), supply, 0).sort_values(
            "demand"
        )
        cells = cells[cells["demand"].cumsum() > TAIL_SHARE * cells["demand"].sum()]
        if len(private_supply := supply.dropna(subset="user_id")):
            index = grid.find_cell_indices(cells)
            private_people = np.maximum(grid.count_effective_users(private_supply)[index], 1)
            sum_of_squares = grid.compute_density(private_supply)[index] ** 2 / private_people
            supply_people = cells["supply"] ** 2 / np.maximum(sum_of_squares, 1e-300)
            # An unserved cell's ratio does not depend on its supply, which can therefore be zeroed.
            cells["supply"] = cells["supply"].mask(cells["unserved"] & (supply_people < min_ids), 0)
            cells["people"] = cells["people"].clip(upper=supply_people.mask(cells["unserved"]))
        if _has_hole(grid, cells, cells["people"] >= min_ids):
            cells["people"] = 0.0
        published_share = cells["demand"][cells["people"] >= min_ids].sum() / total_demand
        attempts.append((published_share, cells.sort_index()))
        if published_share >= 1 - MAX_SUPPRESSED_SHARE:
            break
    return max(attempts, key=lambda attempt: attempt[0])[1].assign(low_evidence=False)


def _has_hole(grid: Grid, cells: pd.DataFrame, is_published: pd.Series) -> bool:
    """Return whether published cells enclose suppressed ones, which would locate a small group."""
    published_mask = np.zeros(grid.shape, bool)
    published_mask[grid.find_cell_indices(cells[is_published])] = True
    return bool(
        binary_fill_holes(published_mask)[grid.find_cell_indices(cells[~is_published])].any()
    )


def _widen_kernels(kernels: pd.DataFrame, factor: float) -> pd.DataFrame:
    return kernels.assign(sigma_m=np.maximum(kernels["sigma_m"], factor * kernels["neighbour_m"]))
