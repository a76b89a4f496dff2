"""Estimation of the mixture's priors from the travel diaries of a household survey."""

from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import softmax

from urban_assets.activity.chains import (
    DAY_MINUTES,
    HOME,
    WORK,
    Calendar,
    build_chains,
    encode_activities,
    encode_one_hot,
    extract_visits,
)
from urban_assets.activity.priors import (
    assign_bins,
    get_field,
    load_seed_components,
    normalise_sum,
)
from urban_assets.errors import UserError
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.settings.activity import SurveyedComponent

EM_ITERATIONS = 20
SEED_PSEUDO_COUNT = 10
"""The weight of each component's seed values, in visits."""
MIN_VISIT_COUNT = 50
RADIUS_M = 600.0
"""A typical radius of a stay's potential active area."""
MEDIAN_DETECTED_MIN, MEDIAN_DETECTED_M = 6, 500
"""Signalling detects half of the stays that are this short, or this near to an adjacent stay."""
DURATION_BIAS_MIN = 10
"""A detected stay includes the last minutes of the trips to it and from it."""
GAUSSIAN_FIELDS = ("arrival_hour", "duration_min", "home_distance_m")


def fit_priors(diaries: pd.DataFrame, calendar: Calendar) -> dict[str, dict[str, object]]:
    """Fit the surveyed components by EM, with each visit confined to those of its reported class.

    `diaries` has `user_id`, `started_at`, `finished_at`, `lon`, `lat`, `activity` and `weight`.
    The result omits the components of classes that `diaries` lack.
    """
    visits = _extract_reported_visits(diaries, calendar)
    if len(visits) < MIN_VISIT_COUNT:
        raise UserError(
            f"`diaries` has {len(visits):,} usable visits, and at least {MIN_VISIT_COUNT} are "
            "required. A visit is usable if it is neither at home nor at the main workplace, ends "
            "before midnight, and its person has a stay with the activity H."
        )
    seeds = {
        name: seed
        for name, seed in load_seed_components().items()
        if name in get_args(SurveyedComponent.__value__)
        and seed["activity"] in set(visits["activity"])
    }
    seed_means, seed_stds = np.stack([get_field(seeds, name) for name in GAUSSIAN_FIELDS], axis=2)
    seed_means[:, 1:] = np.log(seed_means[:, 1:])
    near_work_shares = get_field(seeds, "near_work_share")
    seed_tables = {
        "sequences": normalise_sum(get_field(seeds, "sequences")),
        "detour_ratios": normalise_sum(get_field(seeds, "detour_ratios")),
        "near_work": np.vstack([1 - near_work_shares, near_work_shares]),
    }
    seed_shares = normalise_sum(get_field(seeds, "shares"), axis=1)

    durations_min, home_m = visits["duration_min"] + DURATION_BIAS_MIN, visits["home_distance_m"]
    values = np.column_stack([visits["start_min"] / 60, np.log(durations_min), np.log1p(home_m)])
    bins, day_types = assign_bins(visits), encode_one_hot(visits["is_day_off"].to_numpy(int), 2)
    indicators = {name: encode_one_hot(bins[name], len(seed_tables[name])) for name in seed_tables}
    is_class = visits[["activity"]].to_numpy() == [seed["activity"] for seed in seeds.values()]
    weights = (
        visits["weight"] / visits["weight"].mean() * _estimate_detection_rates(visits)
    ).to_numpy()

    means, stds, tables, shares = seed_means, seed_stds, seed_tables, seed_shares
    for _ in range(EM_ITERATIONS):
        log_joint = -(0.5 * ((values[:, None] - means) / stds) ** 2 + np.log(stds)).sum(axis=2)
        log_joint += day_types @ np.log(shares)
        log_joint += sum(indicators[name] @ np.log(table) for name, table in tables.items())
        counts = weights[:, None] * softmax(np.where(is_class, log_joint, -np.inf), axis=1)
        totals = counts.sum(axis=0)[:, None] + SEED_PSEUDO_COUNT
        means = (counts.T @ values + SEED_PSEUDO_COUNT * seed_means) / totals
        squares = np.einsum("vc,vcf->cf", counts, (values[:, None] - means) ** 2)
        stds = np.sqrt((squares + SEED_PSEUDO_COUNT * seed_stds**2) / totals)
        shares = normalise_sum(day_types.T @ counts + SEED_PSEUDO_COUNT * seed_shares, axis=1)
        tables = {
            name: normalise_sum(indicators[name].T @ counts + SEED_PSEUDO_COUNT * table)
            for name, table in seed_tables.items()
        }
    centres = np.column_stack([means[:, 0], np.exp(means[:, 1:])])
    fields = {
        "shares": 100 * shares.T,
        **dict(zip(GAUSSIAN_FIELDS, np.stack([centres.T, stds.T], axis=2), strict=True)),
        "sequences": 100 * tables["sequences"].T,
        "detour_ratios": 100 * tables["detour_ratios"].T,
        "near_work_share": tables["near_work"][1],
    }
    return {
        name: {field: rows[index].round(2).tolist() for field, rows in fields.items()}
        for index, name in enumerate(seeds)
    }


def _extract_reported_visits(diaries: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Describe the visits as in `stay_places`. An anchor is the longest stay of its class."""
    stays = diaries.assign(radius_m=RADIUS_M, resident=True, place_days=1, days_seen=1, anchor=None)
    longest_first = stays.iloc[np.argsort(stays["started_at"] - stays["finished_at"], stable=True)]
    for name, code in (("home", "H"), ("work", "W")):
        anchors = longest_first[longest_first["activity"] == code].groupby("user_id").first()
        lon, lat = (stays["user_id"].map(anchors[axis]) for axis in ("lon", "lat"))
        stays[f"{name}_distance_m"] = compute_distance_m(stays["lon"], stays["lat"], lon, lat)
    classes = encode_activities(stays["activity"])
    is_anchor = (classes == HOME) | (classes == WORK) & (
        stays["work_distance_m"] < MEDIAN_DETECTED_M
    )
    stays["anchor"] = stays["activity"].where(is_anchor)
    visits = extract_visits(build_chains(stays, calendar))
    return visits[(visits["end_min"] < DAY_MINUTES) & visits["home_distance_m"].notna()]


def _estimate_detection_rates(visits: pd.DataFrame) -> FloatArray:
    """Return the probability that signalling shows each visit, which is log-logistic in both."""
    distance_m = visits[["previous_distance_m", "next_distance_m", "home_distance_m"]].min(axis=1)
    duration_odds = (visits["duration_min"] / MEDIAN_DETECTED_MIN) ** 1.7
    distance_odds = (distance_m / MEDIAN_DETECTED_M) ** 4
    return np.asarray(duration_odds / (1 + duration_odds) * distance_odds / (1 + distance_odds))
