"""A whole run on a simulated city with a concert, day visitors and through travellers."""

import pandas as pd
import pytest

from benchmarks.planted_city import Plan, PlantedCity
from benchmarks.visitors import measure_attendance, score_concert, score_visits
from tests.support import run_cli, shorten_training
from urban_assets.querying import query
from urban_assets.simulate.scenario import Scenario
from urban_resources.home import Home

pytestmark = pytest.mark.slow
PLAN = Plan(
    concert_residents=100,
    concert_visitors=50,
    day_visitors=40,
    through_travellers=40,
    holidaymakers=0,
)


@pytest.fixture(scope="module")
def city():
    return PlantedCity(Scenario(users=900, seed=31), PLAN)


@pytest.fixture(scope="module")
def city_home(city, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    city.write_inbox(home, "city")
    with shorten_training():
        run_cli(home, "run")
    return home


@pytest.fixture
def stadium_path(city, tmp_path):
    path = tmp_path / "places.csv"
    path.write_text(f"name,lon,lat\n=Stadium,{city.stadium.lon},{city.stadium.lat}\n")
    return path


def test_visits_and_nights_match_truth(city, city_home):
    scores = score_visits(city, city_home)
    # This city has 150 visits, so one missed person is over 1%. The benchmark's cities are larger.
    assert scores["trips / truth"] == pytest.approx(1, abs=0.07)
    assert scores["nights / truth"] == pytest.approx(1, abs=0.07)
    assert scores["through travellers as visitors"] == 0
    assert len(query(city_home, "FROM through_trips")) >= 0.9 * PLAN.through_travellers


def test_day_visitors_have_no_lodging_and_a_leisure_stay(city, city_home):
    visitors = city.people()[city.kinds == "concert visitor"][["user_id"]]
    trips = query(city_home, "FROM visitor_trips").merge(visitors)
    assert set(trips["visit_type"]) == {"day"} and trips["lodging_zone_id"].isna().all()
    sql = "FROM uaim_predictions WHERE hour(started_at) < 20 AND hour(finished_at) >= 21"
    activities = query(city_home, sql).merge(visitors)["activity"]
    assert not activities.isin(["H", "W"]).any() and (activities == "T").mean() > 0.8


def test_concert_is_found_and_published(city, city_home):
    scores = score_concert(city, city_home)
    assert scores["concert spans"] >= 1 and scores["false alarms"] == 0
    directory = city_home.get_published_directory("city")
    spans = pd.read_csv(directory / "zone_anomalies.csv")
    assert set(spans["date"]) == {"2019-04-10"} and (spans["people"] % 10 == 0).all()
    assert "10 April 2019" in (directory / "report.html").read_text().partition("Who visits?")[2]
    trips = pd.read_csv(directory / "visitors_by_date.csv").query("measure == 'day_trips'")
    assert trips[["city", "date", "people"]].values.tolist() == [
        ["city", "2019-04-10", pytest.approx(PLAN.concert_visitors, abs=10)]
    ]


def test_catchment_gives_attendance_by_group(city, city_home):
    assert measure_attendance(city, city_home) == {
        "attendance / truth": pytest.approx(1, abs=0.15),
        "residents / truth": pytest.approx(1, abs=0.2),
        "visitors / truth": pytest.approx(1, abs=0.25),
    }


def test_catchment_without_times_describes_an_average_day(city_home, stadium_path, tmp_path):
    output = run_cli(city_home, "catchment", stadium_path, "--out", tmp_path / "out.csv")
    assert "average day, over 14 dates" in output and "Length of stay (visitor): 2 to 4 h" in output
    rows = pd.read_csv(tmp_path / "out.csv")
    assert set(rows["place"]) == {"'=Stadium"} and (rows["people"] >= 10).all()
    assert {"home_zone", "arrival_hour", "day_type", "activity_after"} <= set(rows["figure"])
    assert (rows["low"] <= rows["value"]).all() and (rows["value"] <= rows["high"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", "2019-04-10 04:00", "--to", "04:01"], "Fewer than 10 phones"),
        (["--from", "2019-05-10", "--to", "2019-05-10"], "2019-05-10 is missing"),
        (["--from", "10/04/2019", "--to", "2019-04-10"], "Invalid time"),
        (["--from", "2019-04-10"], "both --from and --to"),
        (["--by", "age"], "signalling.attributes"),
    ],
)
def test_catchment_explains_absent_figures(city_home, stadium_path, options, message):
    fails = not message.startswith("Fewer")
    assert message in run_cli(city_home, "catchment", stadium_path, *options, fails=fails)


@pytest.mark.parametrize(
    ("row", "message"), [("Far,32.05,18.8\n", "Far is over 20 km"), ("", "no valid point")]
)
def test_catchment_refuses_file_with_no_place_in_the_city(city_home, tmp_path, row, message):
    (path := tmp_path / "places.csv").write_text(f"name,lon,lat\n{row}")
    assert message in run_cli(city_home, "catchment", path, fails=True)
