"""The assets of streets, water, names, the study area and the population surface."""

import dagster as dg

from urban_assets.access import population_surface
from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_files,
    read_window,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.ingest.places import geography
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.planner.windows import Window
from urban_assets.tables import geography as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import Deferred, defer


@dg.multi_asset(
    **declare_tables(
        *(tables.STREETS, tables.WATER, tables.PLACE_NAMES),
        *(tables.STUDY_AREA, tables.SITE_LAND, tables.CANDIDATES),
        requires=[*geography.SOURCES, "zones"],
    ),
    ins={"input_files": read_files(*geography.SOURCES)},
)
def streets(input_files: StagedReader, zones: Dataset) -> Outputs:
    """Streets, water and names, and the land and candidates on which a site may lie."""
    rows = {
        source: input_files.read_undated(source, geography.OSM_LAYERS)[0]
        for source in geography.SOURCES
    }
    yield from yield_outputs(defer(geography.build_geography, rows, zones.to_pandas()))


@dg.asset(
    **declare_table(
        tables.POPULATION_CELLS,
        requires=["zones", "osm", "streets", "boundary", "signalling"],
        settings=["population"],
    ),
    ins={
        "input_files": read_files("osm"),
        "user_anchors": read_window(Window.BASELINE),
        "census_weights": read_window(Window.BASELINE),
    },
)
def population_cells(
    input_files: StagedReader,
    zones: Dataset,
    study_area: Dataset,
    streets: Dataset,
    water: Dataset,
    land_use: Dataset,
    place_names: Dataset,
    user_anchors: Dataset,
    census_weights: Dataset,
    city: CityResource,
) -> Deferred:
    """People on 100 m cells: the census, or else homes, or else an estimate from buildings."""
    return defer(
        population_surface.build_population_table,
        [zones, study_area, streets, water, land_use, place_names],
        input_files.read_undated("osm", ["buildings"])[0],
        population_surface.Anchors(user_anchors, census_weights, zones),
        city.settings.population,
    )
