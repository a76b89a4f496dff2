"""The tables of access and sites, from a city's population, venues and geography."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_assets.access.candidates import list_candidates
from urban_assets.access.descriptions import describe_openings
from urban_assets.access.facilities import describe_missing_venues, match_categories
from urban_assets.access.geography import GEOGRAPHY_TABLES, Geography, build_empty_frame
from urban_assets.access.model import FacilityModel, compute_mean_minutes, replace_infinity
from urban_assets.access.observations import Observations, Traces, iter_observations
from urban_assets.access.siting import plan_sites
from urban_assets.access.usage import MIN_VISITOR_COUNT, estimate_usage
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.access import FacilitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.access import OUTPUT_TABLES
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

type Frames = dict[str, pd.DataFrame]

INPUT_NAMES = "venues", *(table.name for table in GEOGRAPHY_TABLES), *Traces._fields


class FacilityTables(NamedTuple):
    """The tables `facility_access`, `facility_sites` and so on, for one kind of facility."""

    access: pd.DataFrame
    sites: pd.DataFrame
    curve: pd.DataFrame
    venues: pd.DataFrame
    summary: pd.DataFrame


def build_city_tables(
    datasets: Mapping[str, Dataset],
    facilities: Mapping[str, FacilitySettings],
    category_settings: CategorySettings,
    population_cells: pd.DataFrame | None = None,
) -> Frames:
    """Return `OUTPUT_TABLES` by name.

    `datasets` holds each of `INPUT_NAMES`. `population_cells` replaces the one among them.
    """
    empty_tables = {table.name: build_empty_frame(table) for table in OUTPUT_TABLES}
    if not facilities:
        return empty_tables
    geography, venues = Geography.from_datasets(datasets), datasets["venues"].to_pandas()
    if population_cells is not None:
        geography = replace(geography, population_cells=population_cells)
    if geography.population_cells.empty:
        add_note(
            "Access to `facilities` needs a population. Add zones/ with a population column, an "
            "extract with buildings in osm/, or signalling/."
        )
        return empty_tables
    traces = Traces._make(datasets[name] for name in Traces._fields)
    results = []
    for facility, settings in facilities.items():
        categories = match_categories(facility, venues.category, settings, category_settings)
        if not categories and settings.categories != []:
            add_note(describe_missing_venues(facility, venues))
        venues["is_facility"] = venues.category.isin(categories)
        observations = iter_observations(traces, facility, settings, category_settings, venues)
        existing = venues[venues.is_facility]
        results.append(plan_facility(facility, settings, geography, existing, observations))
    frames_by_table = zip(OUTPUT_TABLES, zip(*results, strict=True), strict=True)
    return {table.name: pd.concat(frames, ignore_index=True) for table, frames in frames_by_table}


def plan_facility(
    facility: str,
    settings: FacilitySettings,
    geography: Geography,
    venues: pd.DataFrame,
    observations: Iterable[Observations] = (),
) -> FacilityTables:
    """Measure access to `venues` and propose sites. The first adequate `observations` are used."""
    model = geography.build_model(venues, settings)
    (minutes, nearest), population = model.nearest, model.population
    access = model.cells.assign(
        travel_minutes=replace_infinity(minutes),
        venue_id=np.append(model.venues.venue_id.to_numpy(object), [None])[nearest],
        catchment_score=model.compute_catchment_scores(population, model.target_minutes),
    )
    summary = settings.model_dump() | {
        "travel_model": model.travel.name,
        "demand": "residents",
        "population_source": model.cells.source.iloc[0],
        "venue_count": len(model.venues),
        "has_capacity": venues.capacity.notna().any(),
        "population": population.sum(),
        "covered_population": population[minutes <= model.target_minutes].sum(),
        "unreachable_population": population[np.isinf(minutes)].sum(),
    }
    if len(model.venues) and summary["unreachable_population"] > 0.01 * population.sum():
        add_note(
            f"{summary['unreachable_population']:,.0f} people have no route to a venue of "
            f"{facility!r}. Check that the streets cover the whole city and are connected."
        )
    if len(model.venues):
        usage_columns, usage_summary = _measure_usage(model, observations)
        access, summary = access.assign(**usage_columns), summary | usage_summary
    demand = population
    if settings.demand == "users" and "demand" in access:
        demand, summary["demand"] = access.demand.to_numpy(), "users"
    if summary["demand"] != settings.demand:
        add_note(
            f"Fewer than {MIN_VISITOR_COUNT} people were seen to visit a venue of {facility!r}, "
            "so its sites are chosen for residents."
        )

    sites = further_sites = model.cells[["lon", "lat"]].head(0)
    if settings.site_count:
        candidates = list_candidates(model, geography.site_land, geography.candidates)
        plan = plan_sites(model, candidates, demand, settings.site_count, settings.objective)
        sites, further_sites = plan.sites, plan.further_sites
        summary |= {"candidate_count": plan.candidate_count, "optimum_share": plan.optimum_share}
        if (settings.objective, summary["demand"]) == ("coverage", "residents"):
            summary["added_population_bound"] = plan.upper_bound
        if len(sites) < settings.site_count:
            add_note(_describe_shortfall(facility, settings, len(sites), len(candidates)))
    sites, planned_minutes = describe_openings(model, geography, sites, settings)
    access["planned_travel_minutes"] = replace_infinity(planned_minutes)
    curve = _build_curve(model, pd.concat([sites, further_sites])[["lon", "lat"]])
    frames = (
        access,
        sites.assign(rank=sites.index + 1),
        curve,
        model.venues,
        pd.DataFrame([summary]),
    )
    return FacilityTables._make(
        frame.assign(facility=facility).reindex(columns=table.schema.names)
        for table, frame in zip(OUTPUT_TABLES, frames, strict=True)
    )


def _measure_usage(
    model: FacilityModel, observations: Iterable[Observations]
) -> tuple[dict[str, FloatArray], dict[str, object]]:
    """Return the columns of `facility_access` and of `facility_summary` that describe use."""
    for source, homes, visits in observations:
        if usage := estimate_usage(model, homes, visits):
            columns = {
                "demand": usage.demand,
                "demand_score": usage.compute_scores(model),
                "nearby_visitors": usage.nearby_visitors,
            }
            return columns, {
                "usage_source": source,
                "visitor_count": usage.visitor_count,
                "half_life_minutes": usage.half_life_minutes,
            }
    return {}, {}


def _build_curve(model: FacilityModel, sites: pd.DataFrame) -> pd.DataFrame:
    effects = model.open_sites(sites).sites
    mean_minutes = compute_mean_minutes(model.minutes, model.population)
    return pd.DataFrame(
        {
            "site_count": np.arange(len(sites) + 1),
            "added_population": np.r_[0, effects.added_population.cumsum()],
            "mean_travel_minutes": np.r_[mean_minutes, effects.mean_travel_minutes],
        }
    )


def _describe_shortfall(
    facility: str, settings: FacilitySettings, site_count: int, candidate_count: int
) -> str:
    reason = (
        f"no other of the {candidate_count:,} allowed positions improves the objective "
        f"`{settings.objective}`"
        if candidate_count
        else "no candidate position is on land inside the boundary and outside the exclusions"
    )
    return f"{site_count} of {settings.site_count} sites are proposed for {facility!r}: {reason}."
