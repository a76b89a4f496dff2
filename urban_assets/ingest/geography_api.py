"""Readers of streets, extracts, areas, candidates and surveys, as in `urban_assets.ingest.api`."""

from typing import Any, NamedTuple

import geopandas as gpd
import pandas as pd
import pyarrow as pa

from urban_assets.ingest.files import Paths, read_files, read_layer, to_geodataframe
from urban_assets.ingest.places import geography, merging
from urban_assets.ingest.places.extract import select_layer
from urban_assets.ingest.surveys.tables import build_survey_tables
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.places import ZONES

NO_ROWS = pa.table({})


class Extract(NamedTuple):
    """The tables that one OpenStreetMap extract gives, and its buildings as points."""

    streets: gpd.GeoDataFrame
    water: gpd.GeoDataFrame
    study_area: gpd.GeoDataFrame
    land_use: gpd.GeoDataFrame
    place_names: pd.DataFrame
    venues: pd.DataFrame
    buildings: gpd.GeoDataFrame


class Surveys(NamedTuple):
    """The columns of `survey_trips` and of `survey_shares`."""

    trips: pd.DataFrame
    shares: pd.DataFrame


def read_streets(paths: Paths | gpd.GeoDataFrame, **layout: Any) -> gpd.GeoDataFrame:
    """Read a line layer or an extract as a street network, and add its missing junctions.

    Args:
        paths: A file, a directory, a list of them, or a GeoDataFrame of lines.
        **layout: The `streets` settings of `city.yaml`, such as `columns={"speed": "VMAX"}`.

    Returns:
        The columns of `streets`, in WGS84. Two lines connect exactly where they share a vertex.

    Example:
        >>> import geopandas as gpd
        >>> lines = ["LINESTRING (10 50, 10.02 50)", "LINESTRING (10.01 49.99, 10.01 50.01)"]
        >>> frame = gpd.GeoDataFrame(geometry=gpd.GeoSeries.from_wkt(lines), crs=4326)
        >>> streets = read_streets(frame.assign(highway=["residential", "footway"]))
        >>> streets["is_drivable"].tolist(), streets.count_coordinates().tolist()
        ([True, False], [3, 3])
    """
    rows = read_layer(paths, "streets", layout)
    return to_geodataframe(geography.build_streets(rows, NO_ROWS))


def read_extract(paths: Paths, *, categories: Any = None) -> Extract:
    """Read the streets, water, names, land use and venues of an OpenStreetMap extract.

    Args:
        paths: An `.osm.pbf` or `.osm` file, a directory, or a list of them.
        categories: The `categories` section of `city.yaml`.

    Returns:
        A named tuple of `streets`, `water`, `study_area`, `land_use`, `place_names` and `venues`,
        with the columns of those tables, and `buildings`: points with `footprint_m2` and
        `floor_count`.

    Example:
        >>> import pathlib, tempfile
        >>> node = '<node id="1" lon="10" lat="50"><tag k="amenity" v="library"/></node>'
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "map.osm")
        ...     _ = path.write_text(f'<osm version="0.6">{node}</osm>')
        ...     read_extract(directory).venues[["venue_id", "kind"]]
          venue_id     kind
        0   node/1  library
    """
    rows, settings = (
        read_files(paths, "osm", None, {}),
        CategorySettings.model_validate(categories or {}),
    )
    tables = geography.build_geography(
        dict.fromkeys(geography.SOURCES, NO_ROWS) | {"osm": rows},
        ZONES.schema.empty_table().to_pandas(),
    )
    buildings = select_layer(rows, "buildings")[["footprint_m2", "floor_count", "geometry"]]
    return Extract(
        **{name: to_geodataframe(tables[name]) for name in ("streets", "water", "study_area")},
        land_use=to_geodataframe(merging.merge_land_use(NO_ROWS, rows, settings).to_pandas()),
        place_names=tables["place_names"],
        venues=merging.merge_venues(NO_ROWS, rows, settings),
        buildings=to_geodataframe(buildings),
    )


def read_areas(paths: Paths | gpd.GeoDataFrame, **layout: Any) -> gpd.GeoDataFrame:
    """Read the polygons of a boundary or of exclusions. Closed lines become polygons.

    Args:
        paths: A file, a directory, a list of them, or a GeoDataFrame.
        **layout: The `exclusions` settings of `city.yaml`, such as `layer="flood_zones"`.

    Returns:
        `geometry`: valid polygons in WGS84.

    Example:
        >>> import geopandas as gpd
        >>> ring = gpd.GeoSeries.from_wkt(["LINESTRING (10 50, 11 50, 11 51, 10 50)"], crs=4326)
        >>> read_areas(gpd.GeoDataFrame(geometry=ring)).geom_type.tolist()
        ['Polygon']
    """
    return to_geodataframe(read_layer(paths, "exclusions", layout).select(["geometry"]).to_pandas())


def read_candidates(paths: Paths | gpd.GeoDataFrame, **layout: Any) -> gpd.GeoDataFrame:
    """Read the points or parcels where a facility could go.

    Args:
        paths: A file, a directory, a list of them, or a GeoDataFrame.
        **layout: The `candidates` settings of `city.yaml`, such as `columns={"name": "ADDRESS"}`.

    Returns:
        `candidate_id`, `name`, `lon` and `lat` (a point on it, in WGS84 degrees), `area_m2` and
        `geometry`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rows = {"name": ["Old depot"], "lon": 120.1, "lat": 30.2}
        ...     pd.DataFrame(rows).to_csv(f"{directory}/sites.csv")
        ...     read_candidates(directory)[["candidate_id", "name", "lon", "lat"]]
          candidate_id       name    lon   lat
        0            1  Old depot  120.1  30.2
    """
    rows = read_layer(paths, "candidates", layout)
    candidates = geography.build_candidates(rows, pd.DataFrame({"geometry": []}))
    return to_geodataframe(candidates.drop(columns="is_allowed"))


def read_surveys(paths: Paths, *, zones: pd.DataFrame | None = None, **layout: Any) -> Surveys:
    """Read trips between zones, as rows or as a matrix, and shares of purposes.

    Args:
        paths: A file, a directory, or a list of them.
        zones: A frame with `zone_id`, such as `read_zones` returns. The survey's ids are then
            spelled as there, and a file that matches none is left out with a warning.
        **layout: The `surveys` settings of `city.yaml`, such as `columns={"trips": "FACTOR"}`.

    Returns:
        A named tuple of `trips` and `shares`, with the columns of `survey_trips` and
        `survey_shares`.

    Example:
        >>> import pandas as pd, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     pd.DataFrame([[0, 30], [20, 0]], [1, 2], [1, 2]).to_csv(f"{directory}/od.csv")
        ...     read_surveys(directory).trips[["origin", "destination", "trips"]]
          origin destination  trips
        0      1           2   30.0
        1      2           1   20.0
    """
    if zones is not None:
        zones = (
            zones.reindex(columns=["zone_id", "attributes"]).astype("str").reset_index(drop=True)
        )
    return Surveys(*build_survey_tables(read_files(paths, "surveys", None, layout), zones).values())
