"""Land use, venues and other users' places, integrated over the uncertain position of a visit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from urban_assets.activity.chains import (
    ACTIVITY_CODES,
    LEISURE,
    Indices,
    Matrix,
    encode_activities,
    encode_one_hot,
)
from urban_assets.activity.density import DensityGrid, PeerGrid
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import METRES_PER_DEGREE, FloatArray
from urban_assets.vocabulary import LAND_USES

TOWER_VARIANCE, VISIT_VARIANCE = 0.09, 0.07
"""The variance of a position along one axis, in squared radii of its potential active area. Repeat
visits average out only the second part, because the same towers serve a place every day."""
LAND_RADIUS_SIGMAS = (1.1, 2.5)
"""Two equally weighted discs approximate the Gaussian."""
VENUE_BANDWIDTH_SIGMAS = (0.6, 1.25)
"""Two Gaussians, because position errors have heavy tails."""
PYRAMID_SIGMAS_M = (60, 120, 240, 480, 960)
PEER_SIGMA_M = 400
BACKGROUND_SIGMA_M = 1500
BACKGROUND_SAMPLE_SIZE = 10_000
EVENING_KINDS = ["nightlife", "theatre", "cinema", "music", "amusement", "stadium"]
"""The leisure venues that open late. Parks and museums draw their visits by day."""

VENUE_GROUPS = [*ACTIVITY_CODES, "evening"]
MAP_LAYERS = [*(f"land {code}" for code in LAND_USES), *(f"venue {name}" for name in VENUE_GROUPS)]
LAYERS = [*MAP_LAYERS, "homes", "workplaces", "visits"]
"""The columns of `SpatialContext.compute_densities`."""
REQUIRED_LAYERS = {
    "S": ["land B", "venue S"],
    "T": ["land T", "venue T", "venue evening"],
    "G": ["land S", "venue G"],
    "M": ["land H", "venue M"],
}
"""Without one of these layers, a class is indistinguishable from Other."""


@dataclass(frozen=True)
class SpatialContext:
    venue_positions: FloatArray
    venue_weights: Matrix
    """A column for each of `VENUE_GROUPS`."""
    peers: PeerGrid
    """Counts of homes, workplaces and visited places."""

    @classmethod
    def from_chains(cls, chains: pd.DataFrame, venues: pd.DataFrame) -> Self:
        """`venues` has the columns `lon`, `lat`, `activity`, `kind` and `weight`."""
        venues = venues.dropna(subset="activity")
        venues = venues.sort_values(["lon", "lat", "activity", "kind", "weight"])
        groups = encode_activities(venues["activity"])
        is_evening = (groups == LEISURE) & venues["kind"].isin(EVENING_KINDS).to_numpy()
        indicators = encode_one_hot(
            np.where(is_evening, len(ACTIVITY_CODES), groups), len(VENUE_GROUPS)
        )
        # A user counts once at a place, regardless of the number of visits.
        places = chains[~pd.Series(identify_places(chains)).duplicated().to_numpy()]
        return cls(
            venues[["lon", "lat"]].to_numpy(float),
            indicators * venues[["weight"]].to_numpy(np.float32),
            PeerGrid.from_stays(
                places, encode_one_hot(places["stay_type"].to_numpy(), 3), PEER_SIGMA_M
            ),
        )

    def compute_densities(self, cover: LandCover, visits: pd.DataFrame) -> Matrix:
        """Return a row for each visit and a column for each of `LAYERS`."""
        lon, lat = visits["lon"].to_numpy(), visits["lat"].to_numpy()
        variance = TOWER_VARIANCE + VISIT_VARIANCE / visits["place_visits"].to_numpy()
        sigma_m = visits["radius_m"].to_numpy() * np.sqrt(variance)
        land_shares = np.mean(
            [cover.compute_shares(lon, lat, sigma_m * factor) for factor in LAND_RADIUS_SIGMAS], 0
        )
        venue_densities = self._interpolate_venue_densities(lon, lat, sigma_m)
        return np.hstack([land_shares, venue_densities, self.peers.sum_other_users(visits)])

    def estimate_background(self, cover: LandCover, visits: pd.DataFrame, seed: int) -> Matrix:
        """Return each layer's mean density at random offsets from `visits`.

        Relative to it, a low density of a rare layer such as hospitals outweighs a common layer.
        """
        rng = np.random.default_rng(seed)
        columns = ["lon", "lat", "radius_m", "place_visits", "group_hash"]
        sample = visits[columns].iloc[rng.integers(len(visits), size=BACKGROUND_SAMPLE_SIZE)]
        east, north = rng.normal(0, BACKGROUND_SIGMA_M / METRES_PER_DEGREE, (2, len(sample)))
        lon = sample["lon"] + east / np.cos(np.radians(sample["lat"]))
        densities = self.compute_densities(cover, sample.assign(lon=lon, lat=sample["lat"] + north))
        return np.asarray(densities.mean(axis=0))

    def _interpolate_venue_densities(
        self, lon: FloatArray, lat: FloatArray, sigma_m: FloatArray
    ) -> Matrix:
        """Interpolate between pyramid levels, for bandwidths proportional to `sigma_m`."""
        densities = np.zeros((len(lon), len(VENUE_GROUPS)), np.float32)
        levels = np.log2(np.outer(VENUE_BANDWIDTH_SIGMAS, sigma_m) / PYRAMID_SIGMAS_M[0])
        levels = levels.clip(0, len(PYRAMID_SIGMAS_M) - 1)
        for index, grid in enumerate(self._venue_pyramid):
            weights = np.maximum(1 - np.abs(levels - index), 0).sum(axis=0, dtype=np.float32)
            rows = np.flatnonzero(weights)
            densities[rows] += weights[rows, None] * grid.get_values(lon[rows], lat[rows])
        return densities

    @cached_property
    def _venue_pyramid(self) -> list[DensityGrid]:
        positions, weights = self.venue_positions, self.venue_weights
        return [
            DensityGrid.from_points(positions, weights * (PYRAMID_SIGMAS_M[0] / sigma) ** 2, sigma)
            for sigma in PYRAMID_SIGMAS_M
        ]


def identify_places(stays: pd.DataFrame) -> Indices:
    """Number each user's places across dates. `stay_places.place` holds for one date only."""
    keys = [stays["group_hash"], stays["stay_type"], stays["lon"].round(3), stays["lat"].round(3)]
    return np.asarray(stays.groupby(keys, sort=False).ngroup(), np.int64)
