"""Pattern sites from New York's check-ins and census tracts, private and published."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from urban_assets.culture import api, workflow
from urban_assets.culture.frames import parse_geography
from urban_assets.culture.proposals import read_proposals
from urban_assets.culture.whatif import evaluate_proposals
from urban_assets.geo.plane import compute_distance_m
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.disclosure.surfaces import protect_surfaces
from urban_assets.settings import Settings

SETTINGS = Settings(timezone="America/New_York", culture={"sites": {"count": 3}})
COLUMN_NAMES = {"userId": "user_id", "venueId": "venue_id", "venueCategory": "category"}


@pytest.fixture(scope="module")
def tracts(real_data):
    return gpd.read_file(real_data / "new-york-census/tracts.gpkg").to_crs(4326)


@pytest.fixture(scope="module")
def tables(real_data, tracts):
    """Return the tables that sites, their publication and what-if analysis read."""
    checkins = pd.read_csv(real_data / "new-york-checkins/checkins.csv.gz")
    checkins = checkins.rename(columns=COLUMN_NAMES | {"longitude": "lon", "latitude": "lat"})
    checkins["time"] = pd.to_datetime(checkins.utcTimestamp, format="%a %b %d %H:%M:%S %z %Y")
    model = api.TLDA(min_k=2, max_k=3, sweeps=10).fit(checkins, SETTINGS.timezone)
    demand, supply, _ = api.estimate_kernels(model)
    points = tracts.representative_point()
    population = pd.DataFrame({"lon": points.x, "lat": points.y, "population": tracts.population})
    geography = parse_geography(tracts.make_valid().union_all(), None, population.dropna())
    options = model.locations_, geography, SETTINGS.culture.sites, 400, 0
    return workflow.build_site_tables(demand, supply, *options) | {
        "cultural_venues": model.venues_,
        "tlda_patterns": model.patterns_,
        "demand_kernels": demand,
        "supply_kernels": supply,
        "dsr_grids": None,
    }


@pytest.fixture(scope="module")
def published_sites(tables):
    private_venues = pd.DataFrame({"venue_id": ["none"], "user_id": 0})
    return protect_surfaces(DisclosureControl(10), tables, private_venues, SETTINGS)["sites"].rows


def test_every_pattern_has_sites_on_land_with_enough_fans(tables, published_sites, tracts):
    assert tables["site_priorities"].people.min() >= 3
    for sites in tables["site_priorities"], published_sites:
        assert set(sites.pattern) == set(tables["tlda_patterns"].pattern)
        matches = tracts.sindex.query(shapely.points(sites[["lon", "lat"]]), "within")
        assert len(np.unique(matches[0])) == len(sites)


def test_sites_follow_residents_and_not_midtown_checkins(tables):
    sites = tables["site_priorities"]
    assert compute_distance_m(sites.lon, sites.lat, -73.985, 40.755).min() > 5000


def test_published_first_sites_gain_the_same_in_whatif(tables, published_sites, tmp_path):
    first_sites = published_sites[published_sites["rank"] == 1]
    first_sites.to_csv(tmp_path / "plan.csv", index=False)
    names = "cultural_venues", "tlda_patterns", "demand_kernels", "supply_kernels", "site_cells"
    inputs = (tables[name] for name in names)
    effect = evaluate_proposals(read_proposals(tmp_path / "plan.csv"), SETTINGS, *inputs)
    # Published figures have two significant digits.
    assert [float(f"{gain:.2g}") for gain in effect.summary.gain] == first_sites.gain.tolist()
