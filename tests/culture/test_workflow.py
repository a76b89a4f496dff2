import numpy as np
import pandas as pd
import pytest

from tests.culture.factories import (
    make_checkins,
    make_points,
    make_three_pattern_checkins,
    project_points,
)
from tests.datasets import make_dataset
from urban_assets.culture import workflow
from urban_assets.culture.site_cells import SiteLayers
from urban_assets.settings import Settings
from urban_assets.settings.culture import (
    CentreSettings,
    GridSettings,
    PatternSettings,
    SiteSettings,
)
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.culture import FAN_PLACES
from urban_assets.tables.inputs import RAW_CHECKINS
from urban_assets.tables.places import VENUES
from urban_resources.notes import collect_notes

DISTANT_POSITION = {"lon": -74.0, "lat": 40.7}


@pytest.fixture
def run_workflow(tmp_path):
    def build_tables(checkins=None, stays=None, venues=None, **fan_settings):
        return workflow.build_cultural_tables(
            make_dataset(tmp_path, RAW_CHECKINS, checkins),
            make_dataset(tmp_path, UAIM_PREDICTIONS, stays),
            SiteLayers.from_frames(venues=workflow.conform_rows(VENUES, venues)),
            Settings(timezone="UTC", culture={"fans": fan_settings}),
        )

    return build_tables


@pytest.fixture
def notes():
    with collect_notes() as collected_notes:
        yield collected_notes


def make_venue(x, venue_id, category, kind, activity="T", cultural=True):
    attributes = {"land_use": "T", "activity": activity, "cultural": cultural, "kind": kind}
    return make_points(
        x, 0, venue_id=venue_id, category=category, name=None, capacity=None, **attributes
    )


def make_stays(user_id, activity, x, count, hour=10):
    stays = make_checkins(user_id, "", x, 0, count, hour).rename(columns={"time": "started_at"})
    probabilities = {f"p_{code.lower()}": 0.7 if code == activity else 0.05 for code in "HWSTGMO"}
    finished_at = stays.started_at + pd.Timedelta("1h")
    stays = stays.assign(finished_at=finished_at, activity=activity, **probabilities)
    return stays.assign(**{name: None for name in UAIM_PREDICTIONS.columns if name not in stays})


def make_signalling_inputs():
    stays = [
        make_stays("fan", "G", 0, 2),
        make_stays("fan", "T", 0, 1, hour=15),
        make_stays("fan", "T", 5000, 4, hour=18),  # No venue is within range.
        make_stays("fan", "H", -3000, 9, hour=21),
        make_stays("overnight", "T", 0, 2, hour=23),
        make_stays("overnight", "T", 0, 2, hour=24),  # Continuations of the previous two stays.
        make_stays("shopper", "S", 0, 9),
    ]
    venues = [make_venue(200, "gym", "Gym", "gym", "G"), make_venue(-100, "park", "Park", "park")]
    return {"stays": pd.concat(stays), "venues": pd.concat(venues)}


def make_kernels():
    """Return demand and supply for 8 fans at 800 m from one venue, and 6 fans at 8.8 km."""
    x = [200] * 8 + [-7800] * 6
    demand = make_points(x, 200, user_id=list("abcdefghijklmn"), pattern=1, sigma_m=500, weight=1.0)
    return demand, make_points(1000, 200, pattern=1, sigma_m=800, weight=1.0)


def test_checkins_give_fans_locations_and_merged_venues(run_workflow):
    checkins = [
        make_checkins("fan", "Park", 0, 0, 20, venue_id="park"),
        make_checkins("fan", "Bakery", 900, 0, 5),
        make_checkins("fan", "Museum", 0, 0, 1).assign(**DISTANT_POSITION),
        make_checkins("non-fan", "Library", 3000, 0, 19, venue_id="library"),
        make_checkins("non-fan", "Bakery", 900, 0, 30),
    ]
    listed_venues = [
        make_venue(500, "park", "park", "park"),
        make_venue(9000, "library", "zoo", "zoo"),
        make_venue(3020, "duplicate library", "amenity=library", "library"),
        make_venue(3020, "gym", "fitness_centre", "gym"),
        make_venue(0, "shop", "bakery", "food", cultural=False),
    ]
    tables = run_workflow(pd.concat(checkins), venues=pd.concat(listed_venues))
    assert tables["culture_source"].to_numpy().tolist() == [["checkins", 20, 1, 20, 1]]
    assert set(tables["fan_visits"].venue_id) == {"park"}
    venues = tables["cultural_venues"]
    assert venues.venue_id.tolist() == ["gym", "library", "library~listed", "park"]
    assert project_points(venues)[:, 0] == pytest.approx([3020, 3020, 9000, 500], abs=0.1)
    assert venues.listed.all()
    locations = tables["fan_places"][["visits", "cultural"]].to_numpy().tolist()
    assert locations == [[1, True], [20, True], [5, False]]


