"""The tables of streets, water, names and land, built from the kept rows of their sources."""

import json
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.geo.coastline import build_sea
from urban_assets.geo.local_scale import Geometries, LocalScale, compute_areas_m2, load_geometries
from urban_assets.geo.noding import node_lines
from urban_assets.geo.site_land import WORLD, is_on_site_land, subtract_areas
from urban_assets.ingest.places.extract import PLACE_RANKS, select_layer
from urban_assets.ingest.places.features import ensure_schema
from urban_assets.ingest.places.geometries import compute_representative_points
from urban_assets.ingest.places.tables import resolve_duplicate_ids
from urban_assets.ingest.raw_table import normalise_name
from urban_assets.tables import geography as tables
from urban_resources.notes import add_note

SOURCES = ("osm", "streets", "landuse", "boundary", "exclusions", "candidates")
OSM_LAYERS = ("streets", "coastline", "water", "boundaries", "place_names")
SLIVER_WIDTH_DEGREES = 1e-7
"""About a centimetre. Narrower gaps between adjacent zones are closed."""
COVERAGE_MARGIN_M = 100
COVERAGE_CELL_M = 500
COVERAGE_GAP_M = 2000
"""The streets cover the land between any two that are closer than this."""
MIN_BOUNDARY_OVERLAP = 0.5
"""The intersection over union with the streets' coverage from which a boundary is the city's."""

_SEA_PATTERN = "sea|ocean|seaandocean|marinewaters|海域|海洋|corine523"
_WATER_PATTERN = (
    "(natural|landuse|waterway)?(inland|open)?"
    "(waters?|waterbod(y|ies)|watercourses?|riverbank|rivers?|lakes?|reservoirs?|ponds?|canals?)"
    f"|{_SEA_PATTERN}|.*(水域|水面)|河流|湖泊|水库"
    r"|corine5\d\d|urbanatlas5\d{4}|chinalandsurvey110[1-4]\w?|gb50137e1\d?|chinaspatialplan170[1-4]"
)
_NAME_COLUMN_PATTERNS = [
    (3, r"(neighbou?rhood|barrio|bairro|quart(ier|er)|ward|nta|suburb)(name|nm)?|街道|社区|乡镇"),
    (2, r"(boro(ugh)?|district|distrito|bezirk|comuna|arrondissement)(name|nm)?|区县|行政区"),
    (3, r"(zone|area)?name|nom|nombre|nome|名称"),
]
"""The rank of the names in each column of the zones. The first column of a rank is used."""


