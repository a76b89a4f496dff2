"""The table `population_cells`: which totals are used, and the land over which they are spread."""

import json
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.errors import UserError
from urban_assets.geo.dasymetric import (
    DAYTIME_FACTORS,
    RESIDENT_FACTORS,
    Settlement,
    aggregate_to_cells,
)
from urban_assets.geo.local_scale import Geometries, LocalScale, load_geometries, locate_coordinates
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.geo.zoning import select_counted_zones
from urban_assets.ingest.categories import find_kind
from urban_assets.ingest.places.extract import select_layer
from urban_assets.ingest.raw_table import normalise_name
from urban_assets.ingest.values import parse_counts
from urban_assets.settings.geography import PopulationSettings
from urban_assets.tables.geography import POPULATION_CELLS
from urban_assets.tables.mobility import COMMUTER, RESIDENT
from urban_assets.travel.census import read_weighted_users
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

ANCHOR_SQUARE_M = 400
"""Homes and workplaces are counted in squares of about the precision of their positions."""
BYTES_PER_ANCHOR = 300
FLOOR_M2_PER_PERSON = 40
PLAUSIBLE_FLOOR_M2_PER_PERSON = 10, 160
"""A place's `population` tag is used only if it implies a floor area within this range."""

_DAYTIME_PATTERN = "day(time)?(pop|population)|(pop|population)day(time)?|daytime|(白天|日间)人口"
_JOBS_PATTERN = "(total)?(jobs?|employment|emp)|jobcount|empleos?|empregos|就业岗位|岗位数?"
_LODGING_PATTERN = "(?i)hotel|motel|hostel|resort|guest.?house|酒店|宾馆"


class SurfaceLayers(NamedTuple):
    """The city-wide tables, as DataFrames, and the rows of `osm/` that are buildings."""

    zones: pd.DataFrame
    study_area: pd.DataFrame
    streets: pd.DataFrame
    water: pd.DataFrame
    land_use: pd.DataFrame
    place_names: pd.DataFrame
    buildings: pd.DataFrame


class Anchors(NamedTuple):
    """The datasets from which homes and workplaces are counted, for the baseline window."""

    user_anchors: Dataset
    census_weights: Dataset
    zones: Dataset


class _Totals(NamedTuple):
    source: str
    areas: Geometries
    populations: np.ndarray
    people: np.ndarray | None = None
    """The distinct people in each area, if it is counted from signalling."""


def build_population_table(
    datasets: list[Dataset], osm_rows: pa.Table, anchors: Anchors, settings: PopulationSettings
) -> pd.DataFrame:
    """Return `population_cells`. `datasets` are the tables of `SurfaceLayers`, in its order."""
    frames = (dataset.to_pandas() for dataset in datasets)
    geography = SurfaceLayers._make([*frames, select_layer(osm_rows, "buildings")])
    return build_population_cells(geography, settings, anchors)


def build_population_cells(
    geography: SurfaceLayers, settings: PopulationSettings, anchors: Anchors | None = None
) -> pd.DataFrame:
    """Spread the best available totals over the inhabited land of the study area."""
    no_cells = POPULATION_CELLS.schema.empty_table().to_pandas()
    zones = select_counted_zones(geography.zones)
    zone_shapes = load_geometries(zones)
    totals = _select_totals(zones, zone_shapes, anchors, settings)
    if not totals and geography.study_area.empty:
        return no_cells
    areas = totals.areas if totals else load_geometries(geography.study_area)
    is_daytime = "daytime" in totals.source if totals else settings.basis == "daytime"
    settlement = _build_settlement(geography, LocalScale.from_geometries(areas), is_daytime)
    if not (totals := totals or _estimate_totals(geography, settlement, settings)):
        return no_cells
    scale = settlement.scale
    points = settlement.distribute_totals(scale.to_metres(areas), totals.populations)
    points[["lon", "lat"]] = points[["x", "y"]].to_numpy() / scale.metres_per_degree
    if geography.study_area["source"].eq("boundary").any() or totals.people is not None:
        points = _clip_to_study_area(points, geography.study_area, totals)
    cells = aggregate_to_cells(points)
    zone_indices = (
        cells["area_index"]
        if areas is zone_shapes
        else locate_coordinates(zone_shapes, cells[["lon", "lat"]].to_numpy())
    )
    return cells.assign(
        zone_id=np.append(np.asarray(zones["zone_id"], object), [None])[zone_indices],
        source=totals.source,
        is_personal=totals.people is not None,
        people=None if totals.people is None else _allocate_people(cells, totals),
    )[POPULATION_CELLS.schema.names]


