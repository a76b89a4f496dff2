"""Disclosure control of access results that derive from personal data."""

import numpy as np
import pandas as pd
import pytest

from tests.culture.factories import make_points
from tests.publish.factories import make_publication
from urban_assets.access.geography import Geography
from urban_assets.access.observations import Observations
from urban_assets.access.workflow import plan_facility
from urban_assets.publish.report.assemble import build_report_sections
from urban_assets.settings import Settings
from urban_assets.settings.access import FacilitySettings
from urban_assets.tables.access import OUTPUT_TABLES
from urban_assets.tables.geography import POPULATION_CELLS

VENUE = make_points(0, 0, venue_id="old", capacity=np.nan, name=None, category="library")


def publish_library(directory, cells, observations=(), **options):
    settings = Settings(timezone="UTC", facilities={"library": options})
    cells = cells.assign(zone_id=None, is_personal=cells.people.notna())
    library = settings.facilities["library"]
    tables = plan_facility("library", library, Geography(cells), VENUE, observations)
    frames = dict(zip(OUTPUT_TABLES, tables, strict=True)) | {POPULATION_CELLS: cells}
    return make_publication(directory, frames, min_people=10, settings=settings)


def test_isolated_homes_appear_in_no_cell_or_site(tmp_path):
    people = [53, 28, 3]
    cells = make_points([0, 5000, 20_000], 0, population=people, people=people, source="homes")
    publication = publish_library(tmp_path, cells, max_travel_minutes=12.5)
    access, sites = map(publication.get_rows, ["facility_access", "facility_sites"])
    assert not publication.tables["facility_access"].is_open
    assert sorted(access.population) == [30, 50] and set(access.side_m) == {400}
    assert sites.added_population.tolist() == [30] and sites.description.isna().all()
    summary = publication.get_rows("facility_summary").iloc[0]
    assert summary[["population", "max_travel_minutes", "optimum_share"]].tolist() == [
        80,
        12.5,
        0.99,
    ]
    assert summary.candidate_count > 100 and summary.candidate_count % 10 == 0
    assert (publication.get_rows("facility_curve").added_population % 10 == 0).all()
    findings = [text for section in build_report_sections(publication) for text in section.findings]
    assert any("brings 30 more people" in text for text in findings)


@pytest.mark.parametrize(("demand", "is_open"), [("residents", True), ("users", False)])
def test_observed_use_is_never_open_and_needs_nearby_visitors(tmp_path, demand, is_open):
    cells = make_points([0, 9000], 0, population=1000, people=np.nan, source="census")
    homes = make_points([0] * 30 + [9000], 0, user_id=range(31))
    visits = pd.concat([VENUE] * 31).assign(user_id=range(31), visit_count=1)
    observations = [Observations("checkins", homes, visits)]
    publication = publish_library(tmp_path, cells, observations, demand=demand)
    assert publication.tables["facility_sites"].is_open == is_open
    assert "demand" not in publication.get_rows("facility_access")
    assert "visitor_count" not in publication.get_rows("facility_summary")
    assert not publication.tables["facility_demand"].is_open
    assert publication.get_rows("facility_demand").lon.tolist() == pytest.approx([116.4], abs=0.01)


def test_sites_for_users_are_open_if_no_visitor_was_seen(tmp_path):
    cells = make_points([0, 9000], 0, population=1000, people=np.nan, source="census")
    assert publish_library(tmp_path, cells, demand="users").tables["facility_sites"].is_open


def test_numeric_zone_id_is_called_a_zone_in_descriptions():
    cells = make_points(9000, 0, population=1000, zone_id="12", source="census")
    tables = plan_facility("library", FacilitySettings(), Geography(cells), VENUE)
    assert tables.sites.description[0].endswith("many of them in zone 12.")
