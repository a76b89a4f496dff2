"""The purpose model's tables and labelling sample, from stored datasets.

Importing torch takes seconds, so `model` is imported only to train or apply a model.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import TYPE_CHECKING, Self

import pandas as pd
import pyarrow as pa

from urban_assets.activity import summary
from urban_assets.activity.chains import (
    PROBABILITY_COLUMNS,
    Calendar,
    build_chains,
    sort_into_chains,
)
from urban_assets.activity.graph import EDGE_RULES, build_shard_nodes, split_into_shards
from urban_assets.activity.labels import select_labels_on_date
from urban_assets.activity.sampling import CANDIDATES_PER_CHAIN, collect_candidates, sample_chains
from urban_assets.activity.training_data import (
    TrainingData,
    build_training_data,
    select_labelled_days,
    split_into_samples,
)
from urban_assets.errors import UserError
from urban_assets.geo.land_cover import LandCover
from urban_assets.settings.activity import ActivitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.activity import UAIM_MODEL, UAIM_PREDICTIONS
from urban_resources.buckets import BucketRange
from urban_resources.dataset import Dataset
from urban_resources.notes import add_note

if TYPE_CHECKING:
    from urban_assets.activity.model import PurposeModel

STAY_COLUMNS = ["user_id", "stay_id", "started_at", "finished_at", "lon", "lat"]
NODE_COLUMNS = ["stay_id", "shard", "node", *EDGE_RULES]


@dataclass(frozen=True)
class TrainingInputs:
    stay_places: Dataset
    """The partitions of `baseline_dates`, and of the dates that have labels."""
    graph_shards: Dataset
    """The same partitions."""
    raw_checkins: Dataset
    labels: Dataset
    venues: Dataset
    land_cover: Dataset
    survey_shares: Dataset
    baseline_dates: Sequence[date]

    @classmethod
    def from_tables(
        cls, open_table: Callable[[str], Dataset], baseline_dates: Sequence[date]
    ) -> Self:
        """Open each dataset by its table's name."""
        names = [field.name for field in fields(cls) if field.type is Dataset]
        return cls(**{name: open_table(name) for name in names}, baseline_dates=baseline_dates)

    def iterate_samples(self, dataset: Dataset) -> Iterator[pd.DataFrame]:
        """Yield the baseline's rows of `dataset` for one random sample of users at a time."""
        stay_count = self.stay_places.select_dates(self.baseline_dates).row_count
        for buckets in split_into_samples(stay_count):
            yield dataset.select_dates(self.baseline_dates).select_buckets(buckets).to_pandas()

    def read_training_rows(self, dataset: Dataset, labelled_days: pd.DataFrame) -> pd.DataFrame:
        """Return `dataset`'s rows for the first sample and the chains of `labelled_days`."""
        rows = next(self.iterate_samples(dataset))
        if len(labelled_days) and len(rows) < dataset.row_count:
            labelled_rows = dataset.query(
                f"FROM {dataset.name} SEMI JOIN labelled_days USING (user_id, date)",
                labelled_days=labelled_days,
            )
            rows = pd.concat([rows, labelled_rows[rows.columns].astype(rows.dtypes)])
        return rows.drop_duplicates("stay_id")


def split_shards(user_anchors: Dataset, chains_per_shard: int) -> list[BucketRange]:
    """Return the user ranges of one date's shards. `user_anchors` has a row for each chain."""
    return split_into_shards(user_anchors.row_count, chains_per_shard)


def build_graph_shard(
    stay_places: Dataset, user_anchors: Dataset, timezone: str, chains_per_shard: int
) -> pd.DataFrame:
    """Return `graph_shards` for one date, and for one of the ranges of `split_shards`."""
    stays = stay_places.to_pandas([*STAY_COLUMNS, "radius_m", "anchor"])
    shard_index = split_shards(user_anchors, chains_per_shard).index(stay_places.buckets)
    return build_shard_nodes(sort_into_chains(stays, timezone), shard_index)


