"""The effect of opening or closing facilities, on the model that chooses sites."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from urban_assets.access.descriptions import describe_openings
from urban_assets.access.facilities import match_categories
from urban_assets.access.geography import Geography
from urban_assets.access.model import compute_mean_minutes, replace_infinity
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.settings import Settings

MIN_CHANGE_MINUTES = 1
"""A person counts as better or worse off if their travel time changes by at least this much."""


@dataclass(frozen=True)
class FacilityEffect:
    facility: str
    summary: pd.Series
    openings: pd.DataFrame
    """Each opening as in `facility_sites`, given the closures and the rows before it."""
    closures: pd.DataFrame
    retained_venues: pd.DataFrame
    cells: pd.DataFrame
    """The cells whose travel time changes, with their `place` and the people of each outcome."""


def evaluate_facility_proposals(
    facility: str,
    proposals: pd.DataFrame,
    settings: Settings,
    geography: Geography,
    venues: pd.DataFrame,
) -> FacilityEffect | None:
    """Apply the `proposals` that concern `facility`, whose existing `venues` are given, if any do.

    A closure must have its `venue_id`. An opening names the facility, or a category of it.
    """
    facility_settings = settings.facilities[facility]
    categories = match_categories(
        facility, proposals.category, facility_settings, settings.categories
    )
    names_facility = proposals.facility.isin(settings.facilities)
    is_match = (proposals.facility == facility) | (
        ~names_facility & proposals.category.isin([facility, *categories])
    )
    sites = proposals.loc[proposals.is_opening & is_match, ["row", "lon", "lat"]]
    closures = proposals.loc[~proposals.is_opening, ["row", "venue_id"]].merge(venues)
    if sites.empty and closures.empty:
        return None

    model = geography.build_model(venues, facility_settings)
    reduced = replace(model, venues=model.venues[~model.venues.venue_id.isin(closures.venue_id)])
    openings, after = describe_openings(reduced, geography, sites, facility_settings)
    before, population, target = model.minutes, model.population, model.target_minutes
    outcomes = {
        "added_population": (before > target) & (after <= target),
        "lost_population": (before <= target) & (after > target),
        "better_off": (after + MIN_CHANGE_MINUTES <= before) & np.isfinite(after),
        "worse_off": (before + MIN_CHANGE_MINUTES <= after) & np.isfinite(before),
    }
    cells = model.cells[["lon", "lat", "zone_id", "population"]].assign(
        minutes_before=replace_infinity(before),
        minutes_after=replace_infinity(after),
        **{name: population * mask for name, mask in outcomes.items()},
    )[before != after]
    summary = {
        "facility": facility,
        "travel_model": model.travel.name,
        "opened": len(openings),
        "closed": len(model.venues) - len(reduced.venues),
        "covered_before": population[before <= target].sum(),
        "covered_after": population[after <= target].sum(),
        **cells[list(outcomes)].sum(),
        "mean_minutes_before": compute_mean_minutes(before, population),
        "mean_minutes_after": compute_mean_minutes(after, population),
    }
    openings["is_allowed"] = is_on_site_land(geography.site_land, openings.lon, openings.lat)
    cells = cells.assign(place=geography.name_places(cells))
    return FacilityEffect(facility, pd.Series(summary), openings, closures, reduced.venues, cells)
