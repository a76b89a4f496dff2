"""Factories for `daily_zone_totals` of people who live, work and stay in one zone."""

from datetime import date

import numpy as np
import pandas as pd

from urban_assets.tables.indicators import ZONE_PEOPLE, ZONE_SUMS
from urban_assets.travel.intervals import REPLICATE_COUNT

MONDAY = date(2019, 4, 1)


def make_people(zone_count, mean_people, seed=0):
    rng = np.random.default_rng(seed)
    zone_ids = np.repeat([f"Z{index}" for index in range(zone_count)], mean_people)
    groups = rng.integers(REPLICATE_COUNT, size=len(zone_ids))
    return pd.DataFrame({"zone_id": zone_ids, "replicate_group": groups, "weight": 3.0})


def make_totals(people, dates, presence_probability=1):
    """Each person is seen on each date with `presence_probability`, and adds 1 to every sum."""
    tables = []
    for day in dates:
        is_seen = np.random.default_rng(day.toordinal()).random(len(people)) < presence_probability
        weights = people[is_seen].groupby(["zone_id", "replicate_group"])["weight"]
        totals, counts = weights.sum(), weights.size()
        columns = {name: 3.0 * counts if "uniform" in name else totals for name in ZONE_SUMS}
        table = pd.DataFrame(columns | dict.fromkeys(ZONE_PEOPLE, counts)).reset_index()
        tables.append(
            table.assign(date=day, day_type="weekday" if day.weekday() < 5 else "weekend")
        )
    return pd.concat(tables).assign(is_complete=True, has_census=True)