def test_stays_match_nearby_venues_by_activity(run_workflow):
    tables = run_workflow(**make_signalling_inputs())
    assert tables["culture_source"].to_numpy().tolist() == [["signalling", 3, 1, 3, 1]]
    assert tables["fan_visits"].venue_id.tolist() == ["gym", "park", "gym"]
    assert tables["fan_places"].visits.tolist() == [9, 3, 4]


def test_default_stay_threshold_keeps_two_thirds_of_visits(run_workflow):
    stay_counts = [3, 3, 4, 9, 11, 12]
    stays = pd.concat(make_stays(str(i), "G", 0, count) for i, count in enumerate(stay_counts))
    tables = run_workflow(stays=stays, venues=make_signalling_inputs()["venues"])
    assert tables["culture_source"].to_numpy().tolist() == [["signalling", 9, 3, 32, 1]]


@pytest.mark.parametrize(
    ("checkin_count", "source", "expected_source"),
    [(20, "auto", "checkins"), (19, "auto", "signalling"), (20, "signalling", "signalling")],
)
def test_source_defaults_to_checkins_unless_signalling_has_more_fans(
    run_workflow, checkin_count, source, expected_source
):
    checkins = make_checkins("a", "Zoo", 9000, 0, checkin_count)
    tables = run_workflow(checkins, **make_signalling_inputs(), source=source)
    assert tables["culture_source"].source.tolist() == [expected_source]


def test_max_fans_samples_users_and_adds_note(run_workflow, notes):
    tables = run_workflow(make_three_pattern_checkins(), max_fans=5)
    assert tables["fan_visits"].user_id.nunique() == 5
    assert "culture.fans.max_fans" in notes[0]


def test_pattern_tables_match_closed_form():
    source = pd.DataFrame({"source": ["checkins"], "min_visits": 20, "fans": 12, "visits": 252})
    tables = workflow.build_pattern_tables(
        make_three_pattern_checkins(), source, pd.DataFrame(), PatternSettings(), "UTC", seed=0
    )
    names = tables["pattern_names"]
    expected_names = ["Gym, mornings", "Library, afternoons", "Movie Theater, evenings"]
    assert names.name.tolist() == expected_names
    assert names.fans.tolist() == [6, 4, 2]
    assert names.share.tolist() == pytest.approx([6 / 12, 4 / 12, 2 / 12], abs=0.002)
    categories = tables["tlda_patterns"].set_index(["pattern", "category"])
    assert categories.loc[1, "Gym"].tolist() == pytest.approx([126.05 / 126.15, 6], abs=0.002)
    fans = tables["user_patterns"].set_index("user_id")
    assert fans.loc["Library3"].tolist() == pytest.approx([2, 1, 21], abs=0.01)
    assert np.allclose(tables["user_mixtures"].groupby("user_id").probability.sum(), 1)

    times = tables["tlda_times"]
    assert len(times) == 3 * 7 * 24 and set(times.month) == {4}
    hour_probabilities = times.groupby(["pattern", "hour"]).probability.sum()
    # 126 visits, plus 50 pseudo-counts distributed as all 252 visits with add-one smoothing.
    assert hour_probabilities[1, 7] == pytest.approx((126 + 50 * 127 / 276) / 176, abs=0.005)
    profiles = tables["pattern_profiles"].set_index(["pattern", "period"])
    assert profiles.loc[(2, "Sun"), ["share", "people"]].tolist() == pytest.approx([1 / 7, 4], 0.01)
    similarity = tables["category_similarity"].set_index(["category", "other"]).similarity
    assert similarity["Gym"].tolist() == pytest.approx([1, 0, 0], abs=0.01)
    assert tables["pattern_scores"].query("chosen").k.tolist() == [3]


def test_centres_are_weighted_centroids():
    locations = make_points(
        [0, 300, 8000, 20_000], 0, user_id="a", visits=[20, 10, 10, 1], cultural=False
    )
    centres = workflow.build_centre_tables(locations, CentreSettings())["poptics_centres"]
    assert project_points(centres)[:, 0] == pytest.approx([100, 8000], abs=0.2)
    assert centres[["radius_m", "weight"]].to_numpy().tolist() == [[400, 0.75], [400, 0.25]]


