import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import Point, box

from tests.datasets import make_dataset
from tests.geography.helpers import (
    build_tables,
    get_shapes,
    make_grid_lines,
    make_layer,
    make_line,
    read_sources,
    to_degrees,
)
from urban_assets.access.population_api import spread_population
from urban_assets.access.population_surface import Anchors, SurfaceLayers, build_population_cells
from urban_assets.errors import UserError
from urban_assets.ingest.api import read_extract
from urban_assets.ingest.places.extract import select_layer
from urban_assets.ingest.places.merging import merge_land_use
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.geography import PopulationSettings
from urban_assets.tables import TABLES
from urban_resources.notes import collect_notes

WEST, EAST = box(0, 0, 500, 1000), box(500, 0, 1000, 1000)
STREETS = [(line, {"highway": "residential"}) for line in make_grid_lines()]


@pytest.fixture
def build_cells(tmp_path):
    def build_from_sources(settings=None, anchors=None, **sources):
        rows = read_sources(tmp_path, **sources)
        tables = build_tables(rows) | {
            "land_use": merge_land_use(
                rows["landuse"], rows["osm"], CategorySettings()
            ).to_pandas(),
            "buildings": select_layer(rows["osm"], "buildings"),
        }
        geography = SurfaceLayers(**{name: tables[name] for name in SurfaceLayers._fields})
        return build_population_cells(geography, PopulationSettings(**settings or {}), anchors)

    return build_from_sources


def make_zone(population=1000):
    return make_layer([box(0, 0, 1000, 1000)], id=["a"], population=[population])


def sum_within(cells, area):
    return cells["population"][shapely.intersects(area, get_shapes(cells))].sum()


@pytest.mark.parametrize("seed", range(3))
def test_zone_totals_are_kept_and_cells_are_on_dry_land_in_their_zone(build_cells, seed):
    rng = np.random.default_rng(seed)
    sites = shapely.multipoints(rng.uniform(0, 2000, (12, 2)))
    shapes = shapely.intersection(
        shapely.get_parts(shapely.voronoi_polygons(sites)), box(0, 0, 2000, 2000)
    )
    zones = make_layer(shapes, id=list("abcdefghijkl"), population=rng.integers(1, 9000, 12))
    discs = shapely.buffer(shapely.points(rng.uniform(0, 2000, (9, 2))), rng.uniform(20, 200, 9))
    land_use = make_layer(discs, type=["water", "park", "residential"] * 3)
    streets = make_layer(shapely.linestrings(rng.uniform(0, 1500, (5, 2, 2))))
    cells = build_cells(zones=zones, landuse=land_use, streets=streets)
    expected = zones.set_index("id")["population"]
    assert cells.groupby("zone_id")["population"].sum().to_dict() == pytest.approx(
        expected.to_dict()
    )
    assert shapely.intersects(
        shapes[expected.index.get_indexer(cells["zone_id"])], get_shapes(cells)
    ).all()
    assert sum_within(cells, shapely.union_all([*discs[::3], *discs[1::3]])) == 0
    assert not cells["is_personal"].any()


def test_people_are_on_residential_land_and_else_near_streets_and_else_even(build_cells):
    land_use = make_layer([WEST, EAST], type=["residential", "commercial"])
    cells = build_cells(zones=make_zone(), landuse=land_use, streets=make_layer(make_grid_lines()))
    assert sum_within(cells, WEST) == pytest.approx(1000)
    cells = build_cells(zones=make_zone(), streets=make_layer([make_line((0, 250), (1000, 250))]))
    assert sum_within(cells, box(0, 249, 1000, 251)) == pytest.approx(1000)
    cells = build_cells(zones=make_zone())
    assert sum_within(cells, WEST) == pytest.approx(500, rel=0.11)
    assert cells["population"].max() == pytest.approx(10)


def test_buildings_are_weighted_by_floor_area_and_use(build_cells):
    buildings = [
        (box(10, 10, 50, 50), {"building": "apartments", "building:levels": "6"}),
        (box(610, 10, 650, 50), {"building": "house", "building:levels": "2"}),
        (box(10, 610, 50, 650), {"building": "industrial"}),
        (box(610, 610, 650, 650), {"building": "garage"}),
    ]
    cells = build_cells(zones=make_zone(400), osm=buildings)
    assert cells["population"].tolist() == pytest.approx([300, 100], rel=0.01)
    crowded_cells = build_cells(zones=make_zone(40_000), osm=buildings)
    assert crowded_cells["population"].max() < 2500


