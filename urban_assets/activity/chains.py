"""Stays sorted into daily activity chains, in local time."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from urban_assets.clock import to_local_time
from urban_assets.day_types import get_day_type
from urban_assets.geo.plane import compute_distance_m
from urban_assets.hashing import hash_texts
from urban_assets.settings import Settings
from urban_assets.vocabulary import ACTIVITIES

ACTIVITY_CODES = list(ACTIVITIES)
CLASS_COUNT = len(ACTIVITY_CODES)
HOME, WORK, SHOPPING, LEISURE, SPORTS, MEDICAL, OTHER = range(CLASS_COUNT)
PROBABILITY_COLUMNS = [f"p_{code.lower()}" for code in ACTIVITY_CODES]
MISSING = -1
VISIT = 2
"""The `stay_type` of a stay at neither anchor."""
DAY_MINUTES = 1440

type Matrix = NDArray[np.float32]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Calendar:
    """Local time, and the days on which most people do not work."""

    timezone: str
    weekend: Collection[str] = ("Sat", "Sun")
    holidays: str | Collection[date] = ()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.timezone, settings.activity.weekend, settings.holidays)

    def is_day_off(self, epoch_days: Indices) -> Mask:
        """Whether each of `epoch_days`, in days since 1970-01-01, is a weekend day or a holiday."""
        indices, distinct_days = pd.factorize(epoch_days)
        dates = distinct_days.astype("datetime64[D]").tolist()
        day_types = [get_day_type(day, self.weekend, self.holidays) for day in dates]
        is_day_off = np.array([day_type != "weekday" for day_type in day_types], bool)
        return np.asarray(is_day_off[indices])


def sort_into_chains(stays: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Sort `stays` by local date, user and time. A stay's row index is its node in the graph.

    Adds `group_hash` (the user's hash; a survey may substitute the household's), `epoch_day`,
    `start_min` (wall-clock minutes since midnight), `starts_chain` and `anchor_class`.
    """
    epoch_day, start_min = np.divmod(to_local_minutes(stays["started_at"], timezone), DAY_MINUTES)
    user_hash = hash_texts(stays["user_id"])
    order = np.lexsort((stays["started_at"].array.asi8, user_hash, epoch_day))
    stays = stays.take(order).reset_index(drop=True)
    epoch_day, user_hash = epoch_day[order], user_hash[order]
    starts_chain = np.ones(len(stays), bool)
    starts_chain[1:] = (user_hash[1:] != user_hash[:-1]) | (epoch_day[1:] != epoch_day[:-1])
    return _append_columns(
        stays,
        group_hash=user_hash,
        epoch_day=epoch_day.astype(np.int64),
        start_min=start_min[order],
        starts_chain=starts_chain,
        anchor_class=encode_activities(stays["anchor"]),
    )


def build_chains(stays: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Apply `sort_into_chains` to rows of `stay_places`, and add the model's derived columns.

    Adds `is_day_off`, `end_min`, `duration_min`, and `stay_type`: `HOME`, `WORK` or `VISIT`.
    """
    chains = sort_into_chains(stays, calendar.timezone)
    epoch_day, anchor_class = chains["epoch_day"].to_numpy(), chains["anchor_class"].to_numpy()
    end_min = to_local_minutes(chains["finished_at"], calendar.timezone) - epoch_day * DAY_MINUTES
    return _append_columns(
        chains,
        is_day_off=calendar.is_day_off(epoch_day),
        end_min=end_min,
        duration_min=(chains["finished_at"] - chains["started_at"]) / pd.Timedelta(minutes=1),
        stay_type=np.where(anchor_class == MISSING, VISIT, anchor_class),
    )


def extract_visits(chains: pd.DataFrame, is_selected: Mask | None = None) -> pd.DataFrame:
    """Return the stays at neither anchor, or else those of `is_selected`, under the same index.

    Adds columns that describe the rest of the chain. `detour_ratio` is the fraction of the path
    from the previous stay to the next that this stay adds.
    """
    stays = get_numeric_columns(chains)
    lon, lat, stay_type = stays["lon"], stays["lat"], stays["stay_type"]
    origin = get_previous(chains, lon), get_previous(chains, lat)
    inbound_m = compute_distance_m(*origin, lon, lat)
    outbound_m = get_next(chains, inbound_m)
    direct_m = compute_distance_m(*origin, get_next(chains, lon), get_next(chains, lat))
    gap_min = np.maximum(stays["start_min"] - get_previous(chains, stays["end_min"]), 0)
    chain_ids = np.cumsum(stays["starts_chain"]) - 1
    described = _append_columns(
        chains,
        previous_type=get_previous(chains, stay_type, MISSING),
        next_type=get_next(chains, stay_type, MISSING),
        previous_distance_m=inbound_m,
        next_distance_m=outbound_m,
        previous_gap_min=gap_min,
        next_gap_min=get_next(chains, gap_min),
        detour_ratio=1 - direct_m / (inbound_m + outbound_m + 1),
        has_work_stay=np.bincount(chain_ids, stay_type == WORK)[chain_ids] > 0,
        chain_length=np.bincount(chain_ids)[chain_ids],
    )
    return described[stay_type == VISIT if is_selected is None else is_selected]


def _append_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    return pd.concat([frame, pd.DataFrame(columns, copy=False)], axis=1)


def to_local_minutes(times: pd.Series, timezone: str) -> NDArray[np.float64]:
    """Convert `times` to wall-clock minutes since 1970-01-01 in `timezone`."""
    return to_local_time(times, timezone).view(np.int64) / 60e6


def get_numeric_columns(chains: pd.DataFrame) -> dict[str, NDArray[Any]]:
    """Return the numeric and boolean columns as arrays, which avoid the overhead of pandas."""
    return {
        name: column.to_numpy() for name, column in chains.items() if column.dtype.kind in "bif"
    }


def select_whole_chains(chains: pd.DataFrame, is_selected: Mask) -> Mask:
    """Select every stay of the chains that have a stay in `is_selected`."""
    chain_ids = np.cumsum(chains["starts_chain"].to_numpy()) - 1
    return np.asarray(np.bincount(chain_ids, is_selected)[chain_ids] > 0)


def encode_activities(codes: Any) -> Indices:
    """Return the index of each of `codes` in `ACTIVITY_CODES`, or `MISSING` for a null."""
    indices = pc.index_in(pa.array(codes, pa.large_string()), pa.array(ACTIVITY_CODES))
    return np.asarray(indices.fill_null(MISSING).to_numpy(), np.int64)


def decode_activities(classes: Indices) -> pa.Array:
    return pa.array(ACTIVITY_CODES).take(pa.array(classes, mask=classes == MISSING))


def encode_one_hot(classes: Indices, class_count: int = CLASS_COUNT) -> Matrix:
    """Return a row for each of `classes`. `MISSING` gives a row of zeros."""
    return np.eye(class_count + 1, class_count, dtype=np.float32)[classes]


def get_previous(chains: pd.DataFrame, values: NDArray[Any], fill: float = np.nan) -> NDArray[Any]:
    """Return `values` at each stay's predecessor in its chain, or `fill` if it has none."""
    return np.where(chains["starts_chain"], fill, np.roll(values, 1))


def get_next(chains: pd.DataFrame, values: NDArray[Any], fill: float = np.nan) -> NDArray[Any]:
    """Return `values` at each stay's successor in its chain, or `fill` if it has none."""
    return np.where(np.roll(chains["starts_chain"], -1), fill, np.roll(values, -1))