def _select_totals(
    zones: pd.DataFrame, shapes: Geometries, anchors: Anchors | None, settings: PopulationSettings
) -> _Totals | None:
    residents = zones["population"].fillna(0).to_numpy(float)
    if settings.basis == "daytime":
        if totals := _select_daytime_totals(zones, shapes, anchors, settings):
            return totals
        add_note(
            "`population.basis` is daytime, but there is no signalling, and zones/ has no column "
            "of jobs or of daytime population. Name one as `population.daytime_column`."
            + " Residents are used instead."
            * bool(residents.any())
        )
    if not residents.any():
        return _count_anchors(anchors, settings, is_daytime=False)
    if missing_count := zones["population"].isna().sum():
        add_note(f"{missing_count:,} zones have no population, and nobody in population_cells.")
    return _Totals("census", shapes, residents)


def _select_daytime_totals(
    zones: pd.DataFrame, shapes: Geometries, anchors: Anchors | None, settings: PopulationSettings
) -> _Totals | None:
    attributes = pd.DataFrame(map(json.loads, zones["attributes"].fillna("{}")))

    def read_column(pattern: str) -> np.ndarray | None:
        for name in attributes:
            if re.fullmatch(pattern, normalise_name(name)):
                counts = parse_counts(pa.array(attributes[name])).fill_null(0).to_numpy()
                return counts if counts.any() else None
        return None

    name = settings.daytime_column
    if (counts := read_column(normalise_name(name) if name else _DAYTIME_PATTERN)) is not None:
        return _Totals("census_daytime", shapes, counts)
    if name:
        raise UserError(
            f"`population.daytime_column` is {name!r}, which is no column of numbers in zones/. "
            f"Its other columns are: {', '.join(attributes) or 'none'}."
        )
    if totals := _count_anchors(anchors, settings, is_daytime=True):
        return totals
    if (jobs := read_column(_JOBS_PATTERN)) is None:
        return None
    residents = zones["population"].fillna(0).to_numpy(float)
    home_share = 1 - jobs.sum() / max(residents.sum(), jobs.sum())
    return _Totals("census_daytime", shapes, jobs + home_share * residents)


