"""The options of `fit_purpose_priors`."""

import pandas as pd
import pytest

from urban_assets.activity.api import fit_purpose_priors


def make_saturday_diaries():
    midnight = pd.Timestamp("2024-05-04")
    day = pd.DataFrame({"activity": list("HSH"), "lon": [120, 120.02, 120], "lat": 30})
    day["started_at"] = midnight + pd.to_timedelta([0, 9, 11], unit="h")
    day["finished_at"] = midnight + pd.to_timedelta([8.5, 10.5, 24], unit="h")
    return pd.concat(day.assign(user_id=person) for person in range(60))


@pytest.mark.parametrize(("weekend", "expected_index"), [(("Fri",), 0), ({"Sat", "Sun"}, 1)])
def test_weekend_selects_the_fitted_share(weekend, expected_index):
    priors = fit_purpose_priors(make_saturday_diaries(), "UTC", weekend=weekend)
    shares = priors["morning_shopping"]["shares"]
    assert shares[expected_index] > 80 > shares[1 - expected_index]


def test_unknown_weekend_day_is_rejected():
    with pytest.raises(ValueError, match="weekend"):
        fit_purpose_priors(make_saturday_diaries(), "UTC", weekend=["Saturday"])