def build_geography(rows: Mapping[str, pa.Table], zones: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the tables by name, from the kept `rows` of each of `SOURCES` and from `zones`."""
    streets = build_streets(rows["streets"], rows["osm"])
    lines = load_geometries(streets)
    land_points = shapely.get_point(lines[~streets["is_grade_separated"].to_numpy(bool)], 0)
    water = _build_water(rows["osm"], rows["landuse"], land_points)
    water_shapes = load_geometries(water)
    areas = _find_study_area(rows, zones, lines, water_shapes[water["kind"] == "sea"])
    exclusions = load_geometries(ensure_schema(rows["exclusions"], "exclusions"))
    removed_areas = np.concatenate([water_shapes, exclusions])
    land = [
        subtract_areas(area, removed_areas)
        for area in list(areas.values()) or [WORLD] * bool(len(removed_areas))
    ]
    if any(area.is_empty for area in land):
        add_note("Water and exclusions/ cover the whole study area, so no site can be proposed.")
    site_land = pd.DataFrame({"geometry": [area.wkb for area in land]})
    return {
        tables.STREETS.name: streets,
        tables.WATER.name: water,
        tables.PLACE_NAMES.name: _build_place_names(rows["osm"], zones),
        tables.STUDY_AREA.name: pd.DataFrame(
            {"source": list(areas), "geometry": [area.wkb for area in areas.values()]}
        ),
        tables.SITE_LAND.name: site_land,
        tables.CANDIDATES.name: build_candidates(rows["candidates"], site_land),
    }


def build_streets(rows: pa.Table, osm_rows: pa.Table) -> pd.DataFrame:
    """Return `streets` from `rows` of `streets/`, or if there are none from `osm_rows`."""
    streets = ensure_schema(rows, "streets").to_pandas()
    streets["source"] = np.where(streets["is_noded"].eq(True), "osm", "streets")
    if streets.empty:
        streets = select_layer(osm_rows, "streets")
    elif len(osm_rows):
        add_note("streets/ replaces the streets in osm/.")
    lines, indices = shapely.get_parts(load_geometries(streets), return_index=True)
    streets = streets.take(indices).reset_index(drop=True)
    if streets["source"].ne("osm").any():
        is_elevated = streets["is_grade_separated"] | (streets["street_class"] == "motorway")
        lines, joined_count, separated_count = node_lines(
            lines,
            streets["level"].to_numpy(),
            is_elevated.to_numpy(),
            streets["file"].factorize()[0],
        )
        if joined_count or separated_count:
            add_note(
                f"Lines in streets/ were joined at {joined_count:,} points where they shared no "
                f"vertex, and {separated_count:,} crossings were left as bridges or tunnels."
            )
    return streets.assign(geometry=shapely.to_wkb(lines))[tables.STREETS.schema.names]


def build_candidates(rows: pa.Table, site_land: pd.DataFrame) -> pd.DataFrame:
    """Return `candidates`. A parcel's point is on its part that is on `site_land`, if any."""
    candidates = ensure_schema(rows, "candidates").to_pandas()
    candidates["candidate_id"] = candidates["candidate_id"].fillna(candidates["row"].astype("str"))
    candidates = resolve_duplicate_ids(
        candidates, "candidate", ["row"], lambda repeats, _: np.zeros(len(repeats), bool)
    )
    shapes = load_geometries(candidates)
    points = compute_representative_points(shapes)
    is_allowed = is_on_site_land(site_land, shapely.get_x(points), shapely.get_y(points))
    for land in load_geometries(site_land):
        shapely.prepare(land)
        indices = np.flatnonzero(~is_allowed & shapely.overlaps(land, shapes))
        points[indices] = shapely.point_on_surface(shapely.intersection(land, shapes[indices]))
        is_allowed[indices] = True
    if not is_allowed.all():
        add_note(
            f"{(~is_allowed).sum():,} of {len(candidates):,} candidates are outside the study "
            "area, on water or in exclusions/, and are not used. See candidates.is_allowed."
        )
    areas_m2 = compute_areas_m2(shapes)
    return candidates.assign(
        lon=shapely.get_x(points),
        lat=shapely.get_y(points),
        area_m2=np.where(areas_m2 > 0, areas_m2, np.nan),
        is_allowed=is_allowed,
    )[tables.CANDIDATES.schema.names]


def _build_water(
    osm_rows: pa.Table, land_use_rows: pa.Table, land_points: Geometries
) -> pd.DataFrame:
    sea = build_sea(load_geometries(select_layer(osm_rows, "coastline")), land_points)
    land_use = ensure_schema(land_use_rows, "landuse").to_pandas()
    codes, keys = land_use["lookup_key"].fillna(land_use["category"]).factorize()
    kinds = np.array([_find_water_kind(key) for key in keys], object)[codes]
    shapes = land_use.assign(kind=kinds, source="landuse").dropna(subset="kind")
    frames = [
        pd.DataFrame({"kind": "sea", "source": "osm", "geometry": shapely.to_wkb(sea)}),
        select_layer(osm_rows, "water").assign(kind="inland"),
        shapes[shapely.get_dimensions(load_geometries(shapes)) == 2],
    ]
    water = pd.concat(frames)[tables.WATER.schema.names]
    return water.drop_duplicates("geometry", ignore_index=True)


def _find_water_kind(category: str) -> str | None:
    name = normalise_name(category)
    if not re.fullmatch(_WATER_PATTERN, name):
        return None
    return "sea" if re.fullmatch(_SEA_PATTERN, name) else "inland"


def _find_study_area(
    rows: Mapping[str, pa.Table], zones: pd.DataFrame, lines: Geometries, sea: Geometries
) -> dict[str, shapely.Geometry]:
    """Return the area under the name of the first source that gives one, or else no item."""
    zone_shapes = load_geometries(zones[zones["parent_zone_id"].isna()])
    if len(rows["boundary"]):
        boundary = shapely.union_all(load_geometries(rows["boundary"]))
        for source, shapes in (("zones", zone_shapes), ("streets", lines)):
            if len(shapes) and not len(shapely.STRtree(shapes).query(boundary, "intersects")):
                add_note(f"boundary/ contains none of the {source}. Check the `crs` of both.")
        return {"boundary": boundary}
    if len(zone_shapes):
        area = shapely.union_all(zone_shapes).buffer(SLIVER_WIDTH_DEGREES, join_style="mitre")
        return {"zones": area.buffer(-SLIVER_WIDTH_DEGREES, join_style="mitre")}
    if not len(lines):
        return {}
    coverage = subtract_areas(_compute_coverage(lines), sea)
    if len(rows["streets"]):
        return {"streets": coverage}
    boundaries = select_layer(rows["osm"], "boundaries")
    shapes = np.array([subtract_areas(shape, sea) for shape in load_geometries(boundaries)], object)
    shared_areas = shapely.area(shapely.intersection(shapes, coverage))
    overlaps = shared_areas / (shapely.area(shapes) + coverage.area - shared_areas)
    if overlaps.max(initial=0) < MIN_BOUNDARY_OVERLAP:
        return {"osm": coverage}
    add_note(
        f"The study area is the boundary of {boundaries['name'].iloc[overlaps.argmax()]} in osm/. "
        "To use another, put it in boundary/."
    )
    return {"osm": shapes[overlaps.argmax()]}


def _compute_coverage(lines: Geometries) -> shapely.Geometry:
    """Return the morphological closing of `lines`, with a margin and no holes."""
    scale = LocalScale.from_geometries(lines)
    vertices = shapely.get_coordinates(shapely.segmentize(scale.to_metres(lines), COVERAGE_CELL_M))
    squares = pd.DataFrame(vertices).groupby(list((vertices // COVERAGE_CELL_M).T))
    corners = np.hstack([squares.min() - COVERAGE_GAP_M / 2, squares.max() + COVERAGE_GAP_M / 2])
    area = shapely.union_all(shapely.box(*corners.T))
    outlines = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area)))
    area = shapely.union_all(outlines).buffer(
        COVERAGE_MARGIN_M - COVERAGE_GAP_M / 2, join_style="mitre"
    )
    return scale.to_degrees(area)


def _build_place_names(osm_rows: pa.Table, zones: pd.DataFrame) -> pd.DataFrame:
    places = select_layer(osm_rows, "place_names").rename(columns={"category": "kind"})
    places["rank"] = places["kind"].map(PLACE_RANKS)
    # A place is often both a node and an area. Nodes come first, and are placed for a label.
    places = places[places["id"].str.startswith("node") | ~places.duplicated(["name", "kind"])]
    places[["lon", "lat"]] = shapely.get_coordinates(load_geometries(places))
    frames = [places] if places["rank"].gt(1).any() else [places, *_list_zone_names(zones)]
    return pd.concat(frames, ignore_index=True)[tables.PLACE_NAMES.schema.names]


def _list_zone_names(zones: pd.DataFrame) -> list[pd.DataFrame]:
    """Place each name in the zones' name columns in its zone that is nearest to their centre."""
    attributes = pd.DataFrame(map(json.loads, zones["attributes"].fillna("{}")), zones.index)
    columns: dict[int, str] = {}
    for rank, pattern in _NAME_COLUMN_PATTERNS:
        for column in attributes:
            if re.fullmatch(pattern, normalise_name(column)):
                columns.setdefault(rank, column)
    points = shapely.get_coordinates(shapely.point_on_surface(load_geometries(zones)))
    frames = []
    for rank, column in columns.items():
        places = pd.DataFrame(points, zones.index, ["lon", "lat"]).assign(
            name=attributes[column].astype("str"), kind=column, rank=rank, source="zones"
        )
        places = places[places["name"].str.fullmatch(r"\D{2,}")]  # `Tract 12` names no place.
        centres = places.groupby("name")[["lon", "lat"]].transform("median")
        distances = (places[["lon", "lat"]] - centres).pow(2).sum(axis=1)
        frames.append(places.loc[distances.groupby(places["name"]).idxmin()])
    return frames
