"""Facility location: the positions where new venues would serve the most unmet demand."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from urban_assets.culture.access import CUTOFF_REACHES
from urban_assets.culture.grid import Grid
from urban_assets.culture.site_cells import build_site_grid
from urban_assets.culture.site_demand import PatternDemand, iterate_pattern_demand
from urban_assets.geo.plane import FloatArray
from urban_assets.jit import compile_fastmath_kernel
from urban_assets.settings.culture import SiteSettings

BOOTSTRAP_COUNT = 20
MAX_SWAP_ROUNDS = 10
RESTART_POINT_BUDGET = 1000
"""Small instances have poor local optima, so local search restarts from bootstrap solutions,
until restarts times demand points reaches this number."""
MIN_GAIN = 0.1
"""The smallest gain of a proposed site, in fans."""
EXCLUSION_REACHES = 0.55
TOLERANCE = 1e-6
SITE_COLUMNS = ["pattern", "rank", "lon", "lat", "gain", "people", "stability", "reach_m"]


class SiteScore(NamedTuple):
    site: int
    gain: float
    effective_fan_count: float


def select_all_sites(
    demand: pd.DataFrame,
    supply: pd.DataFrame,
    site_cells: pd.DataFrame,
    settings: SiteSettings,
    cell_m: float,
    seed: int,
) -> pd.DataFrame:
    """Return the rows of `site_priorities`.

    A position that fewer than `settings.min_fans` fans visited gives way to its cell's centre.
    """
    if demand.empty:
        return pd.DataFrame(columns=SITE_COLUMNS)
    grid = build_site_grid(demand, cell_m)
    cells = site_cells.dropna(subset="site_lon")
    is_private = cells.site_visitors.astype(float) < settings.min_fans
    candidates = pd.DataFrame(
        {axis: cells[f"site_{axis}"].mask(is_private, cells[axis]) for axis in ("lon", "lat")}
    )
    rankings = [
        select_sites(grid, pattern_demand, candidates, settings.count, settings.min_fans, seed)
        for pattern_demand in iterate_pattern_demand(grid, demand, supply, site_cells, settings)
    ]
    return pd.concat([rows for rows in rankings if len(rows)] or rankings, ignore_index=True)


def select_sites(
    grid: Grid,
    demand: PatternDemand,
    candidates: pd.DataFrame,
    count: int,
    min_fans: float,
    seed: int,
) -> pd.DataFrame:
    """Return up to `count` of `candidates` for one pattern, ranked by marginal gain.

    A site is eligible only if at least `min_fans` effective fans contribute to its gain.
    """
    optimiser = SiteOptimiser(grid, demand, grid.index_by_cell(candidates))
    greedy_sites = optimiser.select_eligible(count, min_fans)
    if not greedy_sites:
        return pd.DataFrame(columns=SITE_COLUMNS)
    rng, fan_count = np.random.default_rng(seed), demand.fan_weights.shape[0]
    bootstrap_solutions = []
    for _ in range(BOOTSTRAP_COUNT):
        multiplicities = np.bincount(rng.integers(fan_count, size=fan_count), minlength=fan_count)
        sample = optimiser.reweight_points(multiplicities @ demand.fan_weights)
        bootstrap_solutions.append(sample.select_greedily(count))

    restarts = bootstrap_solutions[: RESTART_POINT_BUDGET // len(demand.service)]
    local_optima = (
        optimiser.apply_swaps(optimiser.select_greedily(count, initial_sites=sites))
        for sites in [greedy_sites, *restarts]
    )
    rankings = [
        ranking
        for ranking in map(optimiser.rank_sites, local_optima)
        if all(score.effective_fan_count >= min_fans - TOLERANCE for score in ranking)
    ]
    ranking = max(
        [*rankings, optimiser.score_sites(greedy_sites)],
        key=lambda scores: round(sum(score.gain for score in scores), 9),
    )

    sites, gains, effective_fan_counts = map(list, zip(*ranking, strict=True))
    reach_m = demand.access.reach_m
    matches = [
        (optimiser.compute_distances(sites, solution) <= reach_m).any(axis=1)
        for solution in bootstrap_solutions
    ]
    return (
        optimiser.candidates.iloc[sites]
        .reset_index(drop=True)
        .assign(
            pattern=demand.pattern,
            rank=np.arange(len(sites)) + 1,
            gain=gains,
            people=effective_fan_counts,
            stability=np.mean(matches, axis=0),
            reach_m=reach_m,
        )[SITE_COLUMNS]
    )


class SiteOptimiser:
    """Local search over sites, which are row indices of `candidates`.

    The search reads an incremental raster of the gain at each cell centre. A site's score uses its
    exact position. `candidates` has `lon` and `lat`, and is indexed by flat cell index.
    """

    def __init__(self, grid: Grid, demand: PatternDemand, candidates: pd.DataFrame) -> None:
        self._grid, self._demand, self.candidates = grid, demand, candidates
        self._positions = np.column_stack(grid.project_points(candidates))
        self._is_eligible = np.ones(len(candidates), bool)
        self._reset_gains(demand.weights)

    def reweight_points(self, weights: FloatArray) -> Self:
        """Return an optimiser with the same eligible candidates, for other demand at each point."""
        optimiser = copy(self)
        optimiser._reset_gains(weights)
        return optimiser

    def compute_distances(self, sites: Sequence[int], other_sites: Sequence[int]) -> FloatArray:
        return np.asarray(cdist(self._positions[list(sites)], self._positions[list(other_sites)]))

    def select_eligible(self, count: int, min_fans: float) -> list[int]:
        """Select greedily, and mark each candidate that rests on too few fans as ineligible.

        So are its neighbours within `EXCLUSION_REACHES`, which would gain from the same fans.
        """
        sites: list[int] = []
        radius_m = EXCLUSION_REACHES * self._demand.access.reach_m
        while len(sites) < count and (ranked := self._rank_candidates(sites)).size:
            for site in (site for site in ranked.tolist() if self._is_eligible[site]):
                score = self._score_site(site, self._service)
                if score.gain < MIN_GAIN:
                    self._is_eligible[site] = False
                elif score.effective_fan_count < min_fans - TOLERANCE:
                    offsets = self._positions - self._positions[site]
                    self._is_eligible &= (offsets**2).sum(axis=1) > radius_m**2
                else:
                    sites.append(site)
                    break
        self._is_eligible[sites] = True
        return sites

    def select_greedily(self, count: int, initial_sites: Sequence[int] = ()) -> list[int]:
        """Extend `initial_sites` to at most `count`, adding the best candidate each time."""
        sites = list(initial_sites)
        while len(sites) < count and (gains := self._compute_gains(sites)).max() >= MIN_GAIN:
            sites.append(int(gains.argmax()))
        return sites

    def apply_swaps(self, initial_sites: Sequence[int]) -> list[int]:
        """Move each site to the best candidate given the other sites, until convergence."""
        sites = list(initial_sites)
        for _ in range(MAX_SWAP_ROUNDS):
            previous_sites = sites.copy()
            for index, site in enumerate(previous_sites):
                gains = self._compute_gains(sites[:index] + sites[index + 1 :])
                if gains.max() > gains[site]:
                    sites[index] = int(gains.argmax())
            if sites == previous_sites:
                break
        return sites

    def score_sites(self, sites: Sequence[int]) -> list[SiteScore]:
        """Score each site given the sites that precede it."""
        return [
            self._score_site(site, self._compute_service(sites[:index]))
            for index, site in enumerate(sites)
        ]

    def rank_sites(self, sites: Sequence[int]) -> list[SiteScore]:
        """Order `sites` greedily by marginal gain, and drop those below `MIN_GAIN`."""
        ranked: list[int] = []
        while remaining := [site for site in sites if site not in ranked]:
            service = self._compute_service(ranked)
            gains = [self._weights @ self._compute_changes(site, service) for site in remaining]
            ranked.append(remaining[np.argmax(np.round(gains, 9))])
        return [score for score in self.score_sites(ranked) if score.gain >= MIN_GAIN]

    def _reset_gains(self, weights: FloatArray) -> None:
        self._weights, self._service = weights, np.ones(len(weights))
        self._gains = np.zeros(self._grid.shape)
        self._service_cache: dict[int, FloatArray] = {}

    def _rank_candidates(self, sites: Sequence[int]) -> NDArray[np.intp]:
        """Return the eligible candidates that reach `MIN_GAIN` given `sites`, best first."""
        gains = self._compute_gains(sites)
        indices = np.flatnonzero(gains >= MIN_GAIN)
        return indices[np.argsort(-gains[indices], kind="stable")]

    def _compute_site_service(self, site: int) -> FloatArray:
        return self._demand.access.compute_site_service(*self._positions[site])

    def _compute_service(self, sites: Sequence[int]) -> FloatArray:
        cache = self._service_cache
        self._service_cache = {
            site: cache[site] if site in cache else self._compute_site_service(site)
            for site in sites
        }
        return np.asarray(np.maximum.reduce([self._demand.service, *self._service_cache.values()]))

    def _compute_changes(self, site: int, service: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(self._compute_site_service(site) - service, 0))

    def _score_site(self, site: int, service: FloatArray) -> SiteScore:
        fan_gains = self._demand.fan_weights @ self._compute_changes(site, service)
        gain = fan_gains.sum()
        return SiteScore(site, gain, gain**2 / max(float(fan_gains @ fan_gains), 1e-300))

    def _compute_gains(self, sites: Sequence[int]) -> FloatArray:
        """Return each candidate's gain given `sites`, which is 0 if it is ineligible or built."""
        grid, access, service = self._grid, self._demand.access, self._compute_service(sites)
        _update_gains(
            self._gains,
            (access.x - grid.x[0]) / grid.cell_m,
            (access.y - grid.y[0]) / grid.cell_m,
            access.reach_m / grid.cell_m,
            self._weights,
            self._service,
            service,
        )
        self._service = service
        # Rounding makes ties break by index, not by floating-point error.
        gains = self._gains.ravel()[self.candidates.index].round(9) * self._is_eligible
        gains[list(sites)] = 0
        return np.asarray(gains)


