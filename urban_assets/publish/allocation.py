"""Estimates for every pair of zones, from published rows whose areas may be merged.

Only protected tables and the zones' shapes are read, so an estimate discloses nothing more.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from urban_assets.geo.plane import FloatArray, Plane
from urban_assets.geo.squares import Codes
from urban_assets.geo.zoning import OUTSIDE, Zones
from urban_assets.publish.disclosure.hierarchy import ZONE_LEVELS
from urban_assets.travel.flows import ENDPOINTS

DISTANCE_EXPONENT = 1.5
BALANCING_STEPS = 8
MIN_SHARE = 1e-6
"""The least weight of a zone, over the mean, so that every row has somewhere to go."""
NO_ROW = -1


class Allocator:
    """Spreads merged rows over the zones with the codes `codes`, which may include `OUTSIDE`."""

    def __init__(self, zones: Zones, codes: Codes) -> None:
        self.zones, self.codes = zones, codes
        self._areas = [
            pd.factorize(zones.merge_to_level(codes, level), sort=True)
            for level in range(ZONE_LEVELS + 1)
        ]

    def allocate_totals(self, rows: pd.DataFrame) -> FloatArray:
        """Return `value` by zone. A merged row is split equally between its zones with no row."""
        row_index = self._match_rows(rows, ["zone"])
        return _distribute_rows(rows["value"], row_index, np.ones(len(self.codes)))

    def allocate_trips(
        self, tables: Sequence[pd.DataFrame], departures: FloatArray, arrivals: FloatArray
    ) -> list[FloatArray]:
        """Return a zone-by-zone matrix for each of `tables`, in which every row keeps its `value`.

        A merged row is spread by a gravity model over its pairs that are in no finer row. The
        model is balanced so that the matrices together approach `departures` and `arrivals`.
        """
        indices = [self._match_rows(rows, ENDPOINTS) for rows in tables]
        targets = [
            np.maximum(totals / (totals.mean() or 1), MIN_SHARE)
            for totals in (departures, arrivals)
        ]
        factors = [target.copy() for target in targets]
        for step in range(BALANCING_STEPS + 1):
            weights = self._distance_decay * np.outer(*factors)
            matrices = [
                _distribute_rows(rows["value"], row_index, weights)
                for rows, row_index in zip(tables, indices, strict=True)
            ]
            end = step % 2
            totals = sum(matrix.sum(axis=1 - end) for matrix in matrices)
            factors[end] *= targets[end] / np.maximum(totals / np.mean(totals), MIN_SHARE)
        return matrices

    def _match_rows(self, rows: pd.DataFrame, keys: Sequence[str]) -> NDArray[np.int32]:
        """Return the index of the finest of `rows` that covers each zone, or each pair."""
        matches = np.full((len(self.codes),) * len(keys), NO_ROW, np.int32)
        is_coarser = np.ones(len(rows), bool)
        for level, (area_index, areas) in enumerate(self._areas):
            columns = [rows[f"{key}_{level}" if level else key].array for key in keys]
            (selected,) = np.nonzero(is_coarser & ~columns[0].isna())
            if len(selected):
                is_coarser[selected] = False
                lookup = np.full((len(areas),) * len(keys), NO_ROW, np.int32)
                cells = [np.searchsorted(areas, codes[selected].to_numpy()) for codes in columns]
                lookup[*cells] = selected
                level_matches = lookup[np.ix_(*[area_index] * len(keys))]
                matches = np.where(matches == NO_ROW, level_matches, matches)
        matches[matches == NO_ROW] = next(iter(np.flatnonzero(is_coarser)), NO_ROW)
        return matches

    @cached_property
    def _distance_decay(self) -> FloatArray:
        is_zone = self.codes != OUTSIDE
        lon, lat = self.zones.get_centres(self.codes[is_zone])
        x, y = Plane.from_points(lon, lat).to_metres(lon, lat)
        # About the mean distance between two points of one zone.
        inner_m = np.maximum(500 * np.sqrt(self.zones.compute_areas_km2(self.codes[is_zone])), 50)
        squares = np.subtract.outer(x, x) ** 2 + np.subtract.outer(y, y) ** 2
        zone_distances = np.sqrt(squares + np.outer(inner_m, inner_m))
        distances = np.full((len(self.codes),) * 2, zone_distances.max())
        distances[np.ix_(is_zone, is_zone)] = zone_distances
        return np.asarray(distances**-DISTANCE_EXPONENT)


def _distribute_rows(
    values: pd.Series, row_index: NDArray[np.int32], weights: FloatArray
) -> FloatArray:
    """Split each of `values` between the cells that have its index, in proportion to `weights`."""
    sums = np.bincount(row_index.ravel() + 1, weights.ravel(), len(values) + 1)[1:]
    scales = np.divide(values.to_numpy(), sums, out=np.zeros(len(sums)), where=sums > 0)
    return np.asarray(np.append(scales, 0)[row_index] * weights)
