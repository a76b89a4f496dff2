"""A numbered street grid between the blocks, with a few bridges over the river."""

import numpy as np
import pandas as pd
import shapely

from urban_assets.simulate.land import BLOCK_SIZE_M, Land

MAIN_STREET_INTERVAL = 8
"""Every eighth street and avenue is a main road, and only those cross the river."""


def build_street_grid(land: Land) -> pd.DataFrame:
    """Return each street's `name`, OpenStreetMap `highway` class and `geometry` in metres."""
    blocks = land.parcels[["x", "y", "is_land"]].drop_duplicates()
    corners = blocks[["x", "y"]].to_numpy() - BLOCK_SIZE_M / 2
    streets = []
    for axis, kind in enumerate(("Avenue", "Street")):
        across, along = BLOCK_SIZE_M * np.eye(2)[[axis, 1 - axis]]
        starts = np.concatenate([corners, corners + across])
        numbers = ((starts[:, axis] - starts[:, axis].min()) / BLOCK_SIZE_M).round().astype(int) + 1
        sides = pd.DataFrame({"number": numbers, "x": starts[:, 0], "y": starts[:, 1]})
        is_built = np.tile(blocks["is_land"], 2) | (numbers % MAIN_STREET_INTERVAL == 0)
        for number, rows in sides[is_built].drop_duplicates().groupby("number"):
            points = rows[["x", "y"]].to_numpy()
            segments = shapely.multilinestrings(np.stack([points, points + along], axis=1))
            highway = "residential" if number % MAIN_STREET_INTERVAL else "primary"
            streets.append(
                (f"{_format_ordinal(number)} {kind}", highway, shapely.line_merge(segments))
            )
    return pd.DataFrame(streets, columns=["name", "highway", "geometry"])


def _format_ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"
