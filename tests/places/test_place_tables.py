import pandas as pd
import pyarrow as pa
import pytest
import shapely

from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.geo.land_cover import LandCover
from urban_assets.ingest.places import tables
from urban_assets.querying import query
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.places import LAND_USE, UNMAPPED_CATEGORIES, VENUES, ZONES
from urban_resources.notes import collect_notes

SETTINGS = CategorySettings()


def make_box(x, width=1):
    return shapely.box(x, 0, x + width, 1).wkb


def make_table(columns, *rows):
    return pa.Table.from_pandas(pd.DataFrame(rows, columns=columns.split()))


LAND_USE_ROWS = make_table(
    "file category geometry",
    ("a", "S", make_box(0)),
    ("a", "zzz", make_box(1)),
    ("a", "zzz", make_box(2)),
    ("b", "bench", make_box(3)),
    ("b", "医院", make_box(4)),
)


def test_land_use_keeps_only_mapped_rows():
    land_use = tables.build_land_use(LAND_USE_ROWS, SETTINGS).to_pandas()
    assert land_use.to_numpy().tolist() == [["S", "S", make_box(0)], ["医院", "H", make_box(4)]]


def test_land_cover_matches_polygon():
    land_use = pd.DataFrame({"land_use": ["E"], "geometry": [shapely.box(10, 50, 10.1, 50.1).wkb]})
    land_cover = LandCover.from_frame(tables.build_land_cover(land_use))
    shares = land_cover.compute_shares([10.05, 10, 11], [50.05, 50.05, 50], 500)
    assert shares[:, 3] == pytest.approx([1, 0.5, 0], abs=0.02)


@pytest.mark.parametrize("step", [1, -1])
def test_duplicate_venue_id_is_merged_only_if_nearby(step):
    rows = make_table(
        "file venue_id category lon lat",
        ("a", "1", "Bar", 10.0, 50.0),
        ("b", "1", "Library", 10.001, 50.0),
        ("a", "2", "Gym", 10.0, 50.0),
        ("b", "2", "zzz", 11.0, 50.0),
    )
    with collect_notes() as notes:
        venues = tables.build_venues(rows[::step], SETTINGS)
    assert venues.drop(columns=["lat", "name", "capacity"]).fillna("").to_numpy().tolist() == [
        ["1", "Library", 10.001, "T", "T", True, "library"],
        ["2", "zzz", 11, "", "", False, ""],
        ["2~2", "Gym", 10, "S", "G", True, "gym"],
    ]
    assert "~2" in notes[0]


def test_duplicate_zone_id_is_merged_replaced_or_renamed():
    rows = make_table(
        "file zone_id population geometry",
        ("a", "added", 10, make_box(0)),
        ("a", "added", 20, make_box(1)),
        ("a", "split", 30, make_box(2)),
        ("a", "split", 30, make_box(3)),
        ("a", "updated", 40, make_box(4)),
        ("b", "updated", 45, make_box(4, 1.5)),
        ("a", "disjoint", None, make_box(6)),
        ("b", "disjoint", 60, make_box(7)),
    )
    zones = tables.build_zones(rows)
    zones["area"] = shapely.area(shapely.from_wkb(zones["geometry"]))
    assert zones[["zone_id", "population", "area"]].fillna(-1).to_numpy().tolist() == [
        ["added", 30, 2], ["disjoint", 60, 1], ["disjoint~2", -1, 1], ["split", 30, 2],
        ["updated", 45, 1.5],
    ]  # fmt: skip


def test_unmapped_categories_are_counted_by_file():
    venue_rows = make_table("file category", ("c", "bench"), ("c", "yyy"))
    with collect_notes() as notes:
        unmapped = tables.find_unmapped_categories(LAND_USE_ROWS, venue_rows, None, SETTINGS)
    assert unmapped.to_numpy().tolist() == [
        ["landuse", "a", "zzz", 2],
        ["landuse", "b", "bench", 1],
        ["venues", "c", "yyy", 1],
    ]
    assert "2 of 5 rows in landuse/ have an unknown category ('zzz')" in notes[0]


def test_empty_input_gives_empty_tables_with_declared_columns():
    empty = pa.table({})
    with collect_notes() as notes:
        results = {
            LAND_USE: tables.build_land_use(empty, SETTINGS).to_pandas(),
            VENUES: tables.build_venues(empty, SETTINGS),
            ZONES: tables.build_zones(empty),
            UNMAPPED_CATEGORIES: tables.find_unmapped_categories(empty, empty, None, SETTINGS),
        }
    assert notes == []
    for table, result in results.items():
        assert (len(result), set(result)) == (0, set(table.columns))
    assert tables.build_land_cover(results[LAND_USE]).empty


def test_run_applies_overrides_and_does_not_print_checkin_categories(home):
    write_settings(home, "city", "categories: {land_use: {zzz: M}}")
    write_inbox_file(
        home, "city", "landuse/a.csv", "class,lon,lat\nR,118,32\nzzz,118,32.1\nyyy,118,32.2\n"
    )
    checkins = "uid,time,venue_id,category,lon,lat\na,1554683400,v,Ann's,118,32\n"
    write_inbox_file(home, "city", "checkins/a.csv", checkins)
    output = run_cli(home, "run")
    assert "1 of 1 rows in checkins/" in output
    assert "Ann's" not in output
    assert query(home, "SELECT land_use FROM land_use")["land_use"].tolist() == ["R", "M"]
    assert query(home, "SELECT reason FROM rejected_rows")["reason"].tolist() == ["unmapped_class"]
    unmapped = query(home, "SELECT source, file, category FROM unmapped_categories").fillna("")
    assert unmapped.to_numpy().tolist() == [["checkins", "", "Ann's"], ["landuse", "a.csv", "yyy"]]
