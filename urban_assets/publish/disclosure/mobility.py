"""The integer codes in the protected tables of stays and trips."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from urban_assets.geo.squares import Squares
from urban_assets.publish.disclosure.hierarchy import Areas
from urban_assets.vocabulary import ACTIVITIES

MAP_SQUARES = Squares(200)
MAP_AREAS = Areas("square", grid=MAP_SQUARES, level_count=6)  # Up to 12.8 km.
DAY_PART_BOUNDS = (0, 6, 10, 16, 20, 24)
MAX_CHAIN_LENGTH = 20  # Each stay takes 3 bits of an int64.
MERGED_LABEL = "mixed"


def locate_map_squares(points: pd.DataFrame) -> pd.DataFrame:
    return points.assign(square=MAP_SQUARES.locate_points(points["lon"], points["lat"]))


def decode_key(codes: pd.Series, labels: Sequence[str]) -> pd.Series:
    """Return the label at each index in `codes`, and `MERGED_LABEL` where the key is merged."""
    return codes.map(dict(enumerate(labels))).astype("str").fillna(MERGED_LABEL)


def encode_daily_chains(stays: pd.DataFrame) -> pd.DataFrame:
    """Return one row per user-day, with a `chain` whose octal digits are its activities plus 1.

    Consecutive stays at home, or at work, count once. Other is kept, since a day with an errand
    would otherwise be encoded as a day at home.
    """
    order = np.lexsort([stays["started_at"].astype(np.int64), stays["person"], stays["day"]])
    rows = stays[["day", "person", "weight", "activity"]].take(order)
    day, person, activity = (rows[key].to_numpy() for key in ("day", "person", "activity"))
    is_chain_start = (np.diff(day, prepend=-1) != 0) | (person != np.roll(person, 1))
    is_included = is_chain_start | (activity != np.roll(activity, 1)) | (activity > 1)
    starts = np.flatnonzero(is_chain_start[is_included])
    lengths = np.diff(starts, append=is_included.sum())
    stay_index = np.arange(is_included.sum()) - np.repeat(starts, lengths)
    digits = np.where(stay_index < MAX_CHAIN_LENGTH, activity[is_included] + 1, 0)
    terms = digits * 8 ** (stay_index % MAX_CHAIN_LENGTH)
    return rows[is_chain_start].assign(chain=np.add.reduceat(terms, starts))


def decode_chain(chain: int) -> list[str]:
    return [list(ACTIVITIES)[int(digit) - 1] for digit in reversed(f"{chain:o}")]
