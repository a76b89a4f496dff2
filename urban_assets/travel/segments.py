"""Named segments of residents, from their activity chains.

The definitions are fixed and not clustered from the data, so that a name means the same in every
city and week, and a resident's segment does not depend on other people.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import betaln

from urban_assets.geo.geocentric import to_geocentric
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.tables import segments as names
from urban_assets.tables.mobility import DISPERSION
from urban_assets.vocabulary import LAND_USES, WEEKDAY

CHAIN_COLUMNS = ["day_type", "work_hours", "other_hours", "moving_hours", "work_arrival_hour"]
ANCHOR_COLUMNS = ["work_lon", "work_lat", "routine", *DISPERSION]

MIN_WORKDAY_HOURS = 1.0
MIN_ROAD_HOURS, MIN_ROAD_DAY_SHARE = 4.0, 0.35
MIN_OUTING_HOURS = 3.5
"""The mean daily hours at other places that separate `out_and_about` from `mostly_at_home`."""

PROFILES = pd.DataFrame(
    {
        "prior": [0.68, 0.17, 0.1, 0.05],
        "shift_hours": [9.3, 6.6, 4.6, 3.5],
        "shift_scale_hours": [1.4, 1.8, 1.3, 1.5],
        "weekday_rate": [0.88, 0.87, 0.58, 0.27],
        "weekday_concentration": 40.0,
        "rest_day_rate": [0.29, 0.07, 0.27, 0.3],
        "rest_day_concentration": [1.5, 9.5, 2.2, 5.0],
        "punctual_rate": [0.85, 0.85, 0.85, 0.3],
        "punctual_concentration": 6.0,
        "morning_start_probability": [0.5, 0.7, 0.2, 0.1],
        "commute_km": [3.7, 2.3, 2.9, 1.6],
        "school_probability": [0.05, 0.92, 0.06, 0.03],
    },
    [names.DAY_WORKER, names.STUDENT, names.PART_TIME_WORKER, names.MOSTLY_AT_HOME],
)
"""Naive Bayes classes of people with a daytime workplace. The last only seems to have one.

A rate is the share of weekdays or of rest days worked, or of arrivals near the usual time. It is
beta-distributed over people, with the given mean and concentration.
"""
SHIFT_DEGREES_OF_FREEDOM = 6
PUNCTUALITY_HOURS = 0.75
MORNING_START_HOURS = 7.25, 8.75
COMMUTE_LOG_SCALE = 0.75
SCHOOL_LIKELIHOOD_RATIO = 15.0
"""How much likelier a position at a school is for its pupils and staff than for other people."""
WORKPLACE_ERROR_M = 150.0


@dataclass(frozen=True)
class Schools:
    """The city's education venues and land."""

    tree: KDTree
    land_cover: LandCover

    def compute_likelihood_ratios(self, lon: pd.Series, lat: pd.Series) -> FloatArray:
        """Return the evidence that each point is at a school; 1 if the city has no known school."""
        land_index = list(LAND_USES).index("E")
        if not self.tree.n and not self.land_cover.pyramids[:, :, land_index].any():
            return np.ones(len(lon))
        distances_m = self.tree.query(to_geocentric(lon, lat))[0]
        shares = self.land_cover.compute_shares(lon, lat, 2 * WORKPLACE_ERROR_M)[:, land_index]
        proximities = np.exp(-((distances_m / WORKPLACE_ERROR_M) ** 2) / 2)
        # Land is weaker evidence than a venue, and is discounted where there are both.
        land_evidence = shares**2 if self.tree.n else shares
        return np.asarray(SCHOOL_LIKELIHOOD_RATIO * np.maximum(proximities, land_evidence))


def index_schools(venues: pd.DataFrame) -> KDTree:
    """Return a geocentric index of the places of study among the rows of the `venues` table."""
    schools = venues[venues["land_use"].eq("E") & venues["activity"].eq("W")]
    return KDTree(to_geocentric(schools["lon"], schools["lat"]))


