"""The six steps from check-ins or stays to ranked sites, as functions over frames.

A parameter that is named after a table takes that table's rows. Each step returns all of its
tables by name, with the stored columns, types and row order, and empty if it has no result.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from urban_assets.culture import fans, kernels, pattern_tables
from urban_assets.culture.centres import find_centres
from urban_assets.culture.corpus import Corpus
from urban_assets.culture.dsr import build_dsr_cells, rank_cells
from urban_assets.culture.grid import Grid
from urban_assets.culture.initialisation import MapFunction
from urban_assets.culture.patterns import PatternFit, fit_patterns
from urban_assets.culture.site_cells import SiteLayers, build_site_cells, build_site_grid
from urban_assets.culture.siting import select_all_sites
from urban_assets.culture.validation import validate_dsr
from urban_assets.culture.venues import CITY_RADIUS_M, is_in_city, merge_venues
from urban_assets.hashing import assign_buckets
from urban_assets.ingest.categories import merge_category_names
from urban_assets.settings import Settings
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.culture import (
    CentreSettings,
    FanSettings,
    GridSettings,
    PatternSettings,
    SiteSettings,
)
from urban_assets.tables import culture as tables
from urban_assets.tables.table import Table
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note
from urban_resources.sql import connect_duckdb

type Frames = dict[str, pd.DataFrame]

MIN_RELIABLE_FANS = 50
"""Below this fan count, a note is added, and the `auto` source also tries signalling."""
THRESHOLD_SETTINGS = {
    "checkins": "culture.fans.min_checkins",
    "signalling": "culture.fans.min_stays",
}
PATTERN_TABLES: dict[Table, Callable[[PatternFit], pd.DataFrame]] = {
    tables.TLDA_PATTERNS: pattern_tables.build_category_table,
    tables.TLDA_TIMES: pattern_tables.build_time_table,
    tables.USER_PATTERNS: pattern_tables.build_fan_table,
    tables.USER_MIXTURES: lambda fit: pattern_tables.build_mixture_table(
        fit.corpus.user_ids, fit.mixtures
    ),
    tables.PATTERN_NAMES: pattern_tables.build_name_table,
    tables.PATTERN_PROFILES: pattern_tables.build_profile_table,
    tables.PATTERN_SCORES: attrgetter("scores"),
    tables.CATEGORY_SIMILARITY: pattern_tables.build_similarity_table,
}
KERNEL_TABLES = tables.DEMAND_KERNELS, tables.SUPPLY_KERNELS, tables.DSR_VALIDATION
SITE_TABLES = tables.SITE_CELLS, tables.SITE_PRIORITIES


def build_cultural_tables(
    checkins: Dataset,
    predictions: Dataset,
    geography: SiteLayers,
    settings: Settings,
    parallel_map: MapFunction = map,
) -> Frames:
    """Run all six steps in memory, and return every cultural table by name.

    The inputs are `raw_checkins`, `uaim_predictions` and `geography`, and any of them may be empty.
    `parallel_map` is a `map` that may run the Gibbs chains concurrently.
    """
    culture, timezone, seed = settings.culture, settings.timezone, settings.seed
    cell_m = culture.grid.cell_m
    with threadpool_limits(1, "blas"):  # Multithreaded BLAS reorders sums.
        frames = build_fan_tables(
            checkins, predictions, geography.venues, settings.categories, culture.fans, timezone
        )
        visits, venues = frames["fan_visits"], frames["cultural_venues"]
        frames |= build_pattern_tables(
            visits, frames["culture_source"], venues, culture.patterns, timezone, seed, parallel_map
        )
        frames |= build_centre_tables(frames["fan_places"], culture.centres)
        upstream = frames["tlda_patterns"], frames["user_patterns"], frames["poptics_centres"]
        sample_weight = frames["culture_source"].sample_weight.item()
        frames |= build_kernel_tables(visits, venues, *upstream, cell_m, seed, sample_weight)
        demand, supply = frames["demand_kernels"], frames["supply_kernels"]
        frames |= build_grid_tables(demand, supply, culture.grid)
        return frames | build_site_tables(
            demand, supply, frames["fan_places"], geography, culture.sites, cell_m, seed
        )


def build_fan_tables(
    checkins: Dataset | pa.Table,
    predictions: Dataset | None,
    venues: pd.DataFrame,
    category_settings: CategorySettings,
    settings: FanSettings,
    timezone: str,
) -> Frames:
    """Return `fan_visits`, `fan_places`, `cultural_venues` and `culture_source`.

    If `checkins` is an Arrow table, `settings.source` must be `checkins`.
    """
    query: fans.QueryFunction = (
        partial(checkins.query, uaim_predictions=predictions)
        if isinstance(checkins, Dataset)
        else partial(_query_in_memory, raw_checkins=checkins)
    )
    categories = fans.find_cultural_categories(query, category_settings)
    venues = merge_venues(fans.find_visited_venues(query, categories), venues[venues.cultural])
    is_auto, selections = settings.source == "auto", []
    if settings.source == "checkins" or (is_auto and checkins.row_count):
        selections.append(fans.select_checkin_fans(query, categories, settings))
    if not selections or (is_auto and selections[0].fan_count < MIN_RELIABLE_FANS):
        selections.append(fans.select_signalling_fans(query, venues, timezone, settings))
    selection = max(selections, key=attrgetter("fan_count"))

    if venues.empty:
        add_note(
            "No cultural venue is known, so there are no cultural patterns. Add museums, parks, "
            "gyms or similar to venues/, or list categories under categories.cultural in city.yaml."
        )
    elif selection.sample_weight > 1:
        add_note(
            f"The cultural results use a sample of {selection.fan_count:,} fans, each of whom "
            f"stands for {selection.sample_weight:,.2f} in demand and in gains. "
            "culture.fans.max_fans sets the sample size."
        )
    if selection.fan_count:
        venues = venues[is_in_city(venues, fans.find_city_centre(selection.visits))]
    visits, venues = (
        rows.assign(
            input_category=rows.category,
            category=merge_category_names(rows.category, category_settings),
        )
        for rows in (selection.visits, venues)
    )
    summary = {
        "source": selection.source,
        "min_visits": selection.min_visits,
        "fans": selection.fan_count,
        "visits": len(visits),
        "sample_weight": selection.sample_weight,
    }
    return _conform_tables(
        {
            tables.FAN_VISITS: visits,
            tables.FAN_PLACES: fans.count_fan_locations(query, selection, categories),
            tables.CULTURAL_VENUES: venues,
            tables.CULTURE_SOURCE: pd.DataFrame([summary]),
        }
    )


def build_pattern_tables(
    fan_visits: pd.DataFrame,
    culture_source: pd.DataFrame,
    cultural_venues: pd.DataFrame,
    settings: PatternSettings,
    timezone: str,
    seed: int,
    parallel_map: MapFunction = map,
) -> Frames:
    """Fit TLDA, and return the tables in `PATTERN_TABLES`."""
    summary = culture_source.iloc[0]
    threshold_setting = THRESHOLD_SETTINGS[summary.source]
    if summary.fans < settings.min_k:
        if summary.fans or len(cultural_venues):
            add_note(
                f"There are no cultural patterns, because there are too few fans: {summary.fans} "
                f"with {summary.min_visits} or more cultural visits, for at least {settings.min_k} "
                f"patterns. Add data, or lower {threshold_setting} or culture.patterns.min_k."
            )
        return _conform_tables(dict.fromkeys(PATTERN_TABLES))
    if summary.fans < MIN_RELIABLE_FANS:
        add_note(
            f"The cultural patterns are fitted to only {summary.fans} fans. "
            f"Add data, or lower {threshold_setting}."
        )
    corpus = Corpus.from_visits(fan_visits, timezone)
    fit = fit_patterns(corpus, settings, seed, parallel_map, summary.min_visits)
    if fit.model.k < settings.min_k:
        add_note(
            f"The fans' visits are too similar for {settings.min_k} cultural patterns "
            f"(culture.patterns.min_k), so the number of patterns is {fit.model.k}."
        )
    return tabulate_fit(fit)


def tabulate_fit(fit: PatternFit) -> Frames:
    """Return the tables in `PATTERN_TABLES`."""
    return _conform_tables({table: build(fit) for table, build in PATTERN_TABLES.items()})


def build_centre_tables(fan_places: pd.DataFrame, settings: CentreSettings) -> Frames:
    """Return `poptics_centres`. Users are independent, so any subset of them may be passed."""
    centres = find_centres(fan_places, settings) if len(fan_places) else None
    return _conform_tables({tables.POPTICS_CENTRES: centres})


def build_kernel_tables(
    fan_visits: pd.DataFrame,
    cultural_venues: pd.DataFrame,
    tlda_patterns: pd.DataFrame,
    user_patterns: pd.DataFrame,
    poptics_centres: pd.DataFrame,
    cell_m: float,
    seed: int,
    sample_weight: float = 1,
) -> Frames:
    """Return `demand_kernels`, `supply_kernels` and `dsr_validation`.

    Each fan's demand is `sample_weight`, the number of fans that they stand for.
    """
    if user_patterns.empty:
        return _conform_tables(dict.fromkeys(KERNEL_TABLES))
    is_local = is_in_city(poptics_centres, fans.find_city_centre(fan_visits))
    centres = kernels.normalise_centre_weights(poptics_centres[is_local])
    if excluded_count := len(user_patterns) - centres.user_id.nunique():
        add_note(
            f"Fans with no activity centre within {CITY_RADIUS_M / 1000:.0f} km of the city centre "
            f"add no demand: {excluded_count:,} of {len(user_patterns):,}."
        )
    if centres.empty:
        return _conform_tables(dict.fromkeys(KERNEL_TABLES))
    venues = kernels.assign_venues_to_patterns(tlda_patterns, cultural_venues)
    trips = kernels.compute_trips(fan_visits, centres)
    pattern_trips = kernels.select_pattern_trips(trips, user_patterns, venues)
    demand = kernels.build_demand_kernels(centres, user_patterns, pattern_trips, cell_m)
    test_results = [
        {"pattern": pattern_demand.pattern.iloc[0], **result}
        for grid, pattern_demand, pattern_venues in split_by_pattern(demand, venues, cell_m)
        if (
            result := validate_dsr(grid, pattern_demand, pattern_venues, trips, pattern_trips, seed)
        )
    ]
    return _conform_tables(
        {
            tables.DEMAND_KERNELS: demand.assign(weight=demand.weight * sample_weight),
            tables.SUPPLY_KERNELS: kernels.build_supply_kernels(venues, trips, cell_m),
            tables.DSR_VALIDATION: pd.DataFrame(test_results),
        }
    )


def build_grid_tables(
    demand_kernels: pd.DataFrame, supply_kernels: pd.DataFrame, settings: GridSettings
) -> Frames:
    """Return `dsr_grids`."""
    grids = [
        rank_cells(build_dsr_cells(*inputs, settings.min_people))
        for inputs in split_by_pattern(demand_kernels, supply_kernels, settings.cell_m)
    ]
    return _conform_tables({tables.DSR_GRIDS: pd.concat(grids) if grids else None})


def build_site_tables(
    demand_kernels: pd.DataFrame,
    supply_kernels: pd.DataFrame,
    fan_places: pd.DataFrame,
    geography: SiteLayers,
    settings: SiteSettings,
    cell_m: float,
    seed: int,
) -> Frames:
    """Return `site_cells` and `site_priorities`."""
    if demand_kernels.empty:
        return _conform_tables(dict.fromkeys(SITE_TABLES))
    grid = build_site_grid(demand_kernels, cell_m)
    cells = conform_rows(tables.SITE_CELLS, build_site_cells(grid, fan_places, geography))
    sites = select_all_sites(demand_kernels, supply_kernels, cells, settings, cell_m, seed)
    if patterns := sorted(set(demand_kernels.pattern) - set(sites.pattern)):
        add_note(
            f"No site is proposed for these cultural patterns: {', '.join(map(str, patterns))}. "
            f"No allowed position would bring a venue nearer to {settings.min_fans:g} or more of "
            "their fans (culture.sites.min_fans)."
        )
    return {tables.SITE_CELLS.name: cells} | _conform_tables({tables.SITE_PRIORITIES: sites})


def split_by_pattern(
    demand: pd.DataFrame, supply: pd.DataFrame, cell_m: float
) -> Iterator[tuple[Grid, pd.DataFrame, pd.DataFrame]]:
    """Yield the grid that covers all of `demand`, with each pattern's rows of both frames."""
    if len(demand):
        grid = Grid.from_kernels(demand, cell_m)
        for pattern, pattern_demand in demand.groupby("pattern"):
            yield grid, pattern_demand, supply[supply.pattern == pattern]


def conform_rows(table: Table, rows: pd.DataFrame | None) -> pd.DataFrame:
    """Cast `rows` to the schema of `table`, and stably sort a personal table by user bucket.

    Floating-point sums depend on row order, so the next step must receive the stored order.
    """
    if rows is None or rows.empty:
        return table.schema.empty_table().to_pandas()
    columns = pa.Table.from_pandas(rows[list(table.columns)], preserve_index=False, nthreads=1)
    columns = columns.cast(table.schema)
    if table.is_personal:
        columns = columns.take(np.argsort(assign_buckets(columns["user_id"]), kind="stable"))
    return columns.to_pandas(use_threads=False)


def _conform_tables(frames: dict[Table, pd.DataFrame | None]) -> Frames:
    return {table.name: conform_rows(table, rows) for table, rows in frames.items()}


def _query_in_memory(sql: str, *parameters: Any, **frames: Any) -> pd.DataFrame:
    with connect_duckdb() as connection:
        for name, frame in frames.items():
            connection.register(name, frame)
        return connection.sql(sql, params=parameters or None).to_arrow_table().to_pandas()
