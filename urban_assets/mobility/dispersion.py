"""How widely and how evenly each user's time is spread over places."""

import numpy as np
import pyarrow as pa

from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.mobility.encoding import StructArray


def compute_gyration_m(points: StructArray, hours: FloatArray, user_count: int) -> pa.Array:
    """Return each user's radius of gyration, weighted by `hours`; null with no points.

    `points` have `user`, `lon` and `lat`, and are sorted by user.
    """
    users, lon, lat = points["user"].copy(), points["lon"], points["lat"]
    shares = hours / np.bincount(users, hours)[users]
    lon = (lon - lon[np.searchsorted(users, users)] + 180) % 360 - 180
    centres = (np.bincount(users, shares * values)[users] for values in (lon, lat))
    variances = np.bincount(users, shares * compute_distance_m(lon, lat, *centres) ** 2, user_count)
    return pa.array(np.sqrt(variances).round(), mask=np.bincount(users, None, user_count) == 0)


def compute_entropy_bits(places: StructArray, hours: FloatArray, user_count: int) -> pa.Array:
    """Return the Shannon entropy of each user's `hours` over `places`; null with no places."""
    users = places["user"].copy()
    shares = hours / np.bincount(users, hours)[users]
    entropies = np.bincount(users, shares * np.log2(1 / shares), user_count).astype(float)
    return pa.array(entropies.round(6), mask=np.bincount(users, None, user_count) == 0)