@compile_fastmath_kernel
def _update_gains(
    gains: FloatArray,
    x: FloatArray,
    y: FloatArray,
    reach: float,
    weights: FloatArray,
    old_service: FloatArray,
    new_service: FloatArray,
) -> None:
    """Update `gains` around each point whose service changed. Lengths are in cells."""
    min_service = np.exp(-(CUTOFF_REACHES**2) / 2)
    x_factors = np.empty(gains.shape[1])
    for i in range(len(x)):
        if old_service[i] == new_service[i] or weights[i] == 0:
            continue
        radius = reach * np.sqrt(-2 * np.log(max(min(old_service[i], new_service[i]), min_service)))
        start, stop = max(int(x[i] - radius), 0), min(int(x[i] + radius) + 1, gains.shape[1])
        for column in range(start, stop):
            x_factors[column] = np.exp(-0.5 * ((column - x[i]) / reach) ** 2)
        for row in range(max(int(y[i] - radius), 0), min(int(y[i] + radius) + 1, len(gains))):
            y_factor = np.exp(-0.5 * ((row - y[i]) / reach) ** 2)
            for column in range(start, stop):
                service = y_factor * x_factors[column]
                if service > min_service:
                    change = max(service - new_service[i], 0.0) - max(service - old_service[i], 0.0)
                    gains[row, column] += weights[i] * change
