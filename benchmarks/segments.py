"""Segments against the simulator's planted roles, and their profile in a replay of real diaries.

    python -m benchmarks.segments HOME [HOME ...]

Each home is brought up to date first. Stability needs at least 21 days, so that the two windows of
14 days are a week apart.
"""

import sys
from pathlib import Path

import pandas as pd

from urban_assets.querying import query
from urban_assets.running import run

PROFILE_QUERY = """
    SELECT segment, count(DISTINCT user_id) AS people, median(weekly_work_hours) AS weekly_hours,
        median(work_arrival_hour) AS arrival_hour, avg(other_hours) AS other_hours,
        avg(moving_hours) AS moving_hours, median(radius_of_gyration_m) AS gyration_m,
        median(location_entropy) AS entropy, mode(chain) AS commonest_chain
    FROM (FROM user_segments WHERE date = (SELECT max(date) FROM user_segments))
    JOIN activity_chains USING (user_id) GROUP BY segment ORDER BY people DESC
"""


def compute_purity(segments: pd.Series, roles: pd.Series) -> float:
    """Return the share of people whose role is the commonest in their segment."""
    counts = pd.crosstab(segments, roles)
    return float(counts.max(axis=1).sum() / counts.sum().sum())


def print_scores(home: Path) -> None:
    print(home, query(home, PROFILE_QUERY).round(2).to_string(index=False), sep="\n")
    [people_path] = home.glob("truth/*/people.parquet")
    people = pd.read_parquet(people_path).query("user_group == 'resident'").set_index("user_id")
    rows = query(home, "SELECT user_id, date, segment FROM user_segments")
    segments = rows.pivot(index="user_id", columns="date", values="segment").reindex(people.index)
    latest = segments.iloc[:, -1]
    if "role" in people:
        print(pd.crosstab(latest, people["role"]).to_string())
        print(f"Purity: {compute_purity(latest, people['role']):.1%}")
    else:
        print(pd.crosstab(latest, people["work_lon"].notna().rename("reported work")).to_string())
    if segments.shape[1] >= 21:
        pairs = segments.iloc[:, [-8, -1]].dropna()
        print(f"Unchanged after a week: {(pairs.nunique(axis=1) == 1).mean():.1%}")


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        run(path, until="user_segments")
        print_scores(path)
