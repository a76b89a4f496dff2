"""Land use, venues and zones."""

import dagster as dg

from urban_assets.defs.declarations import declare_table, read_files
from urban_assets.defs.resources import CityResource
from urban_assets.ingest.places import merging
from urban_assets.ingest.places import tables as builders
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.tables import places as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import Deferred, defer

LAND_USE_SOURCES = "landuse", "osm"
VENUE_SOURCES = "venues", "osm"


@dg.asset(
    **declare_table(tables.LAND_USE, requires=LAND_USE_SOURCES, settings=["categories"], version=2),
    ins={"input_files": read_files(*LAND_USE_SOURCES)},
)
def land_use(input_files: StagedReader, city: CityResource) -> Deferred:
    """The shapes in `landuse/` and `osm/` whose class maps to one of the eight land uses."""
    rows = (input_files.read_undated(source, ["landuse"])[0] for source in LAND_USE_SOURCES)
    return defer(merging.merge_land_use, *rows, city.settings.categories)


@dg.asset(**declare_table(tables.LAND_COVER, requires=LAND_USE_SOURCES))
def land_cover(land_use: Dataset) -> Deferred:
    """Land use on 25 m pixels, from which the shares around each stay are read."""
    return defer(builders.build_land_cover, land_use.to_pandas(["land_use", "geometry"]))


@dg.asset(
    **declare_table(tables.VENUES, requires=VENUE_SOURCES, settings=["categories"], version=4),
    ins={"input_files": read_files(*VENUE_SOURCES)},
)
def venues(input_files: StagedReader, city: CityResource) -> Deferred:
    """The venues in `venues/` and `osm/`, one row for each, with what their categories mean."""
    rows = (input_files.read_undated(source, ["venues"])[0] for source in VENUE_SOURCES)
    return defer(merging.merge_venues, *rows, city.settings.categories)


@dg.asset(
    **declare_table(tables.ZONES, requires=["zones"], version=3),
    ins={"input_files": read_files("zones")},
)
def zones(input_files: StagedReader) -> Deferred:
    """The zones in `zones/`, one row for each, with their hierarchy."""
    rows, _ = input_files.read_undated("zones")
    return defer(builders.build_zones, rows)


@dg.asset(
    **declare_table(
        tables.UNMAPPED_CATEGORIES,
        requires=["landuse", "venues", "checkins"],
        settings=["categories"],
        version=2,
    ),
    ins={"input_files": read_files("landuse", "venues")},
)
def unmapped_categories(
    input_files: StagedReader, raw_checkins: Dataset, city: CityResource
) -> Deferred:
    """Categories that the mappings do not know. Such rows of `landuse/` are not used."""
    (shapes, _), (points, _) = map(input_files.read_undated, ("landuse", "venues"))
    categories = city.settings.categories
    return defer(builders.find_unmapped_categories, shapes, points, raw_checkins, categories)
