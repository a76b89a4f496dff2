from datetime import date, timedelta

import pandas as pd
import pytest

from tests.datasets import make_dataset
from urban_assets.cli.comparison_report import estimate_ids_per_date
from urban_assets.geo.squares import OUTSIDE, Squares
from urban_assets.landing.erasure import SUM_DIRECTORY_NAME, delete_private_outputs
from urban_assets.publish.provenance import describe_provenance
from urban_assets.publish.sum_cache import SumCache
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.travel.periods import Period

DAY = date(2019, 4, 1)


def test_expiry_deletes_expired_sums_and_erasure_deletes_all(home):
    cache = SumCache(home.get_city_directory("town") / SUM_DIRECTORY_NAME)
    dates, computed_dates = [DAY, DAY + timedelta(1)], []

    def load_sums(day):
        frames = {"flows": pd.DataFrame({"people": [1]})}
        cache.load_frames(day, day, ["flows"], lambda: computed_dates.append(day) or frames)

    for day in dates:
        load_sums(day)
    (cache.directory / ".draft-interrupted").touch()
    delete_private_outputs(home, "town", cutoff=dates[1])
    assert len(list(cache.directory.iterdir())) == 1
    load_sums(dates[1])
    assert computed_dates == dates
    delete_private_outputs(home, "town")
    assert not list(cache.directory.iterdir())


def test_provenance_omits_the_survey_file_name():
    settings = Settings(timezone="UTC", calibration={"survey": "clinic_patients.csv"})
    provenance = describe_provenance(settings)
    assert provenance["settings"]["calibration.survey"] is True
    assert "clinic" not in str(provenance)


@pytest.mark.parametrize(("second_prefix", "expected_id_count"), [("old", 1), ("new", 2)])
def test_compare_threshold_allows_for_ids_that_change_within_a_date(
    tmp_path, second_prefix, expected_id_count
):
    midnight = pd.Timestamp(DAY, tz="UTC")
    rows = pd.DataFrame(
        {
            "user_id": f"{prefix}{index}",
            "started_at": midnight + timedelta(hours=start_hour),
            "finished_at": midnight + timedelta(hours=stop_hour),
        }
        for prefix, start_hour, stop_hour in [("old", 0, 8), (second_prefix, 9, 23)]
        for index in range(5)
    )
    stays = make_dataset(tmp_path, UAIM_PREDICTIONS, rows, DAY)
    periods = Period.from_month(DAY), Period.from_month(date(2019, 5, 1))
    assert estimate_ids_per_date(stays, periods) == expected_id_count


def test_names_that_are_not_squares_are_outside():
    squares = Squares(1000)
    codes = squares.locate_points([-73.9], [-40.7])
    names = [*squares.get_names(codes), "outside", "Z001", None]
    assert squares.get_codes(names).tolist() == [*codes, OUTSIDE, OUTSIDE, OUTSIDE]
    empty_codes = squares.get_codes([])
    assert empty_codes.size == 0 and empty_codes.dtype == codes.dtype
