"""Test data for a city on the equator, with one block of each land use at 3 km intervals."""

from datetime import date

import numpy as np
import pandas as pd
import shapely

from tests.datasets import make_dataset, make_datasets
from urban_assets.activity import workflow
from urban_assets.activity.chains import Calendar
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import METRES_PER_DEGREE
from urban_assets.geo.raster import rasterise_land_use
from urban_assets.settings.activity import ActivitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.activity import GRAPH_SHARDS, UAIM_MODEL
from urban_assets.tables.inputs import LABELS, RAW_CHECKINS
from urban_assets.tables.mobility import STAY_PLACES, USER_ANCHORS
from urban_assets.tables.places import LAND_COVER, VENUES
from urban_assets.tables.surveys import SURVEY_SHARES

DATE = date(2024, 1, 3)  # A Wednesday.
CALENDAR = Calendar("UTC")
LAND_USE_CODES = "RMBTSHU"
EASTINGS_M = {code: 3000 * index for index, code in enumerate(LAND_USE_CODES)}
COMMUTE_CHAIN = [("R", 0, 8, "H"), ("M", 8.5, 17, "W")]


def to_degrees(metres):
    return np.asarray(metres) / METRES_PER_DEGREE


def make_time(hour, day=DATE):
    return pd.Timestamp(day, tz="UTC") + pd.Timedelta(hours=hour)


def make_blocks(codes=LAND_USE_CODES):
    x = np.array([EASTINGS_M[code] for code in codes])
    return shapely.box(to_degrees(x - 400), to_degrees(-400), to_degrees(x + 400), to_degrees(400))


def make_tiles(codes=LAND_USE_CODES):
    return rasterise_land_use(make_blocks(codes), list(codes))[0]


def make_cover(codes=LAND_USE_CODES):
    return LandCover.from_frame(make_tiles(codes))


def make_stays(chains, day=DATE):
    """Return `stay_places` from (land use or easting, start hour, end hour, anchor) by user id."""
    rows = [(user_id, *stay) for user_id, chain in chains.items() for stay in chain]
    frame = pd.DataFrame(rows, columns=["user_id", "location", "start", "end", "anchor"])
    easting_m = frame["location"].map(lambda key: EASTINGS_M.get(key, key)).astype(float)
    day_count = frame["anchor"].map({"H": 14, "W": 10}).fillna(1).astype(int)
    hours = day_count * (frame["end"] - frame["start"])
    return frame[["user_id"]].assign(
        date=day,
        stay_id=frame.index + 10_000 * day.toordinal(),
        started_at=[make_time(hour, day) for hour in frame["start"]],
        finished_at=[make_time(hour, day) for hour in frame["end"]],
        lon=to_degrees(easting_m),
        lat=0.0,
        radius_m=250.0,
        place=easting_m.astype(int),
        place_visits=day_count,
        place_days=day_count,
        place_hours=hours,
        place_night_hours=hours * (frame["anchor"] == "H") / 2,
        place_day_hours=hours * (frame["anchor"] == "W"),
        days_seen=14,
        resident=True,
        anchor=frame["anchor"].astype("str"),
        home_distance_m=easting_m,
        work_distance_m=(easting_m - EASTINGS_M["M"]).abs(),
    )


def make_visit_chains(codes, user_count=4, day=DATE):
    """Return stays of `user_count` users for each land use code, who visit it at 15:00-16:30."""
    chains = {
        f"{code}{index}": [("R", 0, 14, "H"), (code, 15, 16.5, None), ("R", 17.5, 24, "H")]
        for code in codes
        for index in range(user_count)
    }
    return make_stays(chains, day)


def make_labels(*rows):
    """Return `labels` from (user id, time, activity, file) rows."""
    frame = pd.DataFrame(rows, columns=["user_id", "time", "activity", "file"])
    return frame.assign(labeller=frame["file"], revision=0).astype({"time": "datetime64[us, UTC]"})


def make_visit_labels(activity_by_code, user_indices, day=DATE):
    """Return labels for the visits of `make_visit_chains`."""
    rows = [
        (f"{code}{index}", make_time(16, day), activity, "a.csv")
        for code, activity in activity_by_code.items()
        for index in user_indices
    ]
    return make_labels(*rows)


def build_graph_shards(directory, stays, chains_per_shard=10_000):
    """Return `graph_shards` for every date and shard of `stays`."""
    shards = []
    for day, day_stays in stays.groupby("date"):
        stay_places = make_dataset(directory, STAY_PLACES, day_stays)
        user_anchors = make_user_anchors(directory, day_stays)
        for buckets in workflow.split_shards(user_anchors, chains_per_shard):
            shard = stay_places.select_buckets(buckets)
            nodes = workflow.build_graph_shard(shard, user_anchors, "UTC", chains_per_shard)
            shards.append(nodes.assign(date=day))
    return pd.concat(shards, ignore_index=True) if shards else None


def make_training_inputs(directory, stays, frames):
    tables = STAY_PLACES, GRAPH_SHARDS, RAW_CHECKINS, LABELS, VENUES, LAND_COVER, SURVEY_SHARES
    frames = {STAY_PLACES: stays, GRAPH_SHARDS: build_graph_shards(directory, stays), **frames}
    datasets = make_datasets(directory, tables, frames, day=DATE)
    return workflow.TrainingInputs(**datasets, baseline_dates=[DATE])


def load_training_data(directory, stays, frames, timezone="UTC"):
    inputs = make_training_inputs(directory, stays, frames)
    return workflow.load_training_data(inputs, Calendar(timezone), CategorySettings())


def train_model(directory, stays, frames, **settings):
    inputs, options = make_training_inputs(directory, stays, frames), (CategorySettings(), 0, "cpu")
    return workflow.train_model(
        inputs, CALENDAR, ActivitySettings(**settings), *options
    ).to_pandas()


def make_user_anchors(directory, stays):
    """Return a `user_anchors` dataset with one resident for each user of `stays`."""
    users = stays[["user_id"]].drop_duplicates().assign(user_group="resident")
    missing_columns = {name: None for name in USER_ANCHORS.columns if name not in users}
    return make_dataset(directory, USER_ANCHORS, users.assign(**missing_columns), day=DATE)


def apply_model(directory, stays, frames, model):
    frames = {STAY_PLACES: stays, GRAPH_SHARDS: build_graph_shards(directory, stays), **frames}
    tables = STAY_PLACES, GRAPH_SHARDS, UAIM_MODEL, LABELS, LAND_COVER
    datasets = make_datasets(directory, tables, {**frames, UAIM_MODEL: model}, day=DATE).values()
    return workflow.predict_shard(*datasets, CALENDAR, "cpu").to_pandas()


def train_and_predict(directory, stays, frames, **settings):
    return apply_model(directory, stays, frames, train_model(directory, stays, frames, **settings))


def get_visit_activities(predictions, column="activity"):
    """Return the distinct values of `column` for each land use code of `make_visit_chains`."""
    visits = predictions[predictions["started_at"] == make_time(15)]
    groups = visits.groupby(visits["user_id"].str[0])[column]
    return groups.agg(lambda codes: "".join(set(codes))).to_dict()
