"""`publish_city` on commuters whose figures can be computed by hand."""

import json
import re
from datetime import timedelta
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import openmatrix
import pandas as pd
import pyogrio
import pytest
import shapely

from tests.publish.table_factories import (
    DAY,
    EAST,
    FAR,
    WEST,
    fill_missing_columns,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from tests.releases.helpers import (
    CITY,
    list_releases,
    publish_frames,
    read_published_files,
    read_report,
)
from urban_assets.tables.activity import MODEL_QUALITY
from urban_assets.tables.inputs import RAW_CHECKINS
from urban_assets.tables.mobility import USER_DAYS
from urban_assets.tables.places import ZONES
from urban_assets.tables.table import NUMBER
from urban_resources.home import Home
from urban_resources.notes import collect_previews

COMMUTERS = {f"commuter-{index}": make_commute_schedule() for index in range(100)}


def publish_stays(home, stays_by_user, zone_rows=None, settings_text=""):
    """Publish the stays, and return the directory of the latest release."""
    publish_frames(home, make_signalling_tables(stays_by_user) | {ZONES: zone_rows}, settings_text)
    return home.get_published_directory(CITY)


def read_export(directory, name):
    table = pd.read_csv(directory / f"{name}.csv", keep_default_na=False)
    return table.drop(columns=["low", "high", "is_partial"], errors="ignore")


@pytest.fixture(scope="module")
def commuter_home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("commuters"))


@pytest.fixture(scope="module")
def publish_result(commuter_home):
    frames = make_signalling_tables(COMMUTERS) | {ZONES: make_zones()}
    with collect_previews() as previews:
        return SimpleNamespace(files=publish_frames(commuter_home, frames), previews=previews)


@pytest.fixture
def release_directory(commuter_home, publish_result):
    return commuter_home.get_published_directory(CITY)


def test_result_lists_files_with_sizes(commuter_home, publish_result):
    paths = [
        *commuter_home.get_published_directory(CITY).rglob("*.*"),
        commuter_home.get_city_directory(CITY) / "report.html",
    ]
    assert dict(publish_result.files.to_numpy()) == {
        path.relative_to(commuter_home.root).as_posix(): path.stat().st_size for path in paths
    }


def test_previews_are_small_png_images(publish_result):
    previews = publish_result.previews
    assert list(previews) == ["Activities by hour", "Where each activity takes place"]
    assert all(image.startswith(b"\x89PNG") and len(image) < 50_000 for image in previews.values())


def test_flows_presence_and_chains_match_input(release_directory):
    assert read_export(release_directory, "od_flows").to_numpy().tolist() == [
        ["east", "west", 17, 18, "H", 100, 100],
        ["west", "east", 8, 9, "W", 100, 100],
    ]
    noon_rows = read_export(release_directory, "population_present").query("hour == 12")
    assert noon_rows.to_numpy().tolist() == [["east", 12, "W", 100, 100]]
    chains = read_export(release_directory, "daily_chains")
    assert chains.to_numpy().tolist() == [["H-W-H", 100, 100]]
    report = read_report(release_directory)
    assert "“Home → Work → Home”, which makes up 100%" in report
    assert "about 200 trips a day" in report


def test_geopackage_and_geoparquet_declare_crs(release_directory):
    layers_path = release_directory / "layers.gpkg"
    assert set(pyogrio.list_layers(layers_path)[:, 0]) == {
        "activity_grid",
        "areas",
        "population_map",
        "layer_styles",
    }
    for grid in (
        pyogrio.read_dataframe(layers_path, layer="activity_grid"),
        gpd.read_parquet(release_directory / "activity_grid.parquet"),
    ):
        assert grid.crs.to_epsg() == 4326
        assert grid[["activity", "side_m", "stays"]].to_numpy().tolist() == [
            ["H", 200, 200],
            ["W", 200, 100],
        ]
        assert grid.contains(gpd.GeoSeries(shapely.points([WEST, EAST]), crs=4326)).all()


