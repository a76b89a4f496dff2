import json

import geopandas as gpd
import pyarrow as pa
import pytest
import shapely

from urban_assets.geo.squares import Squares
from urban_assets.geo.zoning import Zones, make_distinct_name, select_counted_zones
from urban_assets.ingest.places import read_places
from urban_assets.ingest.places.tables import build_zones
from urban_assets.settings.sources import Layout


@pytest.fixture
def read_zones(tmp_path):
    def read_strips(spans, **columns):
        """Return the table of zones that span the given longitudes, at latitudes 50 to 51."""
        shapes = [shapely.box(west, 50, east, 51) for west, east in spans]
        gpd.GeoDataFrame(columns, geometry=shapes, crs=4326).to_file(tmp_path / "zones.geojson")
        batches = read_places(tmp_path / "zones.geojson", "zones", Layout(), None)
        rows = pa.concat_tables(batch.kept for batch in batches)
        return build_zones(rows.append_column("file", pa.repeat("zones.geojson", len(rows))))

    return read_strips


def locate_names(zones, longitudes):
    zoning = Zones(select_counted_zones(zones), Squares(1000))
    return zoning.get_names(zoning.locate_points(longitudes, [50.5] * len(longitudes))).tolist()


def test_points_map_to_finest_level_and_population_is_counted_once(read_zones):
    zones = read_zones(
        [(4, 8), (4, 6), (6, 8.01), (4, 5), (5, 6), (6, 8.01)],
        zone_id=["X", "X1", "X2", "X11", "X12", "X21"],
        population=[600, 300, 300, 100, 200, 300],
    )
    assert zones["zone_id"].tolist() == ["X", "X1", "X11", "X12", "X2", "X21"]
    assert zones["parent_zone_id"].fillna("").tolist() == ["", "X", "X1", "X1", "X", "X2"]
    assert zones["zone_level"].tolist() == [0, 1, 2, 2, 1, 2]
    assert select_counted_zones(zones)["population"].tolist() == [100, 200, 300]
    assert locate_names(zones, [4.5, 5.5, 7, 9]) == ["X11", "X12", "X21", "outside"]


def test_partly_subdivided_zone_keeps_remaining_area_and_population(read_zones):
    zones = read_zones(
        [(4, 8), (4, 6), (4, 5), (5, 6)], zone_id=list("ABCD"), population=[900, None, 100, 200]
    )
    assert select_counted_zones(zones)["population"].tolist() == [600, 100, 200]
    assert locate_names(zones, [4.5, 7]) == ["C", "A"]


def test_levels_that_are_each_numbered_from_one_are_not_merged(read_zones):
    zones = read_zones([(4, 6), (4, 5), (5, 6)], id=["1", "1", "2"], level=[0, 1, 1], pop=[3, 1, 2])
    assert zones["zone_id"].tolist() == ["1", "1~2", "2"]
    assert select_counted_zones(zones)["population"].tolist() == [1, 2]


@pytest.mark.parametrize("header", ["GEOID10", "GEOID20", "LSOA21CD", "NUTS_ID"])
def test_census_header_is_zone_id_and_other_columns_are_kept(read_zones, header):
    columns = {
        "TRACTCE10": "01",
        header: ["0101", "0102"],
        "name": "Group 1",
        "income": [1.5, None],
    }
    zones = read_zones([(4, 5), (5, 6)], **columns)
    assert zones["zone_id"].tolist() == ["0101", "0102"]
    assert list(map(json.loads, zones["attributes"])) == [
        {"TRACTCE10": "01", "name": "Group 1", "income": income} for income in (1.5, None)
    ]


def test_builtin_area_names_differ_from_zone_ids(read_zones):
    zones = read_zones([(4, 5), (5, 6)], zone_id=["anywhere", "outside"])
    assert locate_names(zones, [5.5, 7]) == ["outside", "outside_"]
    assert make_distinct_name(Zones(zones, Squares(1000)), "anywhere") == "anywhere_"
    assert make_distinct_name(Squares(1000), "anywhere") == "anywhere"