def _count_anchors(
    anchors: Anchors | None, settings: PopulationSettings, is_daytime: bool
) -> _Totals | None:
    """Count homes, or daytime positions, on the date with the most residents and commuters."""
    if not anchors or not anchors.user_anchors.row_count:
        return None
    days = anchors.user_anchors.query(
        "SELECT date FROM user_anchors WHERE user_group IN (?, ?) "
        "GROUP BY date ORDER BY count(home_lon) + count(work_lon) DESC, date LIMIT 1",
        RESIDENT,
        COMMUTER,
    )["date"]
    if days.empty:
        return None
    user_anchors, frames = anchors.user_anchors.select_dates([days.iloc[0]]), []
    for buckets in user_anchors.split_buckets(BYTES_PER_ANCHOR):
        datasets = user_anchors.select_buckets(buckets), anchors.census_weights, anchors.zones
        users = read_weighted_users(*datasets, days.iloc[0], ["work_lon", "work_lat", "routine"])
        is_resident = users["user_group"] == RESIDENT
        is_at_work = (is_resident | (users["user_group"] == COMMUTER)) & is_daytime
        is_at_work &= users["work_lon"].notna() & (users["routine"] != "W-H")
        positions = {
            axis: users[f"work_{axis}"].where(is_at_work, users[f"home_{axis}"].where(is_resident))
            for axis in ("lon", "lat")
        }
        frames.append(users[["weight"]].assign(is_resident=is_resident, **positions).dropna())
    users = pd.concat(frames).query("weight > 0")
    if users.empty:
        return None
    scale = LocalScale.from_geometries(shapely.points(0, users["lat"].median()))
    sides = ANCHOR_SQUARE_M / scale.metres_per_degree
    squares = users.groupby([users["lon"] // sides[0], users["lat"] // sides[1]])["weight"]
    populations, people = squares.sum(), squares.size()
    if settings.total and not anchors.census_weights.row_count:
        populations *= settings.total / (users["weight"][users["is_resident"]].sum() or 1)
    elif not anchors.census_weights.row_count:
        add_note(
            "population_cells counts phones, since zones/ gives no population. To count people, "
            "add populations to zones/, or set `population.total`."
        )
    corners = populations.index.to_frame().to_numpy() * sides
    areas = shapely.box(*corners.T, *(corners + sides).T)
    source = "signalling_daytime" if is_daytime else "homes"
    return _Totals(source, areas, populations.to_numpy(), people.to_numpy())


def _estimate_totals(
    geography: SurfaceLayers, settlement: Settlement, settings: PopulationSettings
) -> _Totals | None:
    """Use `population.total`, or else a plausible `population` tag, or else the floor area."""
    points, places = settlement.floor_points, geography.place_names
    lon, lat = (points[["x", "y"]].to_numpy() / settlement.scale.metres_per_degree).T
    floor_m2 = points["weight"][is_on_site_land(geography.study_area, lon, lat)].sum()
    is_inside = is_on_site_land(geography.study_area, places["lon"], places["lat"])
    largest_place = places[is_inside].nlargest(1, "population").query("population > 0")
    is_plausible = (floor_m2 / largest_place["population"]).between(*PLAUSIBLE_FLOOR_M2_PER_PERSON)
    if settings.total:
        total, origin = settings.total, "`population.total`"
    elif geography.streets.empty or not floor_m2:
        return None
    elif is_plausible.any():
        total, name = largest_place[["population", "name"]].iloc[0]
        origin = f"OpenStreetMap's population of {name}"
    else:
        total, origin = (
            floor_m2 / FLOOR_M2_PER_PERSON,
            f"{FLOOR_M2_PER_PERSON} m² of floor for each",
        )
    add_note(
        f"The population is an estimate: {total:,.0f} people ({origin}), placed by buildings, land "
        "use and streets. Populations in zones/ would replace it."
        + " Set `population.total` if the total is known."
        * (not settings.total)
    )
    return _Totals("estimate", load_geometries(geography.study_area), np.array([total]))


def _build_settlement(geography: SurfaceLayers, scale: LocalScale, is_daytime: bool) -> Settlement:
    land_use, streets = geography.land_use, geography.streets
    land_use = land_use.assign(geometry=scale.to_metres(load_geometries(land_use)))
    land_use = land_use[shapely.get_dimensions(land_use["geometry"]) == 2]
    categories = land_use["category"].fillna("")
    park_categories = [name for name in categories.unique() if find_kind(name) == "park"]
    is_park = categories.isin(park_categories) & (land_use["land_use"] == "T")
    land_use = land_use.assign(
        land_use=land_use["land_use"].mask(categories.str.contains(_LODGING_PATTERN), "B"),
        is_building=categories.str.startswith("building="),
    )
    has_frontage = streets["is_walkable"] & ~streets["is_grade_separated"]
    has_frontage &= ~streets["street_class"].isin(["motorway", "service", "path"])
    buildings = geography.buildings[["footprint_m2", "floor_count"]]
    buildings[["x", "y"]] = (
        shapely.get_coordinates(load_geometries(geography.buildings)) * scale.metres_per_degree
    )
    return Settlement(
        scale,
        buildings,
        land_use,
        streets=scale.to_metres(load_geometries(streets[has_frontage])),
        water=scale.to_metres(load_geometries(geography.water)),
        parks=land_use["geometry"][is_park].to_numpy(),
        factors=DAYTIME_FACTORS if is_daytime else RESIDENT_FACTORS,
    )


def _clip_to_study_area(
    points: pd.DataFrame, study_area: pd.DataFrame, totals: _Totals
) -> pd.DataFrame:
    is_inside = is_on_site_land(study_area, points["lon"], points["lat"])
    outside_count = round(points["population"][~is_inside].sum())
    if outside_count and totals.people is None:
        add_note(
            f"{outside_count:,} of the {totals.populations.sum():,.0f} people in zones/ are "
            "outside boundary/, and are not in population_cells."
        )
    return points[is_inside]


def _allocate_people(cells: pd.DataFrame, totals: _Totals) -> pd.Series:
    """Divide each area's people among its cells as integers, so that nobody is counted twice."""
    assert totals.people is not None
    areas = cells["area_index"]
    shares = cells["population"] * (totals.people / totals.populations)[areas]
    running_totals = np.floor(shares.groupby(areas).cumsum() + 1e-6)
    return running_totals.groupby(areas).diff().fillna(running_totals).astype(np.int64)
