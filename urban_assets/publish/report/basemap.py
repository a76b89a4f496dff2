"""The basemap that the report's maps share. Its extent depends on published tables only."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from urban_assets.publish.disclosure.hierarchy import get_finest_area
from urban_assets.publish.disclosure.mobility import MAP_SQUARES
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page.basemap import BASEMAP_TABLES, Basemap
from urban_assets.publish.page.density import Density

UNINHABITED_SHARE, NEIGHBOURHOOD_M = 0.02, 1600


def build_city_basemap(publication: Publication) -> Basemap | None:
    """Return a basemap that opens on where the people are, or None if nothing has a position."""
    metadata = publication.metadata
    frames = {name: metadata.layers[name].to_pandas() for name in BASEMAP_TABLES}
    squares = _combine_squares(publication)
    if len(squares) and all(frames[name].empty for name in ("streets", "land_use", "zones")):
        # With nothing else to draw, the inhabited area gives the city an outline.
        density = Density.from_squares(squares)
        shapes = density.trace_bands([density.compute_threshold(UNINHABITED_SHARE)])
        frames["land_use"] = pd.DataFrame({"geometry": shapely.to_wkb(shapes)})
    for points in _find_population(publication), squares, _locate_zones(frames["zones"]):
        if len(points):
            weights = points["value"].fillna(0) if points["value"].sum() else None
            return Basemap.from_frames(
                points["lon"], points["lat"], weights, frames, metadata.tiles
            )
    return None


def is_inhabited(publication: Publication, lon: ArrayLike, lat: ArrayLike) -> NDArray[np.bool_]:
    """Return whether users are observed near each point, to mask kernels over fields and water."""
    if (squares := _combine_squares(publication)).empty:
        return np.ones(np.size(lon), bool)
    density = Density.from_squares(squares.assign(side_m=squares["side_m"].clip(NEIGHBOURHOOD_M)))
    return density.interpolate(lon, lat) >= density.compute_threshold(UNINHABITED_SHARE)


def locate_squares(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the `rows` that have a square, and add its `area` code, `lon`, `lat` and `side_m`."""
    rows = rows.assign(area=get_finest_area(rows, "square")).dropna(subset="area")
    lon, lat = MAP_SQUARES.get_centres(rows["area"])
    return rows.assign(lon=lon, lat=lat, side_m=MAP_SQUARES.get_sides_m(rows["area"]))


def _combine_squares(publication: Publication) -> pd.DataFrame:
    """Sum the squares of stays and of check-ins, each normalised to a total of 1."""
    tables = [
        publication.get_rows(name) for name in ("visits", "checkins") if publication.has_rows(name)
    ]
    shares = [
        locate_squares(rows.assign(value=rows["value"] / rows["value"].sum())) for rows in tables
    ]
    if not shares:
        return pd.DataFrame()
    return pd.concat(shares).groupby(["lon", "lat", "side_m"], as_index=False)["value"].sum()


def _find_population(publication: Publication) -> pd.DataFrame:
    """Return `lon`, `lat` and `value` from the first published table of population, if any."""
    for name in publication.tables:
        rows = publication.get_rows(name)
        if len(rows) and {"lon", "lat", "population"} <= set(rows):
            return rows[["lon", "lat"]].assign(value=rows["population"])
    return pd.DataFrame()


def _locate_zones(zones: pd.DataFrame) -> pd.DataFrame:
    centres = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(zones["geometry"])))
    return pd.DataFrame(centres, columns=["lon", "lat"]).assign(value=zones["population"].array)
