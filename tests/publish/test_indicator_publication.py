"""Zone indicators and the comparison with a survey, in a release and in the reports."""

import pandas as pd
import pytest

from tests.publish.table_factories import (
    DAY,
    make_commute_schedule,
    make_signalling_tables,
    make_zones,
)
from tests.releases.helpers import CITY, publish_frames, read_report
from tests.travel.zone_totals import make_people, make_totals
from urban_assets.tables.indicators import DAILY_ZONE_TOTALS, SURVEY_COMPARISON, SURVEY_SCORES
from urban_assets.tables.places import ZONES
from urban_resources.home import Home

SURVEY_KEYS = {"file": "secret_name.csv", "day_type": "weekday"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """West has 103 people. East has 12, of whom one outweighs the rest, and far has 4."""
    people = make_people(1, 119).assign(zone_id=["west"] * 103 + ["east"] * 12 + ["far"] * 4)
    people.loc[103, "weight"] = 1000
    shares = pd.DataFrame(
        [
            ("distance_km", "2-5", 0.5, 0.96, 100),
            ("distance_km", "10-20", 0.5, 0.04, 4),
            ("origin", "west", 1, 1, 100),
        ],
        columns=["dimension", "category", "survey_share", "observed_share", "people"],
    )
    scores = dict.fromkeys(["trip_ratio", "r_squared", "geh_share", "common_part"], 0.6543)
    frames = make_signalling_tables({str(index): make_commute_schedule() for index in range(30)})
    frames |= {
        ZONES: make_zones(),
        DAILY_ZONE_TOTALS: make_totals(people, [DAY]),
        SURVEY_COMPARISON: shares.assign(**SURVEY_KEYS),
        SURVEY_SCORES: pd.DataFrame([SURVEY_KEYS | scores]).assign(trip_purpose="all", people=100),
    }
    home = Home(tmp_path_factory.mktemp("indicators"))
    publish_frames(home, frames)
    return home


def test_release_rounds_counts_and_withholds_small_or_dominated_ones(home):
    rows = pd.read_csv(home.get_published_directory(CITY) / "zone_indicators.csv", index_col=1)
    assert list(rows.index) == ["east", "west"]
    assert rows.loc["east", ["resident_count", "job_count", "day_population"]].isna().all()
    assert rows.loc["west", "job_count"] == 100 * 3
    assert rows.loc["west", "job_count_low"] < 103 * 3 < rows.loc["west", "job_count_high"]


def test_public_comparison_has_no_zone_totals_small_bands_or_file_names(home):
    public_text = read_report(home.get_published_directory(CITY))
    private_text = read_report(home.get_city_directory(CITY))
    assert "65% of their trips" in public_text
    assert "largest centre of work is west" in public_text
    for text in ("secret_name", "Departures by zone", "10-20"):
        assert text in private_text
        assert text not in public_text
