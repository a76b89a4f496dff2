"""Cities from the inbox to the published files and `urban whatif`."""

import shutil

import pandas as pd
import pytest
import shapely

from benchmarks import access_cities
from tests.access.factories import make_layer, make_river_city
from tests.culture.factories import make_points, project_points
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.querying import query
from urban_resources.home import Home

CITY = "river"


def write_zones(home, east_populations):
    """Write a zone on the west bank beside the library, and two on the east bank."""
    boxes = [(-400, -200, -100, 200), (300, -200, 500, 200), (300, 2600, 500, 3000)]
    zones = make_layer(
        [shapely.box(*box) for box in boxes],
        zone_id=["West", "Southeast", "Northeast"],
        population=[900, *east_populations],
    )
    write_inbox_file(home, CITY, "zones/zones.geojson", zones.to_json(drop_id=True))


@pytest.fixture(scope="module")
def river_city(tmp_path_factory):
    """Return the home, and the output of its first run."""
    home, (streets, water) = Home(tmp_path_factory.mktemp("river")), make_river_city()
    facilities = "{library: {site_count: 1}, clinc: {site_count: 0}, '+1 hub': {site_count: 1}}"
    write_settings(home, CITY, f"facilities: {facilities}")
    write_zones(home, [4000, 1000])
    layers = {"streets": streets[["name", "geometry"]], "landuse": water.assign(category="water")}
    for source, layer in layers.items():
        write_inbox_file(home, CITY, f"{source}/layer.geojson", layer.to_json(drop_id=True))
    venues = make_points([-160, 400, 400], 0, venue_id=["old", "shop", "ward"])
    venues["category"] = ["Public Library", "Bookstore", "clinic"]
    write_inbox_file(home, CITY, "venues/venues.csv", venues)
    return home, run_cli(home, "run")


def run_whatif(home, path, content, fails=False):
    path.write_text(content)
    return run_cli(home, "whatif", path, fails=fails)


def read_whatif_summary(home, name):
    return pd.read_csv(home.get_city_directory(CITY) / "whatif" / name / "facilities.csv").iloc[0]


def test_east_bank_reaches_the_library_by_the_bridge(river_city):
    access = query(river_city[0], "FROM facility_access WHERE facility = 'library'")
    minutes = access.groupby("zone_id").travel_minutes
    assert minutes.max()["West"] < 6 and minutes.min()["Southeast"] > 75
    assert access.population.sum() == pytest.approx(5900)


def test_unmatched_facility_gets_a_suggestion(river_city):
    assert "No venue matches the facility 'clinc'" in river_city[1]
    assert "such as 'clinic'" in river_city[1]


def test_published_site_gains_in_whatif_what_the_report_states(river_city, page):
    home = river_city[0]
    published = home.get_published_directory(CITY)
    site = pd.read_csv(published / "facility_sites.csv").iloc[0]
    assert (site.street, site.zone_id) == ("East Road", "Southeast")
    assert site.added_population == pytest.approx(4000)
    assert "brings 4,000 more people within 15 minutes" in (published / "report.html").read_text()
    output = run_cli(home, "whatif", published / "facility_sites.csv")
    assert "brings 4,000 more people within 15 minutes on foot" in output
    summary = read_whatif_summary(home, "facility_sites")
    assert summary.added_population == pytest.approx(site.added_population)
    page.goto((home.get_city_directory(CITY) / "whatif/facility_sites/map.html").as_uri())
    assert "who gain live in Southeast" in page.inner_text("body")


def test_whatif_accepts_a_facility_name_with_formula_escaping(river_city):
    path = river_city[0].get_published_directory(CITY) / "facility_sites.csv"
    assert "'+1 hub" in path.read_text()
    assert "Access: +1 hub" in run_cli(river_city[0], "whatif", path)


def test_whatif_counts_those_who_lose(river_city, tmp_path):
    lon, lat = make_points(400, 2800).iloc[0]
    content = f"action,venue_id,category,lon,lat\nclose,old,,,\nopen,,biblioteca,{lon},{lat}\n"
    assert "who lose live in West" in run_whatif(river_city[0], tmp_path / "move.csv", content)
    summary = read_whatif_summary(river_city[0], "move")
    assert [summary.added_population, summary.lost_population] == pytest.approx([1000, 900])


def test_whatif_refuses_a_remote_venue(river_city, tmp_path):
    content = make_points(95_000, 0, category="library").to_csv(index=False)
    output = run_whatif(river_city[0], tmp_path / "far.csv", content, fails=True)
    assert "Row 1 is over 94 km from the nearest person" in output


def test_sites_follow_the_population_and_are_republished(river_city, tmp_path):
    home = Home(shutil.copytree(river_city[0].root, tmp_path / "copy"))
    write_zones(home, [4000, 8_400_000])
    run_cli(home, "run")
    sites = pd.read_csv(home.get_published_directory(CITY) / "facility_sites.csv")
    sites = sites[sites.facility == "library"]
    assert sites.added_population.tolist() == pytest.approx([8_400_000])
    assert project_points(sites)[0, 1] > 2500


@pytest.mark.slow
def test_five_libraries_in_new_york_reach_150_000_more_people(home, real_data):
    access_cities.write_new_york(home, real_data)
    run_cli(home, "run", "--until", "facility_sites")
    sites = query(home, "FROM facility_sites")
    score = access_cities.score_new_york_sites(sites, real_data)
    assert len(sites) == 5 and score >= 150_000
    assert sites.added_population.sum() == pytest.approx(score, rel=0.03)
    land = access_cities.read_tracts(real_data).to_crs(4326).geometry
    assert all(land.intersects(point).any() for point in shapely.points(sites[["lon", "lat"]]))
