"""The population surface, for frames."""

import geopandas as gpd
import pandas as pd

from urban_assets.access.population_surface import SurfaceLayers, build_population_cells
from urban_assets.errors import UserError
from urban_assets.ingest.api import read_areas, read_streets
from urban_assets.ingest.files import read_layer
from urban_assets.ingest.geography_api import Extract
from urban_assets.ingest.places.tables import build_land_use, build_zones
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.geography import PopulationSettings
from urban_assets.tables import TABLES

__all__ = ["spread_population"]


def spread_population(
    zones: gpd.GeoDataFrame | None = None,
    extract: Extract | None = None,
    *,
    streets: gpd.GeoDataFrame | None = None,
    land_use: gpd.GeoDataFrame | None = None,
    water: gpd.GeoDataFrame | None = None,
    boundary: gpd.GeoDataFrame | None = None,
    total: float | None = None,
) -> pd.DataFrame:
    """Spread the populations of zones over their inhabited land, on cells of 100 m.

    Each zone keeps its total. With no populations, the result is an estimate from `extract`.

    Args:
        zones: Polygons or points with `population`, and optionally `zone_id`.
        extract: The result of `read_extract`. Each frame below replaces its counterpart there.
        streets: Lines, as `read_streets` accepts them.
        land_use: Polygons with `land_use` or another column of classes.
        water: Polygons in which nobody lives.
        boundary: Polygons outside which people are left out.
        total: The number of residents to which an estimate is scaled.

    Returns:
        The columns of `population_cells`: `lon` and `lat` (WGS84 degrees), `population`,
        `zone_id`, `source`, `spread_over`, `is_personal` and `people`.

    Example:
        >>> import geopandas as gpd, shapely
        >>> zone, lake = shapely.box(10, 50, 10.02, 50.01), shapely.box(10, 50, 10.01, 50.01)
        >>> zones = gpd.GeoDataFrame({"population": [900]}, geometry=[zone], crs=4326)
        >>> cells = spread_population(zones, water=gpd.GeoDataFrame(geometry=[lake], crs=4326))
        >>> round(cells["population"].sum()), bool(cells["lon"].min() > 10.01)
        (900, True)
    """
    if total is not None and not total > 0:
        raise UserError(f"`total` must be a positive number, not {total!r}.")
    frames = {
        name: TABLES[name].schema.empty_table().to_pandas() for name in SurfaceLayers._fields[:-1]
    }
    frames["buildings"] = pd.DataFrame(
        columns=["footprint_m2", "floor_count", "geometry"], dtype=float
    )
    if extract:
        frames |= {name: _to_wkb(getattr(extract, name)) for name in frames if name != "zones"}
    if zones is not None and len(zones):
        zones = zones if "zone_id" in zones else zones.assign(zone_id=zones.index)
        frames["zones"] = build_zones(read_layer(zones, "zones", {}))
    if streets is not None:
        frames["streets"] = _to_wkb(read_streets(streets))
    if land_use is not None:
        rows = read_layer(land_use, "landuse", {})
        frames["land_use"] = build_land_use(rows, CategorySettings()).to_pandas()
    if water is not None:
        frames["water"] = _to_wkb(read_areas(water))
    if boundary is not None:
        area = read_areas(boundary).union_all()
        frames["study_area"] = pd.DataFrame({"source": ["boundary"], "geometry": [area.wkb]})
    elif len(frames["zones"]):
        area = gpd.GeoSeries.from_wkb(frames["zones"]["geometry"]).union_all()
        frames["study_area"] = pd.DataFrame({"source": ["zones"], "geometry": [area.wkb]})
    return build_population_cells(SurfaceLayers(**frames), PopulationSettings(total=total))


def _to_wkb(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.to_wkb() if isinstance(frame, gpd.GeoDataFrame) else frame
