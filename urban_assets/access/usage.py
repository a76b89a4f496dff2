"""Who uses a kind of facility, and how far they go, estimated from observed visits."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from urban_assets.access.model import FacilityModel
from urban_assets.geo.plane import FloatArray

VISIT_RADIUS_M = 300
MIN_VISITOR_COUNT = 20
CATCHMENT_TARGETS = 4
"""The decay is fitted and applied up to this multiple of the target time."""
MAX_CHOICE_ENTRIES = 5_000_000
SMOOTHING_M = 1000
MAX_RASTER_SIDE = 2000
PRIOR_VISITOR_COUNT = 10
"""An area needs this many expected visitors for its own rate to weigh as much as the city's."""
ACCESS_CLASS_COUNT = 5


class Usage(NamedTuple):
    visitor_count: int
    demand: FloatArray
    """Each cell's population times its relative rate of use. The total is unchanged."""
    nearby_visitors: FloatArray
    """The visitors who live around each cell, with a weight of 1 at its centre."""
    decay_per_minute: float

    @property
    def half_life_minutes(self) -> float:
        return float(np.log(2) / self.decay_per_minute) if self.decay_per_minute else np.nan

    def compute_scores(self, model: FacilityModel) -> FloatArray:
        """Return the catchment scores for `demand`, with the fitted decay."""
        max_minutes = CATCHMENT_TARGETS * model.target_minutes
        return model.compute_catchment_scores(self.demand, max_minutes, self.decay_per_minute)


def estimate_usage(model: FacilityModel, homes: pd.DataFrame, visits: pd.DataFrame) -> Usage | None:
    """Return the use of the model's venues, or None with under `MIN_VISITOR_COUNT` visitors.

    `homes` has `user_id`, `lon` and `lat` for everyone observed, whether they visit or not.
    `visits` has those columns and `visit_count`, and counts for the nearest venue in range.
    """
    cell_tree, venue_tree = (KDTree(rows[["x", "y"]]) for rows in (model.cells, model.venues))

    def find_nearest(tree: KDTree, points: pd.DataFrame, radius_m: float) -> pd.DataFrame:
        xy = np.nan_to_num(np.c_[model.travel.plane.to_metres(points.lon, points.lat)], posinf=1e9)
        distances_m, indices = tree.query(xy, distance_upper_bound=radius_m)
        return points.assign(nearest=indices)[np.isfinite(distances_m)]

    homes = find_nearest(cell_tree, homes, SMOOTHING_M).reset_index(drop=True)
    visits = find_nearest(venue_tree, visits, VISIT_RADIUS_M)
    visits = visits.assign(user=pd.Index(homes.user_id).get_indexer(visits.user_id))
    visits = visits[visits.user >= 0]
    counts = csr_array(
        (visits.visit_count.to_numpy(float), (visits.nearest, visits.user)),
        (len(model.venues), len(homes)),
    )
    is_visitor = counts.sum(axis=0) > 0
    if is_visitor.sum() < MIN_VISITOR_COUNT:
        return None
    observed, expected = _count_nearby_visitors(model, homes.nearest, is_visitor)
    demand = model.population * (observed + PRIOR_VISITOR_COUNT) / (expected + PRIOR_VISITOR_COUNT)
    demand *= model.population.sum() / demand.sum()
    visitors = np.flatnonzero(is_visitor)[: MAX_CHOICE_ENTRIES // len(model.venues)]
    decay = _fit_decay(model, homes.iloc[visitors], counts[:, visitors])
    return Usage(int(is_visitor.sum()), demand, observed, decay)


def _count_nearby_visitors(
    model: FacilityModel, home_cells: pd.Series, is_visitor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the observed and the expected visitors around each cell.

    The expectation is the rate among people with a similar travel time. Otherwise a district that
    visits little because it has no facility would appear to want none.
    """
    quantiles = np.arange(1, ACCESS_CLASS_COUNT) / ACCESS_CLASS_COUNT
    minutes = model.minutes[home_cells]
    access_classes = np.searchsorted(np.quantile(minutes, quantiles, method="lower"), minutes)
    expected = pd.Series(is_visitor).groupby(access_classes).transform("mean")
    xy = model.cells[["x", "y"]].to_numpy()
    pixel_m = max(SMOOTHING_M / 4, np.ptp(xy, axis=0).max() / MAX_RASTER_SIDE)
    pixels, sigma = ((xy - xy.min(axis=0)) // pixel_m).astype(int), SMOOTHING_M / pixel_m

    def count_nearby(values: FloatArray) -> FloatArray:
        raster = np.zeros(pixels.max(axis=0) + 1)
        np.add.at(raster, tuple(pixels[home_cells].T), values)
        counts = gaussian_filter(raster, sigma, mode="constant") * 2 * np.pi * sigma**2
        return np.asarray(counts[tuple(pixels.T)])

    return count_nearby(is_visitor), count_nearby(expected.to_numpy())


def _fit_decay(model: FacilityModel, homes: pd.DataFrame, counts: csr_array) -> float:
    """Fit the odds of choosing a venue as attraction * exp(-decay * minutes), and return the decay.

    This conditional logit compares the venues within each visitor's range, so the city's layout
    does not bias it as it would a histogram of trip times. Every visitor weighs the same. A venue's
    log attraction has a standard normal prior.
    """
    limits = np.full(len(homes), CATCHMENT_TARGETS * float(model.target_minutes))
    router = model.travel.build_router(model.travel.locate_points(homes))
    choices = router.compute_matrix(model.venues, limits).minutes.tocoo()
    if not choices.nnz:
        return 0.0
    venues, users, times = choices.row, choices.col, choices.data / model.target_minutes
    shares = counts[venues, users]
    user_totals = np.bincount(users, shares)[users]
    shares, is_fitted = shares / np.maximum(user_totals, 1e-9), user_totals > 0

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        decay, attractions = parameters[0], parameters[1:]
        odds = np.exp(attractions[venues] - decay * times)
        probabilities = odds / np.bincount(users, odds)[users]
        residuals = probabilities * is_fitted - shares
        gradient = np.bincount(venues, residuals, len(attractions)) + attractions
        loss = attractions @ attractions / 2 - shares @ np.log(probabilities)
        return loss, np.r_[-residuals @ times, gradient]

    bounds = [(0, 30), *[(-10, 10)] * len(model.venues)]
    result = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return float(result.x[0] / model.target_minutes)
