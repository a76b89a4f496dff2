"""Linked trips against the truth, in homes that `urban simulate` or `benchmarks.replay` wrote.

    python -m benchmarks.trips HOME [HOME ...]

Each home is brought up to date first. A replay is scored on each person's reported date alone.
Counts are of phones, without census weights.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.replay import build_true_trips
from urban_assets.mobility.trips import MAX_TRIP_US
from urban_assets.querying import query
from urban_assets.running import run
from urban_assets.settings.loading import parse_settings
from urban_assets.tables.travel import HBW, TRIP_PURPOSES

PEAK_HOURS = [7, 8]
MATCH_TOLERANCE_M = 1000


def link_simulated_stays(stays: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the door-to-door trips of `City.stays`, without a visitor's time between visits."""
    stays = stays[~stays["on_the_way"]].sort_values(["user_id", "started_at"], ignore_index=True)
    is_first_part = ~stays["continued"] | (stays["user_id"] != stays["user_id"].shift())
    stays["finished_at"] = stays.groupby(is_first_part.cumsum())["finished_at"].transform("max")
    trips = build_true_trips(stays[is_first_part].reset_index(drop=True), timezone)
    return trips[compute_minutes(trips) <= MAX_TRIP_US / 60e6]


def compute_minutes(trips: pd.DataFrame) -> pd.Series:
    return (trips["finished_at"] - trips["started_at"]).dt.total_seconds() / 60


def summarise_trips(trips: pd.DataFrame, timezone: str) -> pd.Series:
    """Count trips by purpose, overall and from 07:00 to 09:00 on weekdays, and time commutes."""
    departures = trips["started_at"].dt.tz_convert(timezone)
    is_peak = departures.dt.hour.isin(PEAK_HOURS) & (departures.dt.day_of_week < 5)
    purposes, minutes = trips["trip_purpose"], compute_minutes(trips)
    return pd.Series(
        {
            **{name: (purposes == name).sum() for name in TRIP_PURPOSES},
            **{f"peak {name}": (purposes[is_peak] == name).sum() for name in TRIP_PURPOSES},
            "commute minutes": minutes[purposes == HBW].mean(),
            "commutes under 45 minutes": (minutes[purposes == HBW] < 45).mean(),
            "commutes within 45 minutes": (minutes[purposes == HBW] <= 45).mean(),
        }
    )


def match_trips(truth: pd.DataFrame, trips: pd.DataFrame) -> pd.DataFrame:
    """Pair trips one to one that overlap in time, and differ in length by at most 1 km."""
    pairs = truth.reset_index(names="row").merge(
        trips.reset_index(names="row"), on=["user_id", "date"], suffixes=("_true", "")
    )
    is_match = pairs["started_at"] <= pairs["finished_at_true"]
    is_match &= pairs["started_at_true"] <= pairs["finished_at"]
    is_match &= (pairs["distance_m"] - pairs["distance_m_true"]).abs() <= MATCH_TOLERANCE_M
    return pairs[is_match].drop_duplicates("row").drop_duplicates("row_true")


def score_home(home: Path) -> pd.DataFrame:
    [truth_directory] = (home / "truth").iterdir()
    settings_path = home / "inbox" / truth_directory.name / "city.yaml"
    timezone = parse_settings(settings_path.read_text(encoding="utf-8")).timezone
    trips = query(home, "FROM linked_trips")
    trips["date"] = pd.to_datetime(trips["date"]).dt.date
    if (truth_directory / "trips.parquet").exists():
        truth = pd.read_parquet(truth_directory / "trips.parquet").query("is_reported")
        people = pd.read_parquet(truth_directory / "people.parquet").set_index("user_id")
        trips = trips[trips["date"] == trips["user_id"].map(people["reported_date"])]
    else:
        truth = link_simulated_stays(pd.read_parquet(truth_directory / "stays"), timezone)
    scores = pd.DataFrame(
        {"truth": summarise_trips(truth, timezone), "found": summarise_trips(trips, timezone)}
    )
    pairs = match_trips(truth, trips)
    true_minutes = (pairs["finished_at_true"] - pairs["started_at_true"]).dt.total_seconds() / 60
    print(
        f"{home}: precision {len(pairs) / len(trips):.1%}, recall {len(pairs) / len(truth):.1%}, "
        f"median error in duration {(compute_minutes(pairs) - true_minutes).abs().median():.1f} min"
    )
    return scores.assign(ratio=scores["found"] / scores["truth"])


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        run(path, until="linked_trips")
        print(score_home(path).round(3).to_string(), flush=True)
