"""Results that use no personal data, from a subject that publishes the zones' populations."""

from unittest import mock

import pandas as pd
import pytest

from tests.publish.table_factories import make_commute_schedule, make_signalling_tables, make_zones
from tests.releases.helpers import CITY, list_releases, publish_frames, read_published_files
from urban_assets.landing import release_builder
from urban_assets.publish.declarations import Export, Subject
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.subjects import load_subjects
from urban_assets.tables.places import ZONES

OPEN_FILES = {"census.csv", "open_data_dictionary.csv", "report.html"}


def read_census(context):
    return {"census": context.datasets["zones"].to_pandas(["population"]).dropna()}


def render_table_names(publication, _sections):
    return " ".join(filter(publication.has_rows, publication.tables))


@pytest.fixture(autouse=True)
def census_subject(monkeypatch):
    monkeypatch.setattr(release_builder, "build_report_sections", lambda _publication: [])
    monkeypatch.setattr(release_builder, "render_report", render_table_names)
    export = Export(
        "census",
        "A zone",
        {"population": "People"},
        ["census"],
        lambda item: item.get_rows("census"),
    )
    with mock.patch.dict(
        load_subjects(), census=Subject(read_open_tables=read_census, exports=[export])
    ):
        yield


def test_open_data_is_republished_only_when_it_changes(home):
    publish_frames(home, {ZONES: make_zones(3)})
    assert set(read_published_files(home)) == OPEN_FILES
    publish_frames(home, {ZONES: make_zones(4)})
    assert read_published_files(home)["census.csv"] == b"population\r\n4.0\r\n"
    path = home.get_published_directory(CITY) / "census.csv"
    modified_ns = path.stat().st_mtime_ns
    publish_frames(home, {ZONES: make_zones(4)})
    assert path.stat().st_mtime_ns == modified_ns
    publish_frames(home, {ZONES: make_zones()})
    assert read_published_files(home) == {}


def test_open_data_is_outside_releases_and_survives_a_raised_threshold(home):
    frames = make_signalling_tables(
        {f"user-{index}": make_commute_schedule() for index in range(20)}
    )
    publish_frames(home, frames | {ZONES: make_zones(3)})
    files, (release,) = read_published_files(home), list_releases(home)
    assert files["open_data_report.html"] == b"census"
    assert {b"census", b"flows"} <= set(files["report.html"].split())
    assert "census.csv" in files and f"releases/{release}/census.csv" not in files
    publish_frames(home, frames | {ZONES: make_zones(4)}, "publish: {min_people: 15}")
    files = read_published_files(home)
    assert set(files) == OPEN_FILES
    assert files["report.html"] == b"census" and b"4.0" in files["census.csv"]


def test_table_with_ids_cannot_be_declared_open():
    with pytest.raises(ValueError, match="as open data"):
        DisclosureControl(10).declare_open(pd.DataFrame({"user_id": ["a"]}))
