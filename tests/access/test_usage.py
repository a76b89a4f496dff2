import numpy as np
import pytest

from tests.culture.factories import make_points, project_points
from urban_assets.access.api import estimate_facility_demand
from urban_assets.errors import UserError


def simulate_choices(half_life_minutes):
    """Return homes, venues of unequal attraction, and one visit for each home by a logit choice."""
    rng = np.random.default_rng(0)
    homes = make_points(*rng.uniform(0, 8000, (2, 3000)), user_id=np.arange(3000))
    venues = make_points(*rng.uniform(0, 8000, (2, 25)))
    offsets_m = project_points(homes)[:, None] - project_points(venues)
    minutes = np.linalg.norm(offsets_m, axis=2) * 1.3 / 80
    utilities = rng.normal(size=25) - np.log(2) * minutes / half_life_minutes
    choices = (utilities + rng.gumbel(size=minutes.shape)).argmax(axis=1)
    return homes, venues, venues.iloc[choices].assign(user_id=np.arange(3000))


@pytest.mark.parametrize("half_life_minutes", [5, 20])
def test_fit_recovers_the_planted_decay(half_life_minutes):
    homes, venues, visits = simulate_choices(half_life_minutes)
    result = estimate_facility_demand(homes, venues, homes, visits)
    assert result.half_life_minutes[0] == pytest.approx(half_life_minutes, rel=0.1)
    assert result.demand_score @ result.demand == pytest.approx(1000 * len(venues))


def test_demand_follows_taste():
    homes, venues, visits = simulate_choices(10)
    x = project_points(homes)[:, 0]
    is_visitor = np.random.default_rng(1).random(len(x)) < np.where(x < 4000, 0.6, 0.2)
    demand = estimate_facility_demand(homes, venues, homes, visits[is_visitor]).demand
    assert demand.sum() == pytest.approx(len(homes))
    assert 2 < demand[x < 2500].mean() / demand[x > 5500].mean() < 3.3


def test_demand_does_not_penalise_a_district_for_lacking_a_facility():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 8000, 4000)
    homes, venue = make_points(x, 0, user_id=np.arange(4000)), make_points(0, 0)
    visits = homes[rng.random(4000) < 0.8 - x / 11_000].assign(lon=venue.lon[0], lat=venue.lat[0])
    demand = estimate_facility_demand(homes, venue, homes, visits).demand
    assert demand[x > 6000].mean() / demand[x < 2000].mean() == pytest.approx(1, abs=0.15)
    with pytest.raises(UserError, match="Fewer than 20 people"):
        estimate_facility_demand(homes, venue, homes, visits[:19])
