"""The access of a population to one kind of facility, which siting and `urban whatif` share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from urban_assets.access.network import StraightLines
from urban_assets.access.routing import IndexArray, Router
from urban_assets.geo.plane import FloatArray, compute_distance_m

MAX_VENUE_DISTANCE_M = 500_000
"""Venues farther from the population's centre are outside the projection's range."""
MAX_BATCH_ENTRIES = 20_000_000
DEGREE_DECIMALS = 5
"""Sites are scored at the precision of the published files, which then give the same gains."""


class Openings(NamedTuple):
    sites: pd.DataFrame
    """`added_population` and `mean_travel_minutes` count the sites so far, and the rest all."""
    served_cells: list[IndexArray]
    """The cells that each site is the nearest to, with all of them open."""
    minutes: FloatArray
    """Each cell's travel time with all the sites."""


@dataclass(frozen=True, eq=False)
class FacilityModel:
    """`cells` have `population` and `venues` have `capacity`. `travel` has located both."""

    travel: StraightLines
    cells: pd.DataFrame
    router: Router
    venues: pd.DataFrame
    target_minutes: float

    @classmethod
    def from_points(
        cls, travel: StraightLines, cells: pd.DataFrame, venues: pd.DataFrame, target_minutes: float
    ) -> Self:
        """A null `capacity` becomes the median of the others, or else 1."""
        centre = travel.plane
        distances_m = compute_distance_m(venues.lon, venues.lat, centre.lon, centre.lat)
        venues = venues[distances_m <= MAX_VENUE_DISTANCE_M]
        capacities = venues.capacity.astype(float)
        venues = venues.assign(
            capacity=capacities.fillna(capacities.median() if capacities.count() else 1.0)
        )
        cells, venues = travel.locate_points(cells), travel.locate_points(venues)
        return cls(travel, cells, travel.build_router(cells), venues, target_minutes)

    @property
    def population(self) -> FloatArray:
        return np.asarray(self.cells.population, float)

    @property
    def minutes(self) -> FloatArray:
        """Each cell's travel time to its nearest venue, or infinity."""
        return self.nearest[0]

    @cached_property
    def nearest(self) -> tuple[FloatArray, IndexArray]:
        return self.router.find_nearest(self.venues)

    def compute_catchment_scores(
        self, demand: FloatArray, max_minutes: float, decay_per_minute: float = 0
    ) -> FloatArray:
        """Return the two-step floating catchment score of each cell, per 1,000 of `demand`.

        Each venue's capacity is divided by the demand within `max_minutes`, and each cell sums the
        ratios of the venues within that time. Both sums weight by exp(-decay_per_minute * minutes).
        """
        scores, limits = np.zeros(len(demand)), np.full(len(demand), float(max_minutes))
        start, batch_size = 0, max(1, MAX_BATCH_ENTRIES // len(demand))
        while len(venues := self.venues.iloc[start : start + batch_size]):
            weights = self.router.compute_matrix(venues, limits).minutes
            weights.data = np.exp(-decay_per_minute * weights.data)
            totals = weights @ demand
            scores += (venues.capacity.to_numpy() / np.where(totals > 0, totals, np.inf)) @ weights
            start += batch_size
        return 1000 * scores

    def locate_sites(self, sites: pd.DataFrame) -> pd.DataFrame:
        located = self.travel.locate_points(
            sites.round({"lon": DEGREE_DECIMALS, "lat": DEGREE_DECIMALS})
        )
        return located.assign(lon=sites.lon.to_numpy(), lat=sites.lat.to_numpy())

    def open_sites(self, sites: pd.DataFrame) -> Openings:
        """Open `sites`, which have `lon` and `lat`, one after another."""
        minutes, population = self.minutes.copy(), self.population
        matrix = self.router.compute_matrix(self.locate_sites(sites), minutes).minutes
        owners, added_populations, mean_minutes = np.full(len(minutes), -1), [], []
        for site, entries in enumerate(
            map(slice, matrix.indptr[:-1], matrix.indptr[1:], strict=True)
        ):
            cells, after = matrix.indices[entries], matrix.data[entries]
            is_faster = after < minutes[cells]
            cells, after = cells[is_faster], after[is_faster]
            is_added = (minutes[cells] > self.target_minutes) & (after <= self.target_minutes)
            minutes[cells], owners[cells] = after, site
            added_populations.append(population[cells[is_added]].sum())
            mean_minutes.append(compute_mean_minutes(minutes, population))
        served_cells = [np.flatnonzero(owners == site) for site in range(len(sites))]
        effects = {
            "added_population": added_populations,
            "mean_travel_minutes": mean_minutes,
            "served_population": [population[cells].sum() for cells in served_cells],
            "saved_minutes": [
                compute_mean_minutes(self.minutes[cells] - minutes[cells], population[cells])
                for cells in served_cells
            ],
        }
        return Openings(pd.DataFrame(effects, dtype=float), served_cells, minutes)


def compute_mean_minutes(minutes: FloatArray, weights: FloatArray) -> float:
    """Return the weighted mean of the finite `minutes`, or NaN if there are none."""
    is_finite = np.isfinite(minutes)
    total_weight = weights[is_finite].sum()
    return float(minutes[is_finite] @ weights[is_finite] / total_weight) if total_weight else np.nan


def replace_infinity(minutes: FloatArray) -> FloatArray:
    """Return `minutes` with NaN for no route, as the tables store it."""
    return np.where(np.isfinite(minutes), minutes, np.nan)