def assign_segments(
    chains: pd.DataFrame, residents: pd.DataFrame, schools: Schools
) -> pd.DataFrame:
    """Return `residents` that have a chain, with `segment`, `day_count` and `weekly_work_hours`.

    Args:
        chains: `CHAIN_COLUMNS`, and `person`, which refers to the index of `residents`.
        residents: `home_lon`, `home_lat` and `ANCHOR_COLUMNS`.
        schools: The city's schools.
    """
    people = residents.join(_summarise_chains(chains), how="inner")
    segments = pd.Series(names.MOSTLY_AT_HOME, people.index)
    has_day_work = people["routine"].eq("H-W") & people["shift_hours"].notna()
    log_posteriors = _compute_log_posteriors(people[has_day_work], schools)
    segments[has_day_work] = PROFILES.index[log_posteriors.argmax(axis=1)]
    is_often_out = people["outing_hours"] >= MIN_OUTING_HOURS
    segments[segments.eq(names.MOSTLY_AT_HOME) & is_often_out] = names.OUT_AND_ABOUT
    segments[people["routine"].eq("W-H")] = names.NIGHT_WORKER
    segments[people["road_day_share"] >= MIN_ROAD_DAY_SHARE] = names.ON_THE_ROAD
    return people.assign(segment=segments)


def _summarise_chains(chains: pd.DataFrame) -> pd.DataFrame:
    work_hours, is_weekday = chains["work_hours"], chains["day_type"] == WEEKDAY
    is_workday = work_hours >= MIN_WORKDAY_HOURS
    arrival_hours = chains["work_arrival_hour"].where(is_workday)
    usual_hours = arrival_hours.groupby(chains["person"], sort=False).transform("median")
    days = chains.assign(
        is_punctual=(arrival_hours - usual_hours).abs() <= PUNCTUALITY_HOURS,
        usual_hour=usual_hours,
        is_weekday=is_weekday,
        is_workday=is_workday,
        is_worked_weekday=is_workday & is_weekday,
        shift_hours=work_hours.where(is_workday),
        is_road_day=chains["moving_hours"] >= work_hours.clip(MIN_ROAD_HOURS),
    )
    summary = days.groupby("person", sort=False).agg(
        day_count=("is_weekday", "size"),
        weekday_count=("is_weekday", "sum"),
        workday_count=("is_workday", "sum"),
        worked_weekday_count=("is_worked_weekday", "sum"),
        work_hours=("work_hours", "mean"),
        shift_hours=("shift_hours", "median"),
        arrival_hour=("usual_hour", "first"),
        punctual_count=("is_punctual", "sum"),
        outing_hours=("other_hours", "mean"),
        road_day_share=("is_road_day", "mean"),
    )
    return summary.assign(weekly_work_hours=(7 * summary.pop("work_hours")).round(1))


def _compute_log_posteriors(people: pd.DataFrame, schools: Schools) -> FloatArray:
    """Return unnormalised log-probabilities, by row of `people` and row of `PROFILES`."""
    profiles = {name: values.to_numpy()[:, None] for name, values in PROFILES.items()}
    total = np.log(profiles["prior"]) - np.log(profiles["shift_scale_hours"])
    residuals = people["shift_hours"].to_numpy() - profiles["shift_hours"]
    squared_scores = (residuals / profiles["shift_scale_hours"]) ** 2 / SHIFT_DEGREES_OF_FREEDOM
    total = total - (SHIFT_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_scores)

    weekdays = people[["worked_weekday_count", "weekday_count"]].to_numpy().T
    rest_days = people[["workday_count", "day_count"]].to_numpy().T - weekdays
    workdays = people[["punctual_count", "workday_count"]].to_numpy().T
    trials = {"weekday": weekdays, "rest_day": rest_days, "punctual": workdays}
    for name, (successes, counts) in trials.items():
        alpha = profiles[f"{name}_rate"] * profiles[f"{name}_concentration"]
        beta = profiles[f"{name}_concentration"] - alpha
        total += betaln(alpha + successes, beta + counts - successes) - betaln(alpha, beta)

    probabilities = profiles["morning_start_probability"]
    is_morning_start = people["arrival_hour"].between(*MORNING_START_HOURS).to_numpy()
    total += np.log(np.where(is_morning_start, probabilities, 1 - probabilities))

    ends = (people[name] for name in ("home_lon", "home_lat", "work_lon", "work_lat"))
    commutes_km = np.maximum(compute_distance_m(*ends), WORKPLACE_ERROR_M) / 1000
    total -= (np.log(commutes_km / profiles["commute_km"]) / COMMUTE_LOG_SCALE) ** 2 / 2

    ratios = schools.compute_likelihood_ratios(people["work_lon"], people["work_lat"])
    total += np.log1p(profiles["school_probability"] * (ratios - 1))
    return np.asarray(total.T)