def test_kernel_widths_are_mean_trip_distances():
    visits = [
        make_checkins("a", "Gym", 1000, 0, 3, 7, "near"),
        make_checkins("a", "Gym", 4000, 0, 1, 8, "far"),
    ]
    tables = workflow.build_kernel_tables(
        pd.concat(visits),
        make_points(
            [1000, 4000, 9000], 0, venue_id=["near", "far", "new"], category="Gym", kind="gym"
        ),
        pd.DataFrame([{"pattern": 1, "category": "Gym", "probability": 1.0}]),
        pd.DataFrame([{"user_id": "a", "pattern": 1}]),
        make_points([0, 7000, 1000], 0, user_id="a", radius_m=400, weight=[0.6, 0.4, 0]),
        cell_m=400,
        seed=0,
    )
    demand, supply = tables["demand_kernels"], tables["supply_kernels"]
    assert demand.weight.tolist() == [0.6, 0.4]
    assert demand.sigma_m.tolist() == pytest.approx([(3 * 1000 + 3000) / 4] * 2, rel=0.005)
    assert supply.visitors.tolist() == [1, 1, 0]
    assert supply.sigma_m.tolist() == pytest.approx([1500, 2500, 2000], rel=0.005)


def test_dsr_grid_matches_closed_form():
    cells = workflow.build_grid_tables(*make_kernels(), GridSettings())["dsr_grids"]
    cells = cells.set_index([*project_points(cells).round().T])
    fan_peak, venue_peak = 1 / (2 * np.pi * 0.5**2), 1 / (2 * np.pi * 0.8**2)
    served, unserved = cells.loc[200, 200], cells.loc[-7800, 200]
    demand, supply = 8 * fan_peak, venue_peak * np.exp(-1 / 2)
    expected = [demand, supply, demand / supply, 8]
    assert served[["demand", "supply", "dsr", "people"]].tolist() == pytest.approx(expected, 1e-5)
    assert (served.unserved, unserved.unserved, unserved.supply) == (False, True, 0)
    assert unserved.dsr == pytest.approx(6 * fan_peak / (venue_peak * np.exp(-2)), 1e-5)
    assert not unserved.low_evidence and cells.loc[-7800, 1800].low_evidence


def test_site_gains_match_closed_form():
    inputs = *make_kernels(), workflow.conform_rows(FAN_PLACES, None), SiteLayers.from_frames()
    tables = workflow.build_site_tables(*inputs, SiteSettings(), cell_m=400, seed=0)
    sites = tables["site_priorities"]
    assert project_points(sites) == pytest.approx(np.array([[-7800, 200], [200, 200]]))
    assert sites.gain.tolist() == pytest.approx([6, 8 * (1 - np.exp(-1 / 2))])
    actual = sites[["rank", "people", "reach_m"]].round(6).to_numpy().tolist()
    assert actual == [[1, 6, 800], [2, 8, 800]]


def test_distant_checkins_are_excluded_from_demand(run_workflow, notes):
    outliers = pd.concat(
        [make_checkins("Gym0", "Gym", 0, 0, 9, 3), make_checkins("Gym1", "Office", 0, 0, 300, 3)]
    )
    checkins = pd.concat([make_three_pattern_checkins(), outliers.assign(**DISTANT_POSITION)])
    cells = run_workflow(checkins)["dsr_grids"]
    assert np.abs(project_points(cells)).max() < 2000
    assert (cells.groupby("pattern").demand.sum() * 0.16).tolist() == pytest.approx([5, 4, 2], 0.01)
    assert "only 12 fans" in notes[0] and "add no demand: 1 of 12" in notes[1]


@pytest.mark.parametrize("fan_count", [0, 2])
def test_too_few_fans_give_empty_tables_and_note(run_workflow, notes, fan_count):
    checkins = pd.concat(
        make_checkins(str(i), "Gym", 0, 0, 20 if i < fan_count else 5) for i in range(4)
    )
    tables = run_workflow(checkins)
    assert len(tables["poptics_centres"]) == fan_count
    for name in "tlda_patterns", "user_patterns", "dsr_grids", "site_priorities":
        assert tables[name].empty
    assert f"too few fans: {fan_count} with 20" in notes[0]
    assert "culture.fans.min_checkins" in notes[0]


def test_no_cultural_venues_adds_only_the_venue_note(run_workflow, notes):
    run_workflow(make_checkins("a", "Bakery", 0, 0, 30))
    assert [note.split(",")[0] for note in notes] == ["No cultural venue is known"]


def test_identical_fans_give_one_pattern(run_workflow, notes):
    tables = run_workflow(
        pd.concat(make_checkins(str(index), "Gym", 0, 0, 20) for index in range(30))
    )
    assert tables["pattern_names"].fans.tolist() == [30]
    assert "too similar" in notes[1]


def test_signalling_without_venues_adds_venue_note(run_workflow, notes):
    run_workflow(stays=make_stays("a", "T", 0, 9))
    assert "venues/" in notes[0]
