import json

import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import Point, box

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
from urban_assets.errors import UserError
from urban_assets.geo.gazetteer import find_neighbourhoods
from urban_assets.geo.site_land import is_on_site_land
from urban_assets.ingest.api import read_areas, read_extract
from urban_assets.ingest.files import read_files
from urban_assets.ingest.places.merging import merge_land_use, merge_venues
from urban_assets.settings.categories import CategorySettings
from urban_resources.notes import collect_notes

STREETS = [(line, {"highway": "residential"}) for line in make_grid_lines()]
COASTLINE = {"natural": "coastline"}


def check_site_land(tables, *points):
    lon, lat = shapely.get_coordinates(to_degrees(shapely.points(points))).T
    return is_on_site_land(tables["site_land"], lon, lat).tolist()


def test_sea_is_right_of_a_cut_coastline_and_excludes_islands(tmp_path):
    coast = [make_line((1050, -20), (1050, 500)), make_line((1050, 500), (1200, 1020))]
    island = make_line((1500, 400), (1600, 400), (1600, 500), (1500, 400))
    features = [*STREETS, *((line, COASTLINE) for line in (*coast, island))]
    water = build_tables(read_sources(tmp_path, osm=features))["water"]
    sea = shapely.union_all(get_shapes(water[water["kind"] == "sea"]))
    assert shapely.contains_xy(sea, [(1100, 100), (1400, 900), (5000, 500)]).all()
    assert not shapely.contains_xy(sea, [(500, 500), (1100, 900), (1580, 420), (-3000, 0)]).any()


def test_incomplete_coastline_does_not_flood_the_streets(tmp_path):
    features = [*STREETS, (make_line((450, 50), (450, 950)), COASTLINE)]
    with collect_notes() as notes:
        assert build_tables(read_sources(tmp_path, osm=features))["water"].empty
    assert "coastline in osm/ is incomplete" in notes[0]


def test_site_land_is_the_boundary_without_water_and_exclusions(tmp_path):
    rows = read_sources(
        tmp_path,
        osm=[*STREETS, (box(110, 110, 190, 190), {"natural": "water"})],
        landuse=make_layer(
            [box(210, 110, 290, 190), box(310, 110, 390, 190)], type=["Lake", "Water Park"]
        ),
        boundary=make_layer([box(0, 0, 600, 1000).exterior]),
        exclusions=make_layer([box(0, 500, 300, 1000)]),
        candidates=make_layer(
            [Point(350, 150), Point(150, 150), box(200, 600, 320, 700), box(700, 0, 800, 100)],
            name=["depot", "pond", "yard", "farm"],
        ),
    )
    tables = build_tables(rows)
    points = (350, 150), (150, 150), (250, 150), (100, 700), (700, 150)
    assert check_site_land(tables, *points) == [True, False, False, False, False]
    candidates = tables["candidates"]
    assert candidates["is_allowed"].tolist() == [True, False, True, False]
    assert candidates["area_m2"][2] == pytest.approx(12_000, rel=0.01)
    assert 300 < get_shapes(candidates[["lon", "lat"]])[2].x < 320


def test_exclusions_apply_without_a_study_area(tmp_path):
    tables = build_tables(read_sources(tmp_path, exclusions=make_layer([box(0, 0, 100, 100)])))
    assert tables["study_area"].empty
    assert check_site_land(tables, (50, 50), (150, 50)) == [False, True]
    assert check_site_land(build_tables(read_sources(tmp_path)), (50, 50)) == [True]


@pytest.mark.parametrize(("width_m", "expected_width_m"), [(900, 900), (200, 1200)])
def test_administrative_boundary_is_used_if_it_fits_the_extract(
    tmp_path, width_m, expected_width_m
):
    boundary = box(0, 0, width_m, 1000), {"boundary": "administrative", "name": "Town"}
    (area,) = get_shapes(
        build_tables(read_sources(tmp_path, osm=[*STREETS, boundary]))["study_area"]
    )
    assert area.bounds[2] - area.bounds[0] == pytest.approx(expected_width_m, abs=1)


def test_place_names_come_from_zone_columns_without_an_extract(tmp_path):
    zones = make_layer(
        [box(offset, 0, offset + 100, 100) for offset in (0, 100, 200, 300)],
        id=[1, 2, 3, 4],
        Borough=["Harbour"] * 3 + ["Hill"],
        name=["Tract 1", "Tract 2", "Old Town", None],
    )
    names = build_tables(read_sources(tmp_path, zones=zones))["place_names"]
    assert names[["name", "rank"]].to_numpy().tolist() == [
        ["Harbour", 2],
        ["Hill", 2],
        ["Old Town", 3],
    ]
    assert shapely.get_x(get_shapes(names)) == pytest.approx([150, 350, 250])


def test_point_zones_become_cells_that_tile_the_grid(tmp_path):
    points = shapely.points(np.mgrid[0:1000:200, 0:1000:200].reshape(2, -1).T)
    lon, lat = shapely.get_coordinates(to_degrees([*points, points[0]])).T
    grid = pd.DataFrame({"lon": lon, "lat": lat, "pop": 10})
    tables = build_tables(read_sources(tmp_path, zones=grid.assign(id=grid.index)))
    zones = tables["zones"].set_index("zone_id")
    assert zones["population"].sum() == 260
    assert zones["parent_zone_id"].isna().all()
    assert shapely.area(get_shapes(zones.loc[["12"]])) == pytest.approx(200**2)
    (area,) = get_shapes(tables["study_area"])
    assert area.contains(box(0, 0, 800, 800))
    assert build_tables(read_sources(tmp_path, zones=grid[:2]))["zones"]["zone_id"].is_unique


