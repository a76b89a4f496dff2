"""The effect of opening or closing venues, with fans and their patterns held fixed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from urban_assets.culture.dsr import compute_dsr, compute_supply_floor
from urban_assets.culture.grid import Grid
from urban_assets.culture.kernels import assign_venues_to_patterns
from urban_assets.culture.proposals import match_closures, raise_if_invalid
from urban_assets.culture.site_cells import build_site_grid
from urban_assets.culture.site_demand import iterate_pattern_demand
from urban_assets.culture.venues import CITY_RADIUS_M, is_in_city
from urban_assets.ingest.categories import classify_categories, merge_category_names
from urban_assets.settings import Settings
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables import culture as tables

MODEL_TABLES = (
    *(tables.CULTURAL_VENUES, tables.TLDA_PATTERNS),
    *(tables.DEMAND_KERNELS, tables.SUPPLY_KERNELS, tables.SITE_CELLS),
)
"""The tables that `evaluate_proposals` takes, in order."""
MIN_FAN_CHANGE = 0.05
"""A fan counts as better or worse off if their service level changes by at least this much."""
MIN_CELL_CHANGE = 0.001


@dataclass(frozen=True)
class ProposalEffect:
    summary: pd.DataFrame
    """One row per pattern. Unmet demand is in fans."""
    cells: pd.DataFrame
    """Each pattern's changed cells. `served_change` is in fans per square kilometre."""
    venues: pd.DataFrame
    """Each proposal `row`, with its position and each `pattern` that it serves, or NaN."""


def evaluate_proposals(
    proposals: pd.DataFrame,
    settings: Settings,
    cultural_venues: pd.DataFrame,
    tlda_patterns: pd.DataFrame,
    demand_kernels: pd.DataFrame,
    supply_kernels: pd.DataFrame,
    site_cells: pd.DataFrame,
) -> ProposalEffect:
    """Apply `proposals`, as returned by `read_proposals`, to a city's cultural tables.

    Demand and service are those of site selection, so a proposed site gains what it states.
    """
    proposals = proposals.assign(
        category=merge_category_names(proposals.category, settings.categories)
    )
    grid = Grid.from_kernels(demand_kernels, settings.culture.grid.cell_m)
    closures = match_closures(proposals[~proposals.is_opening], cultural_venues)
    openings = proposals[proposals.is_opening]
    reason = f"is over {CITY_RADIUS_M / 1000:.0f} km from the city centre"
    raise_if_invalid(openings, ~is_in_city(openings, grid.plane), reason)
    new_supply = _build_new_supply(openings, cultural_venues, tlda_patterns, settings.categories)
    closed_supply = supply_kernels.merge(closures[["row", "venue_id"]])

    summary_rows, cell_frames = [], []
    site_grid = build_site_grid(demand_kernels, grid.cell_m)
    model_inputs = demand_kernels, supply_kernels, site_cells, settings.culture.sites
    for model in iterate_pattern_demand(site_grid, *model_inputs):
        pattern, access, weights = model.pattern, model.access, model.weights
        demand = demand_kernels[demand_kernels.pattern == pattern]
        supply_before = supply_kernels[supply_kernels.pattern == pattern]
        median_sigma_m = (supply_before if len(supply_before) else demand).sigma_m.median()
        added = new_supply[new_supply.pattern == pattern].assign(sigma_m=median_sigma_m)
        retained = supply_before[~supply_before.venue_id.isin(closures.venue_id)]
        supplies = supply_before, pd.concat([retained, added])
        service_after = access.compute_venue_service(site_grid, supplies[1])
        changes, fan_totals = service_after - model.service, model.fan_weights.sum(axis=1)
        fan_changes = model.fan_weights @ changes / fan_totals
        summary_rows.append(
            {
                "pattern": pattern,
                "opened": len(added),
                "closed": len(supply_before) - len(retained),
                "unmet_before": weights @ (1 - model.service),
                "unmet_after": weights @ (1 - service_after),
                "gain": weights @ changes,
                "fans_better_off": round(fan_totals @ (fan_changes >= MIN_FAN_CHANGE)),
                "fans_worse_off": round(fan_totals @ (fan_changes <= -MIN_FAN_CHANGE)),
            }
        )
        lon, lat = site_grid.plane.to_degrees(access.x, access.y)
        gain_kernels = pd.DataFrame({"lon": lon, "lat": lat, "weight": weights * changes})
        gain_kernels = gain_kernels.assign(sigma_m=max(access.reach_m / 2, grid.cell_m))
        cells = _find_changed_cells(grid, demand, supplies, gain_kernels)
        cell_frames.append(cells.assign(pattern=pattern))

    venues = pd.concat([openings, closures])[["row", "is_opening", "lon", "lat"]].sort_values("row")
    return ProposalEffect(
        pd.DataFrame(summary_rows),
        pd.concat(cell_frames, ignore_index=True),
        venues.merge(pd.concat([new_supply, closed_supply])[["row", "pattern"]], how="left"),
    )


def _build_new_supply(
    openings: pd.DataFrame, venues: pd.DataFrame, patterns: pd.DataFrame, settings: CategorySettings
) -> pd.DataFrame:
    """Assign patterns and weights. A row with a `pattern` and no `category` has weight 1."""
    by_pattern, by_category = (
        openings[openings.category.isna()],
        openings[openings.category.notna()],
    )
    reason = "has a pattern that is not in the table tlda_patterns"
    raise_if_invalid(by_pattern, ~by_pattern.pattern.isin(patterns.pattern), reason)
    kinds = classify_categories(by_category.category, settings).kind.to_numpy()
    by_category = by_category.drop(columns="pattern").assign(kind=kinds)
    assignments = assign_venues_to_patterns(patterns, pd.concat([venues, by_category]))
    supply = pd.concat([by_pattern.assign(weight=1.0), assignments[assignments.row.notna()]])
    return supply[["row", "pattern", "lon", "lat", "weight"]]


def _find_changed_cells(
    grid: Grid,
    demand: pd.DataFrame,
    supplies: tuple[pd.DataFrame, pd.DataFrame],
    gain_kernels: pd.DataFrame,
) -> pd.DataFrame:
    """`supplies` holds the supply kernels before and after the proposals."""
    demand_density, supply_floor = (
        grid.compute_density(demand),
        compute_supply_floor(demand, supplies[0]),
    )
    before, after = (
        compute_dsr(demand_density, grid.compute_density(supply), supply_floor)
        for supply in supplies
    )
    served_change = grid.compute_density(gain_kernels)
    mask = ~np.isclose(after, before, rtol=0.01, atol=MIN_CELL_CHANGE)
    mask |= np.abs(served_change) > MIN_CELL_CHANGE
    return grid.tabulate_cells(
        mask, served_change=served_change, dsr_before=before, dsr_after=after
    )
