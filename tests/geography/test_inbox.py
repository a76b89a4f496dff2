import pytest
from shapely import Point, box

from tests.geography.helpers import format_extract, make_grid_lines, make_layer
from tests.landing.helpers import CITY, find_text, make_days, run_until
from tests.platform.helpers import query_rows
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.ingest.api import read_checkins, read_signalling
from urban_assets.landing.erasure import erase_user
from urban_assets.landing.warehouse import lock_city
from urban_assets.running import run
from urban_resources.notes import collect_notes


def test_geography_and_surveys_pass_through_the_inbox(home):
    features = [(line, {"highway": "residential"}) for line in make_grid_lines()]
    zones = make_layer(
        [box(offset, 0, offset + 300, 1000) for offset in (0, 300, 600)],
        zone_id=[1, 2, 3],
        population=[100, 200, 400],
        borough=["Port", "Port", "Hill"],
        jobs=[5, 6, 7],
        postcode=["01", "02", "03"],
    )
    write_settings(home, CITY, timezone="Europe/Berlin")
    contents = {
        "osm/town.osm": format_extract(*features, (Point(50, 50), {"amenity": "library"})),
        "zones/zones.csv": zones.to_wkt(),
        "exclusions/base.geojson": make_layer([box(0, 0, 100, 100)]).to_json(),
        "candidates/lots.geojson": make_layer([Point(50, 50), Point(150, 50)]).to_json(),
        "surveys/od.csv": ",1,2\n1,0,30\n2,20,0\n",
        "surveys/other_city.csv": "origin,destination,trips\nA,B,3\n",
    }
    paths = {
        name: write_inbox_file(home, CITY, name, content) for name, content in contents.items()
    }
    run_until(home, "population_cells")
    (problem,) = run(home, [CITY], until="data_quality")[CITY].problems
    assert "surveys/other_city.csv: every row was rejected. None of its zone ids" in problem
    by_borough = """
        SELECT borough, round(sum(cells.population))
        FROM population_cells cells JOIN zones USING (city, zone_id) GROUP BY ALL ORDER BY ALL
    """
    assert query_rows(home, by_borough) == [("Hill", 400), ("Port", 300)]
    assert query_rows(home, "SELECT sum(jobs), min(postcode) FROM zones") == [(18, "01")]
    assert query_rows(home, "SELECT kind FROM venues") == [("library",)]
    assert query_rows(home, "SELECT is_allowed FROM candidates") == [(False,), (True,)]
    assert query_rows(home, "SELECT sum(trips) FROM survey_trips") == [(50,)]
    assert "22 streets" in run_cli(home, "inspect", paths["osm/town.osm"])


@pytest.mark.parametrize(
    ("name", "content", "expected_source"),
    [
        (
            "a.geojson",
            make_layer(make_grid_lines(), name="Main", type="local").to_json(),
            "streets",
        ),
        ("a.geojson", make_layer([box(0, 0, 9, 9)]).to_json(drop_id=True), "boundary"),
        ("a.csv", "origin,destination,trips\n1,2,3\n", "surveys"),
        ("a.csv", ",1,2\n1,0,30\n2,20,0\n", "surveys"),
        ("candidate_sites.csv", "name,lon,lat\nDepot,10,50\n", "candidates"),
    ],
    ids=range(5),
)
def test_inspect_infers_the_source(home, tmp_path, name, content, expected_source):
    (tmp_path / name).write_text(content, "utf-8")
    assert f"Source: {expected_source} " in run_cli(home, "inspect", tmp_path / name)


def make_feed():
    records = make_days(1, 2, users=range(4))
    is_foreign = records["user_id"] == "user-003"
    records["Home Country"] = is_foreign.map({True: "Narnia", False: "CN"})
    records["age_band"] = records["user_id"].map({"user-000": "18-24", "user-001": "65+"})
    records.loc[0, "age_band"] = "00-17"
    return records


def test_attributes_are_kept_for_grouping_and_erased_with_the_user(home):
    write_settings(home, CITY, "signalling: {attributes: [home_country, age_band]}")
    write_inbox_file(home, CITY, "signalling/feed.csv", make_feed())
    run_until(home)
    sql = """
        SELECT attribute, value, count(DISTINCT user_id), count(*)
        FROM raw_mps JOIN user_attributes USING (city, date, user_id) GROUP BY ALL ORDER BY ALL
    """
    expected = [
        ("age_band", "18-24", 1, 48),
        ("age_band", "65+", 1, 48),
        ("home_country", "CN", 3, 144),
    ]
    assert query_rows(home, sql) == [*expected, ("home_country", "Narnia", 1, 48)]
    with lock_city(home, CITY) as store:
        erase_user(store, CITY, "user-003")
    assert query_rows(home, sql) == expected
    assert find_text(home.get_city_directory(CITY), "Narnia") == []


@pytest.mark.parametrize("read", [read_signalling, read_checkins])
def test_unnamed_attribute_is_reported(tmp_path, read):
    records = make_feed().assign(
        **{"venue_id": "v1", "category": "Gym"} if read is read_checkins else {}
    )
    records.to_csv(tmp_path / "feed.csv")
    with collect_notes() as notes:
        frame = read(tmp_path, "UTC", attributes=["home_country", "gender"])
    assert frame["home_country"].value_counts().to_dict() == {"CN": 144, "Narnia": 48}
    assert "names gender, which the file does not have" in notes[0]
    assert "not kept: age_band. " in notes[1]
    assert "attributes: [home_country, gender, age_band]" in notes[1]