def test_omx_export_is_readable_by_openmatrix(release_directory):
    area_numbers = read_export(release_directory, "areas").set_index("area")["number"]
    with openmatrix.open_file(release_directory / "od_flows.omx") as file:
        west, east = (file.mapping("area")[area_numbers[zone]] for zone in ("west", "east"))
        assert sorted(file.list_matrices()) == ["H", "W", "all"]
        assert file["W"][west, east] == file["H"][east, west] == 100
        assert np.sum(file["all"]) == 200


def test_only_private_report_is_marked_private(commuter_home, release_directory):
    assert "PRIVATE" not in read_report(release_directory)
    assert "PRIVATE" in read_report(commuter_home.get_city_directory(CITY))


def test_publish_suppresses_activity_of_three_users(home):
    patients = {f"commuter-{index}": make_commute_schedule(activity="M") for index in range(3)}
    directory = publish_stays(home, COMMUTERS | patients, make_zones())
    assert "Medical" in read_report(home.get_city_directory(CITY))
    assert "medical" not in read_report(directory).lower()
    for path in directory.glob("*.csv"):
        table = pd.read_csv(path)
        assert "M" not in set(table.get("activity", []))
        counts = table.filter(["people", "trips", "population", "stays", "days"])
        assert (counts % 10 == 0).all(axis=None)


def test_publish_suppresses_isolated_user_with_many_stays(home):
    positions = [FAR, (FAR[0] + 0.01, FAR[1])] * 20
    stays = [
        ("H", position, index / 2, index / 2 + 0.4) for index, position in enumerate(positions)
    ]
    commuters = {
        f"user-{index}": make_commute_schedule((WEST[0], WEST[1] + index % 5 * 0.003))
        for index in range(100)
    }
    directory = publish_stays(home, commuters | {"isolated-user": stays})
    for layer in "activity_grid", "areas":
        geometries = pyogrio.read_dataframe(
            directory / "layers.gpkg", layer=layer
        ).geometry.dropna()
        assert len(geometries)
        assert shapely.distance(geometries.array, shapely.Point(FAR)).min() > 0.2
    basemap = json.loads(re.search(r'id="basemap".*?>(.*)</script>', read_report(directory))[1])
    assert np.ptp(basemap["bounds"][1::2]) < 0.09
    assert not any(b"isolated-user" in content for content in read_published_files(home).values())


def test_city_below_threshold_gets_only_a_placeholder_report(home):
    directory = publish_stays(home, COMMUTERS, settings_text="publish: {min_people: 101}")
    assert list(read_published_files(home)) == ["report.html"]
    assert "too few people" in read_report(directory)


def test_city_without_rows_gets_only_the_private_report(home):
    assert list(publish_frames(home, {})["file"]) == ["warehouse/cities/town/report.html"]
    assert not home.get_published_directory(CITY).exists()


def test_csv_export_escapes_formulas(home):
    directory = publish_stays(home, COMMUTERS, make_zones(names=["=1+1", "-7", "@x"]))
    assert read_export(directory, "areas")["area"].tolist() == ["'=1+1", "-7", "'@x", "anywhere"]
    assert pyogrio.read_dataframe(directory / "layers.gpkg", layer="areas")["area"][0] == "=1+1"


def repeat_commute(day_count):
    return [
        (activity, position, start_hour + 24 * day, end_hour + 24 * day)
        for day in range(day_count)
        for activity, position, start_hour, end_hour in make_commute_schedule()
    ]


def test_sample_rows_is_accepted_and_has_no_effect(home):
    commuters = {f"user-{index}": repeat_commute(4) for index in range(300)}
    directory = publish_stays(home, commuters, make_zones(), "publish: {sample_rows: 1000}")
    flows = read_export(directory, "od_flows")
    assert flows[["trips", "people"]].to_numpy().tolist() == [[300, 300]] * 2
    # A sample of a quarter of the users on each date would give each date 75.
    assert read_export(directory, "daily_people")["people"].tolist() == [300] * 4


