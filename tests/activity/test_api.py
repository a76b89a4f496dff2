import subprocess
import sys

import geopandas as gpd
import pandas as pd
import pytest
import shapely
import torch

from tests.activity.factories import (
    EASTINGS_M,
    LAND_USE_CODES,
    get_visit_activities,
    make_blocks,
    make_time,
    make_visit_chains,
    to_degrees,
)
from tests.support import run_cli, write_settings
from urban_assets.activity import training_data
from urban_assets.activity.api import infer_purposes
from urban_assets.errors import UserError
from urban_assets.mobility.api import find_anchors
from urban_assets.querying import query
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_resources.notes import collect_notes

RESULT_COLUMNS = [name for name in UAIM_PREDICTIONS.columns if name != "zone_id"]
STAYS = make_visit_chains("SH")[["user_id", "started_at", "finished_at", "lon", "lat"]]
LAND_USE = gpd.GeoDataFrame({"land_use": list(LAND_USE_CODES)}, geometry=make_blocks(), crs=4326)
LAND_USE_NAMES = ["residential", "office", "commercial", "park", "gym", "hospital", "parking"]
VENUES = pd.DataFrame({"lon": to_degrees([EASTINGS_M["S"], EASTINGS_M["H"]]), "lat": 0.0})
VENUE_POINTS = gpd.GeoDataFrame(geometry=shapely.points(VENUES), crs=4326)
LABELS = pd.DataFrame({"user_id": ["S0"], "time": [make_time(16)], "activity": ["gym"]})


def infer_with_anchors(stays=STAYS, **options):
    return infer_purposes(stays, find_anchors(stays, "UTC"), "UTC", **options)


def test_import_does_not_load_torch():
    script = "import sys, urban_assets.activity.api; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_result_equals_urban_run_with_sampling_and_several_shards(home, monkeypatch):
    monkeypatch.setattr(training_data, "SAMPLE_STAY_COUNT", 400)
    scenario = Scenario(users=70, days=3, labelled_share=0.3)
    write_city(scenario, home.inbox / "city", None)
    write_settings(home, "city", "activity: {chains_per_shard: 45}", scenario.timezone)
    run_cli(home, "run", "--until", "uaim_predictions")
    names = ["stay_chains", "land_use", "venues", "labels", "raw_checkins"]
    stays, land_use, venues, labels, checkins = (query(home, f"FROM {n}") for n in names)
    assert len(stays) > 400 and min(map(len, (land_use, venues, labels, checkins))) > 0
    anchors = query(home, "FROM user_anchors")
    layers = {"land_use": land_use, "venues": venues, "labels": labels, "checkins": checkins}
    result = infer_purposes(
        stays, anchors, scenario.timezone, **layers, settings={"chains_per_shard": 45}
    )
    expected = query(home, "FROM uaim_predictions ORDER BY user_id, started_at")
    assert set(result["shard"]) == {0, 1}
    for name in RESULT_COLUMNS:
        assert result[name].fillna("").tolist() == expected[name].fillna("").tolist(), name


@pytest.mark.parametrize(
    "options",
    [
        {"land_use": LAND_USE.to_crs(3857)},
        {"land_use": LAND_USE[["geometry"]].to_wkb().assign(category=LAND_USE_NAMES)},
        {"venues": VENUE_POINTS.to_crs(3857).assign(activity=["G", "medical"]).set_axis([7, 7])},
        {
            "checkins": VENUES.assign(
                user_id=1, time=pd.Timestamp("2024"), category=["gym", "clinic"]
            )
        },
    ],
    ids=["projected_land_use", "wkb_land_use", "projected_venues", "checkins"],
)
def test_each_map_layer_format_identifies_visits(options):
    assert get_visit_activities(infer_with_anchors(**options)) == {"S": "G", "H": "M"}


def test_integer_ids_naive_times_extra_columns_and_duplicates_are_accepted():
    stays = STAYS.assign(user_id=STAYS["user_id"].factorize()[0], note=STAYS.index)
    for name in ("started_at", "finished_at"):
        stays[name] = stays[name].dt.tz_localize(None)
    stays = pd.concat([stays, stays[:2]]).sample(frac=1, random_state=0)
    labels = pd.DataFrame({"user_id": ["0", "99"], "time": pd.Timestamp("2024-01-03 16:00")})
    torch.set_num_threads(2)
    with collect_notes() as notes:
        result = infer_with_anchors(stays, labels=labels.assign(activity="shopping"))
    assert result.columns.tolist() == [*RESULT_COLUMNS, "note"]
    assert result["note"].tolist() == STAYS.index.tolist()
    assert result.query("labelled")[["user_id", "activity"]].to_numpy().tolist() == [[0, "S"]]
    assert notes[-2].startswith("Ignored 1 labels") and "count as other" in notes[-1]
    assert torch.get_num_threads() == 2


def test_no_stays_give_empty_frame_with_all_columns():
    result = infer_with_anchors(STAYS[:0], land_use=LAND_USE, labels=LABELS)
    assert result.empty and result.columns.tolist() == RESULT_COLUMNS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LABELS.drop(columns="time")}, "`labels` is missing the columns: time"),
        ({"labels": LABELS.assign(activity="xyzzy")}, "1 rows of `labels`, such as 'xyzzy'"),
        ({"labels": LABELS.assign(activity=None)}, "`activity` is unknown"),
        ({"venues": VENUES}, "`venues` is missing the columns: category"),
        ({"venues": VENUES.assign(category="gym", lon=5e5)}, "`venues` is missing or not in deg"),
        ({"checkins": VENUES}, "`checkins` is missing the columns: user_id, time, category"),
        ({"land_use": LAND_USE.to_wkt()}, "must hold WKB"),
        ({"land_use": VENUES}, "`land_use` is missing the columns: geometry"),
        ({"device": "gpu"}, "`device` must be"),
    ],
)
def test_invalid_input_raises_error_naming_the_cause(options, message):
    with pytest.raises(UserError, match=message):
        infer_with_anchors(**options)