def load_training_data(
    inputs: TrainingInputs, calendar: Calendar, categories: CategorySettings
) -> TrainingData:
    """Load a bounded sample of the baseline window, and the labelled chains of any date."""
    labels = inputs.labels.to_pandas()
    labelled_days = select_labelled_days(labels, inputs.stay_places.dates, calendar.timezone)
    return build_training_data(
        inputs.read_training_rows(inputs.stay_places, labelled_days),
        inputs.read_training_rows(inputs.graph_shards, labelled_days),
        labels,
        inputs.land_cover.load_cached(LandCover.from_frame),
        inputs.venues.to_pandas(),
        inputs.raw_checkins.query,
        inputs.survey_shares.to_pandas(),
        calendar,
        categories,
    )


def train_model(
    inputs: TrainingInputs,
    calendar: Calendar,
    settings: ActivitySettings,
    categories: CategorySettings,
    seed: int,
    device_name: str,
) -> pa.Table:
    """Return `uaim_model`: one row, or none if there are no stays."""
    if not inputs.stay_places.row_count:
        return UAIM_MODEL.schema.empty_table()
    from urban_assets.activity.model import PurposeModel

    data = load_training_data(inputs, calendar, categories)
    model, curve = PurposeModel.fit(data, settings, seed, device_name)
    limits = summary.explain_unsupported_classes(model.supported_codes, data, settings.model)
    for sentence in limits:
        add_note(sentence)
    row = {
        "weights": model.to_bytes(),
        "summary": " ".join([summary.describe_inputs(data, settings.model), *limits]),
        "told_apart": model.supported_codes,
        "first_date": inputs.baseline_dates[0],
        "last_date": inputs.baseline_dates[-1],
        "training_curve": json.dumps(curve),
    }
    return pa.Table.from_pylist([row], UAIM_MODEL.schema)


def predict_shard(
    stay_places: Dataset,
    graph_shards: Dataset,
    uaim_model: Dataset,
    labels: Dataset,
    land_cover: Dataset,
    calendar: Calendar,
    device_name: str,
) -> pa.Table:
    """Return `uaim_predictions` for the date and shard of `stay_places` and `graph_shards`."""
    chains = build_chains(stay_places.to_pandas(), calendar)
    if chains.empty:
        return UAIM_PREDICTIONS.schema.empty_table()
    purposes = uaim_model.load_cached(_load_model, device_name).predict_purposes(
        chains,
        graph_shards.to_pandas(NODE_COLUMNS),
        land_cover.load_cached(LandCover.from_frame),
        select_labels_on_date(labels.to_pandas(), chains["epoch_day"][0], calendar.timezone),
    )
    return pa.table({name: chains[name] for name in [*STAY_COLUMNS, "zone_id"]} | purposes)


def _load_model(rows: pd.DataFrame, device_name: str) -> PurposeModel:
    from urban_assets.activity.model import PurposeModel

    if rows.empty:
        raise UserError(
            "There is no purpose model, because the baseline window has no stays. Move the window "
            "with `urban retrain`."
        )
    return PurposeModel.from_bytes(rows["weights"].iloc[0], device_name)


def sample_unlabelled_chains(
    inputs: TrainingInputs,
    predictions: Dataset | None,
    chain_count: int,
    calendar: Calendar,
    seed: int,
) -> pd.DataFrame:
    """Return the stays of up to `chain_count` baseline chains, of users who have no labels.

    `predictions` is `uaim_predictions`. If it is None or empty, the paper's strata replace it.
    """
    labelled_user_ids = inputs.labels.to_pandas(["user_id"])["user_id"].unique()
    batches = inputs.iterate_samples(inputs.stay_places)
    stays = collect_candidates(batches, labelled_user_ids, CANDIDATES_PER_CHAIN * chain_count)
    if predictions and (baseline := predictions.select_dates(inputs.baseline_dates)).row_count:
        probabilities = baseline.query(
            f"SELECT stay_id, {', '.join(PROBABILITY_COLUMNS)} "
            "FROM uaim_predictions SEMI JOIN candidates USING (stay_id)",
            candidates=stays[["stay_id"]],
        )
        stays = stays.merge(probabilities, "left", "stay_id")
    cover = inputs.land_cover.load_cached(LandCover.from_frame)
    return sample_chains(build_chains(stays, calendar), cover, chain_count, seed)
