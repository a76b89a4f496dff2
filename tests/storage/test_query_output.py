"""Local times in queries, and results saved as map layers."""

import stat

import duckdb
import geopandas as gpd
import pandas as pd
import pytest
import shapely

from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.querying import query
from urban_resources.home import Home

RECORD = "user_id,time,lon,lat\nuser,2019-04-01 07:30,118.8,32\n"
TIMEZONES = {"east": "Asia/Shanghai", "west": "America/New_York"}
SQUARE = shapely.box(118, 31, 119, 33)


@pytest.fixture(scope="module")
def two_zone_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    for city, timezone in TIMEZONES.items():
        write_settings(home, city, timezone=timezone)
        write_inbox_file(home, city, "signalling/a.csv", RECORD)
    run_cli(home, "run", "--until", "raw_mps")
    return home


@pytest.mark.parametrize("condition", ["true", "city = 'west'", "city = 'east' OR lon > 0"])
@pytest.mark.parametrize(
    "predicate",
    [
        "hour(time) = 7",
        "extract(hour FROM time) = 7",
        "time::DATE = date",
        "strftime(time, '%H:%M') = '07:30'",
        "time = '2019-04-01 07:30'",
        "time >= '2019-04-01' AND time < '2019-04-02'",
        "hour(time) + epoch(time - time) = 7",
        "epoch(time) IN (1554075000, 1554118200) AND minute(time) = 30",
        "hour(time AT TIME ZONE 'UTC') IN (23, 11)",
    ],
)
def test_calendar_fields_are_each_citys(two_zone_home, condition, predicate):
    rows = query(two_zone_home, f"SELECT {predicate} AS is_local FROM raw_mps WHERE {condition}")
    assert len(rows) and rows["is_local"].all()


def test_times_remain_instants(two_zone_home):
    rows = query(two_zone_home, "SELECT city, time FROM raw_mps")
    expected = {city: pd.Timestamp("2019-04-01 07:30", tz=zone) for city, zone in TIMEZONES.items()}
    assert dict(rows.values) == expected
    output = run_cli(two_zone_home, "sql", "SELECT time FROM raw_mps WHERE city = 'east'")
    assert "2019-04-01 07:30:00+08" in output


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("out.gpkg", "*, 1 AS fid", shapely.Point(118.8, 32)),
        ("out.geoparquet", "*", shapely.Point(118.8, 32)),
        ("out.gpkg", f"user_id, unhex('{SQUARE.wkb_hex}') AS geometry", SQUARE),
        ("out.parquet", f"user_id, unhex('{SQUARE.wkb_hex}') AS geometry", SQUARE),
    ],
)
def test_result_is_saved_as_a_layer(two_zone_home, tmp_path, name, columns, expected):
    run_cli(two_zone_home, "sql", f"SELECT {columns} FROM raw_mps", "--out", tmp_path / name)
    layer = (gpd.read_file if name.endswith("gpkg") else gpd.read_parquet)(tmp_path / name)
    assert layer.crs.equals("EPSG:4326", ignore_axis_order=True)
    assert layer.geometry.tolist() == [expected] * 2 and set(layer["user_id"]) == {"user"}
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_layer_without_positions_is_refused(two_zone_home, tmp_path):
    output = run_cli(two_zone_home, "sql", "SELECT 1", "--out", tmp_path / "a.gpkg", fails=True)
    assert "`lon` and `lat`" in output and not list(tmp_path.iterdir())


def test_catalog_is_readable_by_duckdb_1(two_zone_home):
    # DuckDB 1.x reads storage version 64, and requires each view to store its column types.
    assert int.from_bytes(two_zone_home.catalog.read_bytes()[12:20], "little") == 64
    with duckdb.connect(two_zone_home.catalog, read_only=True) as connection:
        sql = "SELECT column_name FROM duckdb_columns WHERE table_name = 'raw_mps'"
        assert ("user_id",) in connection.sql(sql).fetchall()
