"""The initial probability tables of the mixture, with a column for each component.

Each table is one discretised feature. A visit has one bin in it, or `MISSING` if it does not apply.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.special import ndtr

from urban_assets.activity.chains import (
    CLASS_COUNT,
    DAY_MINUTES,
    MISSING,
    WORK,
    Indices,
    encode_activities,
    encode_one_hot,
    get_numeric_columns,
)
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.activity import ComponentPrior, SurveyedComponent

type Components = dict[str, dict[str, Any]]
"""The fields of `components.yaml` by component name."""
type Priors = Mapping[SurveyedComponent, ComponentPrior]

DURATION_EDGES_MIN = np.array([13, 20, 30, 45, 65, 90, 125, 170, 240, 330, 450, 620])
DISTANCE_EDGES_M = np.array([500, 800, 1200, 2000, 3500, 6000, 12000])
REVISIT_RATE_EDGES = np.array([1e-6, 0.2, 0.45, 0.7])
DETOUR_RATIO_EDGES = np.array([0.1, 0.3, 0.7, 0.97])
MIN_DAYS_FOR_REVISIT_RATE = 4
NEAR_WORK_RADII = 1.5
HOUR_COUNT = 24
CHECKIN_PSEUDO_COUNT = 200
TIME_TABLES = ("arrival", "overnight", "duration")
"""The tables of the visit's own timing. The others describe its place and its chain."""


@cache
def _read_yaml(file_name: str) -> Any:
    return yaml.load((files(__package__) / file_name).read_bytes(), yaml.CSafeLoader)


def load_seed_components() -> Components:
    """Return the model-written components, before any survey is applied."""
    seeds = _read_yaml("components.yaml")
    return {name: seeds["defaults"] | fields for name, fields in seeds["components"].items()}


def load_components(priors: Priors) -> Components:
    """Override the seeds with the built-in survey's fields, and those with `priors`."""
    components = load_seed_components()
    for name, fields in _read_yaml("survey_priors.yaml").items():
        components[name] |= fields
    for name, prior in priors.items():
        components[name] |= prior.model_dump(exclude_none=True)
    return components


COMPONENT_NAMES = list(load_seed_components())
COMPONENT_CLASSES = encode_activities(
    [seed["activity"] for seed in load_seed_components().values()]
)


def build_initial_tables(
    components: Components, checkin_counts: FloatArray
) -> dict[str, FloatArray]:
    """Return P(component | context) as `shares`, and P(bin | component) for each feature.

    `checkin_counts` has the city's check-ins by local hour and class.
    """
    shares = np.vstack([get_field(components, name) for name in ("shares", "no_home_shares")])
    mean_hour, hour_std = get_field(components, "arrival_hour")
    hour_edges = np.arange(HOUR_COUNT + 1)[:, None]
    arrivals = _smooth(np.diff(ndtr((hour_edges - mean_hour) / hour_std), axis=0), 0.001)
    arrivals = _apply_checkin_hours(arrivals, shares[0] + 1e-3, checkin_counts)
    midnight_share = get_field(components, "overnight_share") / 2
    near_work_share = get_field(components, "near_work_share")
    return {
        "shares": normalise_sum(shares + 1e-3, axis=1),
        "arrival": np.vstack([arrivals * (1 - midnight_share), midnight_share]),
        "overnight": np.vstack([1 - midnight_share, midnight_share]),
        "duration": _discretise_log_normal(DURATION_EDGES_MIN, components, "duration_min"),
        "home_distance": _discretise_log_normal(DISTANCE_EDGES_M, components, "home_distance_m"),
        "near_work": _smooth(np.vstack([1 - near_work_share, near_work_share])),
        **{
            name: _smooth(get_field(components, name))
            for name in ("revisit_rates", "sequences", "detour_ratios", "employment")
        },
    }


def assign_bins(visits: pd.DataFrame) -> dict[str, Indices]:
    """Return each visit's row in each table of `build_initial_tables`."""
    columns = get_numeric_columns(visits)
    home_m, work_m = columns["home_distance_m"], columns["work_distance_m"]
    is_day_off, has_work_stay = columns["is_day_off"], columns["has_work_stay"]
    # The anchor classes are 0 and 1, and a neighbouring visit is 2.
    previous, following = columns["previous_type"], columns["next_type"]
    is_inner = (previous != MISSING) & (following != MISSING)
    is_after_hours = has_work_stay & (previous != WORK) & (following != WORK)
    is_round_trip = (previous == following) & (previous <= WORK)
    revisit_rate = (columns["place_days"] - 1) / np.maximum(columns["days_seen"] - 1, 1)
    has_history = columns["days_seen"] >= MIN_DAYS_FOR_REVISIT_RATE
    return {
        "shares": np.select(
            [~columns["resident"], np.isnan(home_m)], [2, 3], is_day_off.astype(int)
        ),
        "arrival": np.where(columns["start_min"] < 1, HOUR_COUNT, get_hours(columns["start_min"])),
        "overnight": (columns["end_min"] >= DAY_MINUTES).astype(int),
        "duration": _find_bins(columns["duration_min"], DURATION_EDGES_MIN),
        "home_distance": _find_bins(home_m, DISTANCE_EDGES_M),
        "near_work": np.where(
            np.isnan(work_m), MISSING, work_m < NEAR_WORK_RADII * columns["radius_m"]
        ),
        "revisit_rates": _find_bins(
            np.where(has_history, revisit_rate, np.nan), REVISIT_RATE_EDGES
        ),
        "sequences": np.select([~is_inner, is_after_hours], [MISSING, 9], 3 * previous + following),
        "detour_ratios": _find_bins(
            np.where(is_round_trip, np.nan, columns["detour_ratio"]), DETOUR_RATIO_EDGES
        ),
        "employment": np.select([np.isnan(work_m), has_work_stay | is_day_off], [0, 1], 2),
    }


def get_hours(minutes: FloatArray) -> Indices:
    return (minutes // 60).astype(np.int64)


def get_field(components: Components, name: str) -> FloatArray:
    """Return the values of the field `name`, with a last axis over `components`."""
    return np.array([component[name] for component in components.values()], float).T


def normalise_sum(weights: Any, axis: int = 0) -> FloatArray:
    return np.asarray(weights / weights.sum(axis, keepdims=True))


def _apply_checkin_hours(
    arrivals: FloatArray, shares: FloatArray, checkin_counts: FloatArray
) -> FloatArray:
    """Move each class's hours towards its check-ins', which show when such venues are open.

    Check-ins are a biased sample of visits, so the result is the geometric mean of the two.
    """
    class_hours = normalise_sum(arrivals * shares @ encode_one_hot(COMPONENT_CLASSES, CLASS_COUNT))
    checkin_hours = normalise_sum(checkin_counts + CHECKIN_PSEUDO_COUNT * class_hours)
    return normalise_sum(arrivals * np.sqrt(checkin_hours / class_hours)[:, COMPONENT_CLASSES])


def _discretise_log_normal(edges: FloatArray, components: Components, name: str) -> FloatArray:
    median, log_std = get_field(components, name)
    cdf = ndtr(np.log(edges[:, None] / median) / log_std)
    return _smooth(np.diff(cdf, axis=0, prepend=0, append=1))


def _smooth(frequencies: FloatArray, min_probability: float = 0.002) -> FloatArray:
    """Normalise each column with additive smoothing, so that no outlier excludes a component."""
    return normalise_sum(normalise_sum(frequencies) + min_probability)


def _find_bins(values: FloatArray, edges: FloatArray) -> Indices:
    return np.where(np.isnan(values), MISSING, np.digitize(values, edges))