def test_period_waits_for_its_incomplete_last_date(home):
    settings_text = "publish: {interval: week}"
    publish_stays(home, COMMUTERS, make_zones(), settings_text)
    # DAY is a Tuesday, so the sixth date ends the week.
    commuters = {user: repeat_commute(5) for user in COMMUTERS}
    commuters |= {user: repeat_commute(6) for user in list(COMMUTERS)[:30]}
    publish_stays(home, commuters, make_zones(), settings_text)
    assert list_releases(home) == ["2024-03-05_2024-03-05"]
    commuters |= {f"next-week-{index}": [("H", WEST, 144, 168)] for index in range(100)}
    directory = publish_stays(home, commuters, make_zones(), settings_text)
    assert list_releases(home) == ["2024-03-05_2024-03-05", "2024-03-06_2024-03-10"]
    assert read_export(directory, "od_flows")["trips"].tolist() == [100, 100]
    assert "signalling is incomplete on 10 March 2024" in read_report(directory)


def test_stray_date_is_excluded_from_first_release(home):
    directory = publish_stays(home, COMMUTERS | {"late": [("H", WEST, 24, 30)]}, make_zones())
    assert read_export(directory, "od_flows")["trips"].tolist() == [100, 100]
    assert "6 March" not in read_report(directory)


def test_checkin_volume_omits_dates_below_threshold(home):
    dates = np.repeat([DAY + timedelta(offset) for offset in range(4)], [50, 40, 20, 2])
    rows = pd.DataFrame({"date": dates, "user_id": map(str, range(len(dates)))})
    times = pd.to_datetime(rows["date"], utc=True)
    rows = rows.assign(time=times, lon=10.0, lat=50.0, venue_id="venue", category="Bar")
    publish_frames(home, {RAW_CHECKINS: rows})
    # Secondary suppression removes the third date, or the withheld share would reveal the fourth.
    assert "from 5 March 2024 to 6 March 2024" in read_report(home.get_published_directory(CITY))


def test_report_warns_of_sparse_signalling(release_directory, home):
    frames = make_signalling_tables(COMMUTERS)
    frames[USER_DAYS]["coverage"] = 0.25
    publish_frames(home, frames)
    assert "heard in only 25%" in read_report(home.get_published_directory(CITY))
    assert "heard in only" not in read_report(release_directory)


@pytest.mark.parametrize(
    ("activity_codes", "accuracy", "expected_text", "absent_text"),
    [
        ("HWSTGMO", None, "has not been measured", "can be told apart"),
        ("HWO", None, "Only home, work and other can be told apart", "95% interval"),
        (
            "HWSTGO",
            0.5,
            "50% to 50%). These purposes count as other: medical. The labels are one-sided",
            "not been",
        ),
    ],
)
def test_report_states_model_limits(home, activity_codes, accuracy, expected_text, absent_text):
    columns = MODEL_QUALITY.columns
    scores = {name: accuracy for name, column in columns.items() if column.type == NUMBER}
    row = scores | {"told_apart": activity_codes, "people": 20, "one_sided": True}
    model_quality = fill_missing_columns(MODEL_QUALITY, pd.DataFrame([row]))
    publish_frames(home, make_signalling_tables(COMMUTERS) | {MODEL_QUALITY: model_quality})
    report = read_report(home.get_published_directory(CITY))
    assert expected_text in report and absent_text not in report


def test_minor_link_is_not_reported_as_main_flow(home):
    workplace = (WEST[0] + 0.001, WEST[1])
    local_workers = {
        f"local-{index}": make_commute_schedule(work=workplace) for index in range(200)
    }
    commuters = {f"commuter-{index}": make_commute_schedule() for index in range(10)}
    directory = publish_stays(home, local_workers | commuters, make_zones())
    assert "The busiest links" not in read_report(directory)
