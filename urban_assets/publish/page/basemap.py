"""The streets, water, land use, zones, names and venues that a page's maps share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from urban_assets.geo.gazetteer import find_neighbourhoods, find_street_names
from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zones, select_counted_zones
from urban_assets.publish.page.blocks import Figure, LegendEntry, Views
from urban_assets.publish.page.layers import Bounds, Geometry, Json, Layer, Shapes, simplify_shapes
from urban_assets.publish.page.palette import LAND_USE_COLOURS
from urban_assets.settings.publish import TileSettings
from urban_assets.tables.geography import PLACE_NAMES, STREETS, STUDY_AREA, WATER
from urban_assets.tables.places import LAND_USE, VENUES, ZONES
from urban_assets.translation import translate as _
from urban_assets.vocabulary import LAND_USES

BASEMAP_TABLES = {
    table.name: table
    for table in (STREETS, WATER, PLACE_NAMES, STUDY_AREA, LAND_USE, ZONES, VENUES)
}
TAIL_SHARE, MIN_SPAN_M = 0.02, 3000
REGION_MARGIN_M = 25_000
"""Features further than this from the opening extent are omitted."""
STREET_KINDS = {
    **dict.fromkeys(["motorway", "primary"], "major_street"),
    **dict.fromkeys(["secondary", "tertiary"], "main_street"),
    "local": "local_street",
    **dict.fromkeys(["service", "path"], "path"),
}
MAX_VERTICES = {"streets": 400_000, "water": 60_000, "land_use": 150_000, "zones": 60_000}
"""With `MAX_POINTS`, these bound a basemap to about 3 MB."""
MAX_POINTS = 15_000
OSM_CREDIT = "© OpenStreetMap contributors"


@dataclass(frozen=True, eq=False)
class Basemap:
    bounds: Bounds
    """The extent on which maps open."""
    frames: Mapping[str, pd.DataFrame]
    """Each of `BASEMAP_TABLES`, with shapely objects in the column `shape`."""
    tiles: TileSettings | None = None

    @classmethod
    def from_frames(
        cls,
        lon: ArrayLike,
        lat: ArrayLike,
        weights: ArrayLike | None = None,
        frames: Mapping[str, pd.DataFrame] | None = None,
        tiles: TileSettings | None = None,
    ) -> Self:
        """Open on all the points, or on most of their `weights`.

        `frames` has the rows of any of `BASEMAP_TABLES`, by name.
        """
        tail_share = 0 if weights is None else TAIL_SHARE
        bounds = Bounds.from_points(lon, lat, weights, tail_share, MIN_SPAN_M)
        tables = {
            name: (frames or {}).get(name, pd.DataFrame()).reindex(columns=list(table.columns))
            for name, table in BASEMAP_TABLES.items()
        }
        tables["zones"] = select_counted_zones(tables["zones"])
        return cls(bounds, {name: _add_shapes(rows) for name, rows in tables.items()}, tiles)

    def build_figure(
        self,
        title: str,
        caption: str,
        views: Views,
        controls: Sequence[str] = (),
        preview: bool = False,
        featured: bool = False,
    ) -> Figure:
        return Figure(title, caption, views, controls, True, self.spec, preview, featured)

    def describe_locations(self, lon: ArrayLike, lat: ArrayLike) -> list[str]:
        """Name each point by its street and its neighbourhood or zone, or else by coordinates."""
        points = self.find_areas(lon, lat)
        points["street"] = find_street_names(self.frames["streets"], lon, lat)
        descriptions = []
        for point in points.fillna("").itertuples():
            area = point.neighbourhood or (point.zone_id and _("zone {zone}", zone=point.zone_id))
            if point.street and area:
                descriptions.append(_("{street}, {area}", street=point.street, area=area))
            else:
                descriptions.append(point.street or area or f"{point.lat:.3f}, {point.lon:.3f}")
        return descriptions

    def find_areas(self, lon: ArrayLike, lat: ArrayLike) -> pd.DataFrame:
        """Return `lon`, `lat`, `zone_id` and `neighbourhood`. An unknown name is empty."""
        zones = self.frames["zones"]
        points = pd.DataFrame({"lon": np.asarray(lon, float), "lat": np.asarray(lat, float)})
        zone_indices = Zones(zones, Squares(1000)).locate_points(lon, lat)
        points["zone_id"] = np.append(zones["zone_id"].to_numpy(object), "")[zone_indices]
        neighbourhoods = find_neighbourhoods(self.frames["place_names"], zones, points)
        return points.assign(neighbourhood=np.where(pd.isna(neighbourhoods), "", neighbourhoods))

    @cached_property
    def spec(self) -> Json:
        """What `scripts/map.js` reads. A page embeds it once."""
        region = shapely.box(*self.bounds.expand(REGION_MARGIN_M))
        frames = {
            name: rows[shapely.intersects(region, shapely.envelope(rows["shape"].to_numpy()))]
            for name, rows in self.frames.items()
        }
        builders = {
            "study_area": _build_outside_layers,
            "land_use": _build_land_use_layers,
            "water": _build_water_layers,
            "streets": _build_street_layers,
            "zones": _build_zone_layers,
            "place_names": _build_place_layers,
            "venues": _build_venue_layers,
        }
        land_use_codes = set(frames["land_use"]["land_use"])
        uses_osm = any("osm" in set(rows.get("source", [])) for rows in self.frames.values())
        credits = [OSM_CREDIT if uses_osm else "", self.tiles.credit if self.tiles else ""]
        return {
            "bounds": self.bounds,
            "layers": [
                layer
                for name, build_layers in builders.items()
                if len(frames[name])
                for layer in build_layers(frames[name])
            ],
            "land_use_legend": [
                LegendEntry(_(name), LAND_USE_COLOURS[code])
                for code, name in LAND_USES.items()
                if code in land_use_codes
            ],
            "tiles": self.tiles and self.tiles.address,
            "credit": " · ".join(filter(None, dict.fromkeys(credits))),
        }


def _add_shapes(rows: pd.DataFrame) -> pd.DataFrame:
    if "geometry" in rows:
        shapes = shapely.from_wkb(rows["geometry"].to_numpy(object))
    else:
        shapes = shapely.points(rows[["lon", "lat"]].to_numpy(float))
    return rows.assign(shape=shapes).reset_index(drop=True)


def _select_within_budget(shapes: Shapes, max_vertices: int) -> slice:
    """Return the longest prefix of `shapes` that has at most `max_vertices`, but not none."""
    vertex_counts = shapely.get_num_coordinates(shapes).cumsum()
    return slice(max(1, int(np.searchsorted(vertex_counts, max_vertices, side="right"))))


def _simplify_by_area(rows: pd.DataFrame, max_vertices: int) -> pd.DataFrame:
    """Sort by decreasing area, so that small polygons are drawn on top and are dropped first."""
    rows = rows.take(np.argsort(-shapely.area(rows["shape"].to_numpy()), stable=True))
    shapes = simplify_shapes(rows["shape"][: max_vertices // 5], max_vertices)
    selection = _select_within_budget(shapes, max_vertices)
    return rows[: len(shapes)].assign(shape=shapes)[selection]


def _build_point_layer(kind: str, shapes: ArrayLike, names: pd.Series) -> Layer:
    geometry = Geometry("Point", shapely.get_coordinates(np.asarray(shapes)))
    return Layer(kind, geometry, {"name": names.astype(object).fillna("").to_numpy()})


def _build_outside_layers(study_area: pd.DataFrame) -> Iterator[Layer]:
    """Shade the surroundings of the study area, which gives a city with no water its shore."""
    if study_area["source"].iloc[0] in ("boundary", "zones"):
        (area,) = shapely.make_valid(simplify_shapes(study_area["shape"], MAX_VERTICES["water"]))
        surroundings = shapely.box(*Bounds(*area.bounds).expand(20 * REGION_MARGIN_M))
        yield Layer("outside", Geometry.from_polygons([surroundings.difference(area)]))


def _build_land_use_layers(land_use: pd.DataFrame) -> Iterator[Layer]:
    rows = _simplify_by_area(land_use, MAX_VERTICES["land_use"])
    colours = rows["land_use"].map(LAND_USE_COLOURS).to_numpy(object)
    yield Layer("land_use", Geometry.from_polygons(rows["shape"]), {"colour": colours})


def _build_water_layers(water: pd.DataFrame) -> Iterator[Layer]:
    rows = _simplify_by_area(water, MAX_VERTICES["water"])
    yield Layer("water", Geometry.from_polygons(rows["shape"]))


def _build_street_layers(streets: pd.DataFrame) -> Iterator[Layer]:
    """Merge the lines of each name, so that a label fits. Over budget, drop the smallest kinds."""
    vertex_budget = MAX_VERTICES["streets"]
    kinds = streets["street_class"].map(STREET_KINDS)
    for kind in dict.fromkeys(STREET_KINDS.values()):
        rows = streets[kinds == kind]
        if rows.empty:
            continue
        if kind == "path" and shapely.get_num_coordinates(rows["shape"]).sum() > 2 * vertex_budget:
            return
        codes, names = pd.factorize(rows["name"].astype(object).fillna(""))
        order = np.argsort(codes, stable=True)
        lines = shapely.multilinestrings(rows["shape"].to_numpy()[order], indices=codes[order])
        lines = simplify_shapes(shapely.line_merge(lines), vertex_budget)
        vertex_budget -= shapely.get_num_coordinates(lines).sum()
        if vertex_budget < 0:
            return
        yield Layer(kind, Geometry.from_lines(lines), {"name": names.to_numpy(object)})


def _build_zone_layers(zones: pd.DataFrame) -> Iterator[Layer]:
    rows = _simplify_by_area(zones, MAX_VERTICES["zones"])
    yield Layer("zone", Geometry.from_polygons(rows["shape"]))
    centres = shapely.point_on_surface(zones["shape"][rows.index].to_numpy())
    yield _build_point_layer("zone_label", centres, rows["zone_id"])


def _build_place_layers(places: pd.DataFrame) -> Iterator[Layer]:
    places = places.sort_values("population", ascending=False, kind="stable")[:MAX_POINTS]
    for rank, rows in places.groupby("rank"):
        yield _build_point_layer(f"place_{rank}", rows["shape"], rows["name"])


def _build_venue_layers(venues: pd.DataFrame) -> Iterator[Layer]:
    rows = venues.sort_values("cultural", ascending=False, kind="stable")[:MAX_POINTS]
    yield _build_point_layer("venue", rows["shape"], get_venue_names(rows))


def get_venue_names(venues: pd.DataFrame) -> pd.Series:
    """Return each venue's name, or else its category."""
    return venues["name"].astype(object).fillna(venues["category"])
