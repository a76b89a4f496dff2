"""Disclosure control for the tables of cultural patterns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from urban_assets.clock import EPOCH_ORDINAL
from urban_assets.culture.pattern_tables import MAX_CATEGORIES_PER_NAME, TIMES_OF_DAY
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Hierarchy

TIME_OF_DAY_BOUNDS = (*TIMES_OF_DAY.values(), 24)
CALENDAR_KEYS = {
    "time_of_day": lambda cells: np.digitize(cells["hour"], TIME_OF_DAY_BOUNDS) - 1,
    "weeks_4": lambda cells: (cells["day"] - 1) // 28,
    "week": lambda cells: (cells["day"] - 1) // 7,
}
CALENDAR = Hierarchy([*CALENDAR_KEYS, "day", "hour"], CALENDAR_KEYS)
"""Visits by date and hour. Dates merge into weeks, but times of day never merge."""


def list_visit_hours(visits: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Add each visit's local `day`, as an ordinal, and `hour`."""
    local_times = visits["time"].dt.tz_convert(timezone).dt.tz_localize(None)
    days = (local_times - pd.Timestamp(0)).dt.days + EPOCH_ORDINAL
    return visits.assign(day=days, hour=local_times.dt.hour)


def protect_patterns(
    control: DisclosureControl, frames: Mapping[str, pd.DataFrame]
) -> dict[str, ProtectedTable]:
    """Publish the pattern tables in `frames`, without the categories below the threshold."""
    categories = frames["tlda_patterns"].rename(columns={"probability": "share"})
    category_people = categories.groupby("category")["people"].max()
    pairs = frames["category_similarity"]
    pair_people = np.minimum(*(pairs[key].map(category_people) for key in ("category", "other")))
    patterns = frames["pattern_names"][["pattern", "name", "share"]].assign(
        people=lambda rows: rows["pattern"].map(categories.groupby("pattern")["people"].max()),
        name=lambda rows: [
            _redact_name(name, categories[categories["pattern"] == pattern], control.min_ids)
            for pattern, name in rows[["pattern", "name"]].values
        ],
    )
    scores = frames["pattern_scores"].assign(people=frames["culture_source"]["fans"].sum())
    validation = frames["dsr_validation"].rename(columns={"fans": "people"})
    return {
        "patterns": control.protect_statistics(patterns, "share"),
        "categories": control.protect_shares(categories, ["pattern"]),
        "profiles": control.protect_shares(frames["pattern_profiles"], ["pattern", "scale"]),
        "similarity": control.protect_statistics(pairs.assign(people=pair_people)),
        "scores": control.protect_statistics(scores),
        "validation": control.protect_statistics(validation),
    }


def _redact_name(name: str, categories: pd.DataFrame, min_ids: int) -> str:
    """Rebuild a pattern's `name` from its published `categories` if it has a suppressed one."""
    ranked = categories.sort_values("share", ascending=False, kind="stable")
    is_published = ranked["people"] >= min_ids
    if any(
        category in name for category in ranked["category"][:MAX_CATEGORIES_PER_NAME][~is_published]
    ):
        return " + ".join(ranked["category"][is_published][:MAX_CATEGORIES_PER_NAME])
    return name