def test_own_venues_and_land_use_take_precedence_over_the_extract(tmp_path):
    library, school = {"amenity": "library", "name": "Central"}, {"amenity": "school"}
    rows = read_sources(
        tmp_path,
        osm=[
            (Point(20, 20), library),
            (box(0, 0, 50, 50), library | {"building": "yes", "capacity": "120"}),
            (Point(5, 900), {"leisure": "swimming_pool", "access": "private"}),
            *((Point(offset, 500), school) for offset in (0, 300, 600, 900)),
            (Point(900, 900), {"tourism": "museum"}),
            (box(0, 600, 100, 700), {"landuse": "industrial"}),
        ],
        venues=make_layer(
            [Point(320, 510), Point(0, 0)],
            category=["school", "museum"],
            **{"Seats (total)": ["1,200", "n/a"]},
        ),
        landuse=make_layer([box(-10, 550, 200, 800)], type=["residential"]),
    )
    venues = merge_venues(rows["venues"], rows["osm"], CategorySettings())
    assert venues["kind"].value_counts().to_dict() == {"education": 4, "library": 1, "museum": 1}
    assert venues.groupby("kind")["capacity"].max().dropna().to_dict() == {
        "education": 1200,
        "library": 120,
    }
    assert venues["name"].dropna().tolist() == ["Central"]
    categories = merge_land_use(rows["landuse"], rows["osm"], CategorySettings())[
        "category"
    ].to_pylist()
    assert {"residential", "amenity=school"} <= set(
        categories
    ) and "landuse=industrial" not in categories


def test_own_schools_do_not_replace_the_kindergartens_of_the_extract(tmp_path):
    osm = [(Point(0, 0), {"amenity": "school"}), (Point(50, 0), {"amenity": "kindergarten"})]
    schools = make_layer([Point(20, 0)], category=["Primary School"])
    rows = read_sources(tmp_path, osm=osm, venues=schools)
    venues = merge_venues(rows["venues"], rows["osm"], CategorySettings())
    assert venues["category"].tolist() == ["Primary School", "amenity=kindergarten"]


def test_zone_column_does_not_override_a_neighbourhood_of_the_extract(tmp_path):
    places = [(Point(0, 0), "city", "Town"), (Point(50, 50), "neighbourhood", "Harbour")]
    osm = [(point, {"place": kind, "name": name}) for point, kind, name in places]
    zones = make_layer([box(0, 0, 100, 100)], zone_id=["a"], city=["Town"])
    tables = build_tables(read_sources(tmp_path, osm=osm, zones=zones))
    points = tables["place_names"][["lon", "lat"]].head(1).assign(zone_id="a")
    names = find_neighbourhoods(tables["place_names"], tables["zones"], points)
    assert names.tolist() == ["Harbour"]


def test_files_in_the_wrong_source_are_refused(tmp_path):
    with pytest.raises(UserError, match="osm/ takes an OpenStreetMap extract"):
        read_sources(tmp_path, osm=make_layer([Point(0, 0)]))
    with pytest.raises(UserError, match="belongs in osm/, not boundary/"):
        read_sources(tmp_path, boundary=STREETS)
    (path := tmp_path / "other.osm").write_text("<OGRVRTDataSource/>", "utf-8")
    with pytest.raises(UserError, match="corrupt"):
        read_files(path, "osm", None, {})


@pytest.mark.parametrize(
    ("texts", "expected_values"),
    [
        (["1.500", "7"], [1500, 7]),
        (["1,500.5", None], [1500.5, None]),
        (["1.500", "2.250"], [1.5, 2.25]),
        (["007", "12"], ["007", "12"]),
    ],
)
def test_text_columns_of_zones_become_numbers_unless_they_are_codes(
    tmp_path, texts, expected_values
):
    zones = make_layer([box(0, 0, 9, 9), box(9, 0, 18, 9)], id=[1, 2], jobs=texts)
    zones.to_wkt().to_csv(tmp_path / "zones.csv", index=False)
    attributes = read_files(tmp_path, "zones", None, {})["attributes"].to_pylist()
    assert [json.loads(text)["jobs"] for text in attributes] == expected_values


def test_las_palmas_extract_gives_a_coastal_city(real_data):
    extract = read_extract(real_data / "las-palmas" / "las-palmas.osm.pbf")
    (area,) = extract.study_area.geometry
    official_area = read_areas(real_data / "las-palmas" / "boundary.geojson").union_all()
    assert area.intersection(official_area).area > 0.95 * area.union(official_area).area
    sea = extract.water[extract.water["kind"] == "sea"].union_all()
    assert sea.contains(Point(-15.40, 28.09)) and not sea.contains(Point(-15.43, 28.12))
    assert (extract.venues["kind"] == "library").sum() == 11
    cells = spread_population(extract=extract)
    assert cells["population"].sum() == pytest.approx(299_090)
    assert not shapely.contains_xy(extract.water.union_all(), cells["lon"], cells["lat"]).any()