def test_zone_that_is_all_park_or_water_keeps_its_total(build_cells):
    zones = make_layer([WEST, EAST], id=["park", "lake"], population=[7, 9])
    cells = build_cells(zones=zones, landuse=make_layer([WEST, EAST], type=["park", "water"]))
    assert cells.groupby("zone_id")["population"].sum().to_dict() == pytest.approx(
        {"park": 7, "lake": 9}
    )


def test_boundary_clips_the_census(build_cells):
    with collect_notes() as notes:
        cells = build_cells(zones=make_zone(), boundary=make_layer([WEST]))
    assert cells["population"].sum() == pytest.approx(500)
    assert "500 of the 1,000 people" in notes[0]
    assert build_cells(zones=make_zone(), boundary=make_layer([box(5000, 0, 6000, 100)])).empty


@pytest.mark.parametrize(
    ("tag", "settings", "expected_text"),
    [
        ("12000", {}, "12,000 people"),
        ("900000", {}, "40 m² of floor"),
        ("12000", {"total": 5000}, "5,000 people"),
    ],
)
def test_extract_alone_gives_an_estimate(build_cells, tag, settings, expected_text):
    town = Point(550, 550), {"place": "town", "name": "Town", "population": tag}
    with collect_notes() as notes:
        cells = build_cells(settings, osm=[*STREETS, town])
    assert set(cells["source"]) == {"estimate"}
    assert f"{cells['population'].sum():,.0f} people" in notes[0]
    assert expected_text in notes[0]


def test_daytime_population_is_from_a_column_or_from_jobs(build_cells):
    zones = make_layer(
        [WEST, EAST], id=["west", "east"], population=[900, 100], jobs=[0, 400], noon=[1, 2]
    )

    def sum_by_zone(**settings):
        cells = build_cells({"basis": "daytime", **settings}, zones=zones)
        return cells.groupby("zone_id")["population"].sum().to_dict()

    assert sum_by_zone() == pytest.approx({"west": 540, "east": 460})
    assert sum_by_zone(daytime_column="noon") == pytest.approx({"west": 1, "east": 2})
    with pytest.raises(UserError, match="jobs, noon"):
        sum_by_zone(daytime_column="midday")


@pytest.mark.parametrize(
    ("basis", "expected_source", "expected_people", "expected_east_people"),
    [("residents", "homes", 30, 0), ("daytime", "signalling_daytime", 35, 25)],
)
def test_signalling_gives_personal_cells_without_a_census(
    build_cells, tmp_path, basis, expected_source, expected_people, expected_east_people
):
    (home_lon, lat), (work_lon, _) = shapely.get_coordinates(
        to_degrees([Point(0, 0), Point(3000, 0)])
    )
    users = pd.DataFrame(
        {
            "user_id": [f"user-{index}" for index in range(40)],
            "user_group": ["resident"] * 30 + ["commuter"] * 5 + ["visitor"] * 5,
            "home_lon": home_lon,
            "home_lat": lat,
            "work_lon": [None] * 10 + [work_lon] * 30,
            "work_lat": lat,
        }
    )
    frames = {"user_anchors": users, "census_weights": None, "zones": None}
    anchors = Anchors(
        *(make_dataset(tmp_path, TABLES[name], rows) for name, rows in frames.items())
    )
    cells = build_cells({"basis": basis, "total": 300}, anchors)
    assert cells["is_personal"].all()
    assert set(cells["source"]) == {expected_source}
    assert cells["people"].sum() == expected_people
    assert cells["population"].sum() == pytest.approx(10 * expected_people)
    assert sum_within(cells, box(2000, -500, 4000, 500)) == pytest.approx(10 * expected_east_people)


def test_spread_population_matches_the_table(build_cells, tmp_path):
    features = [*STREETS, (box(10, 10, 90, 90), {"building": "apartments"})]
    zones = make_layer([WEST, EAST], zone_id=[1, 2], population=[300, 700])
    expected = build_cells(zones=zones, osm=features)
    actual = spread_population(zones.to_crs(3857), read_extract(tmp_path / "osm.osm"))
    totals = (
        cells.groupby(["zone_id", "spread_over"])["population"].sum()
        for cells in (actual, expected)
    )
    pd.testing.assert_series_equal(*totals, rtol=0.1)
    assert spread_population(zones[:0]).empty
