import pandas as pd
import pytest

from tests.publish.factories import build_section, make_publication
from tests.publish.table_factories import (
    DAY,
    EAST,
    FAR,
    WEST,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from urban_assets.publish.exports import write_exports
from urban_assets.tables.places import ZONES
from urban_assets.tables.segments import USER_SEGMENTS

TITLE = "Kinds of resident"
RESIDENT_COUNTS = {
    (WEST, "day_worker"): 150,
    (WEST, "student"): 50,
    (EAST, "day_worker"): 40,
    (EAST, "student"): 60,
}


def publish_segments(directory, counts):
    people = [key for key, count in counts.items() for _ in range(count)]
    schedules = {
        f"user_{index}": make_commute_schedule(home, FAR) for index, (home, _) in enumerate(people)
    }
    segments = pd.DataFrame(
        {"user_id": list(schedules), "segment": [segment for _, segment in people], "date": DAY}
    )
    frames = make_signalling_tables(schedules) | {USER_SEGMENTS: segments, ZONES: make_zones()}
    return make_publication(directory, frames)


def read_export(directory, publication):
    (output_directory := directory / "exports").mkdir()
    write_exports(publication, output_directory)
    return pd.read_csv(output_directory / "zone_segments.csv").set_index(["zone", "segment"])


def test_shares_of_segments_are_published_by_zone(tmp_path):
    publication = publish_segments(tmp_path, RESIDENT_COUNTS)
    rows = read_export(tmp_path, publication)
    assert rows["share"].to_dict() == pytest.approx(
        {
            ("west", "day_worker"): 0.75,
            ("west", "student"): 0.25,
            ("east", "day_worker"): 0.4,
            ("east", "student"): 0.6,
        }
    )
    assert rows["residents"].between(rows["low"], rows["high"]).all()
    section = build_section(publication, TITLE)
    assert section.findings == [
        "The commonest kind of resident is “Day workers”, with 63% of residents."
    ]
    assert list(section.blocks[1].views) == [("Day workers",), ("Students",)]


def test_rare_segment_cannot_be_subtracted_from_its_zone(tmp_path):
    counts = RESIDENT_COUNTS | {(EAST, "night_worker"): 3, (WEST, "night_worker"): 20}
    rows = read_export(tmp_path, publish_segments(tmp_path, counts))
    assert ("east", "night_worker") not in rows.index
    assert ("west", "night_worker") not in rows.index  # The city's total would give the other.
    assert len(rows.loc["east"]) == 1  # So would the zone's total.


def test_section_without_segments_names_the_missing_input(tmp_path):
    assert "signalling/" in build_section(make_publication(tmp_path, {}), TITLE).missing
