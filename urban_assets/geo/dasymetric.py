"""Dasymetric mapping: the totals of areas, distributed over their inhabited land.

Buildings, residential land and streets are each reduced to points with an estimated floor area.
The constants below are assumptions about typical cities, and are not fitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from urban_assets.geo.local_scale import Geometries, LocalScale, list_segments, locate_coordinates
from urban_assets.geo.plane import FloatArray

CELL_M = 100
BLOCK_M = 400
"""The side of the squares in which the completeness of buildings and land use is assessed."""
LATTICE_STEP_M = 50
MAX_LATTICE_POINTS = 40_000
"""For one polygon's bounding box. A larger polygon gets a coarser lattice."""
STREET_STEP_M = 35

RESIDENT_FACTORS = {"R": 1.0, "B": 0.25}
DAYTIME_FACTORS = {"R": 1.0, "B": 3.0, "M": 2.0, "E": 2.0, "H": 3.0}
"""The relative occupancy of floor area by land use. It is 1 on unknown land, and else 0."""
DEFAULT_FLOOR_COUNT = 2
MAX_FOOTPRINT_M2 = 2500
"""A larger building counts as this large, since most are warehouses or halls."""
FLOOR_AREA_RATIO = 0.6
FLOOR_M2_PER_STREET_M = 30
DENSE_BLOCK_STREET_M = 3000
"""A block with less street length has proportionally less floor area for each metre."""
MAPPED_FOOTPRINT_SHARE = 0.1
MAPPED_FOOTPRINT_M2_PER_STREET_M = 5
MAPPED_LAND_M2_PER_STREET_M = 20
"""From these ratios on, a block's buildings or land use are complete, and the proxy is unused."""
MIN_FLOOR_M2_PER_PERSON = 5
MAX_PEOPLE_PER_STREET_M = 5


@dataclass(frozen=True, eq=False)
class Settlement:
    """The evidence of where people are. Geometries are in the metres of `scale`.

    Attributes:
        buildings: `x`, `y`, `footprint_m2` and `floor_count`, which may be NaN.
        land_use: Polygons in `geometry`, with `land_use` and `is_building`.
        streets: The line strings that buildings may front.
        water: Polygons that hold nobody.
        parks: Polygons that hold people only if their area has no other land.
        factors: The relative occupancy of each land use.
    """

    scale: LocalScale
    buildings: pd.DataFrame
    land_use: pd.DataFrame
    streets: Geometries
    water: Geometries
    parks: Geometries
    factors: dict[str, float]

    @cached_property
    def floor_points(self) -> pd.DataFrame:
        """Points with `weight`, the occupied floor area in m², and `spread_over`."""
        is_built = self.land_use["land_use"].isin(list(DAYTIME_FACTORS))
        if len(self.buildings):
            is_built &= ~self.land_use["is_building"]
        land = sample_polygons(self.land_use["geometry"][is_built].to_numpy())
        buildings, streets = self.buildings, self._street_samples
        blocks = [_compute_keys(points, BLOCK_M) for points in (buildings, land, streets)]
        totals = pd.DataFrame(
            {
                "footprint": buildings["footprint_m2"].groupby(blocks[0]).sum(),
                "land": land["weight"].groupby(blocks[1]).sum(),
                "street": streets["weight"].groupby(blocks[2]).sum(),
            }
        ).fillna(0)
        footprints, areas, lengths = (totals[name] for name in totals)
        land_shares = 1 - footprints / (MAPPED_FOOTPRINT_SHARE * areas)
        mapped_lengths = (
            footprints / MAPPED_FOOTPRINT_M2_PER_STREET_M + areas / MAPPED_LAND_M2_PER_STREET_M
        )
        street_shares = (1 - mapped_lengths / lengths) * (lengths / DENSE_BLOCK_STREET_M).clip(0, 1)
        floor_counts = buildings["floor_count"]
        floor_counts = floor_counts.fillna(floor_counts.groupby(blocks[0]).transform("median"))
        weights = {
            "buildings": buildings["footprint_m2"].clip(upper=MAX_FOOTPRINT_M2)
            * floor_counts.fillna(DEFAULT_FLOOR_COUNT),
            "land_use": land["weight"] * FLOOR_AREA_RATIO * land_shares[blocks[1]].to_numpy(),
            "streets": streets["weight"] * FLOOR_M2_PER_STREET_M
            * street_shares[blocks[2]].to_numpy(),
        }  # fmt: skip
        points = pd.concat(
            samples[["x", "y"]].assign(weight=weight, spread_over=name)
            for samples, (name, weight) in zip(
                (buildings, land, streets), weights.items(), strict=True
            )
        )
        points = points[points["weight"] > 0]
        factors = self._get_factors(points)
        # Without buildings, nothing shows that a mainly commercial area has any homes.
        factors[(factors < 1) & (points["spread_over"] == "land_use")] = 0
        return _scale_weights(points, factors)

    def distribute_totals(self, areas: Geometries, totals: FloatArray) -> pd.DataFrame:
        """Return the points that hold the `totals` of `areas`, which are in metres.

        Each kind of evidence takes as many people as it can plausibly hold, and the next kind
        takes the rest. A point in several areas belongs to the smallest.

        Returns:
            `x`, `y`, `area_index`, `population` and `spread_over`. Each total is preserved.
        """
        remainders, results = np.array(totals, float), []
        for points, people_per_weight in self._iter_evidence(areas, remainders):
            indices = points["area_index"].to_numpy()
            weights = np.bincount(indices, points["weight"], len(areas))
            capacities = np.where(weights > 0, people_per_weight, 0) * weights
            counts = np.minimum(remainders, capacities)
            population = points["weight"] * counts[indices] / weights[indices]
            results.append(points.assign(population=population)[population > 0])
            remainders -= counts
            if not remainders.any():
                break
        return pd.concat(results, ignore_index=True).drop(columns="weight")

    def _iter_evidence(
        self, areas: Geometries, remainders: FloatArray
    ) -> Iterator[tuple[pd.DataFrame, float]]:
        """Yield weighted points and their capacity. The caller updates `remainders` in between."""

        def assign_areas(points: pd.DataFrame) -> pd.DataFrame:
            indices = _locate_points(areas, points)
            return points.assign(area_index=indices)[np.append(remainders, 0)[indices] > 0]

        yield assign_areas(self.floor_points), 1 / MIN_FLOOR_M2_PER_PERSON
        streets = assign_areas(self._street_samples.assign(spread_over="streets"))
        yield _scale_weights(streets, self._get_factors(streets)), MAX_PEOPLE_PER_STREET_M
        lattice = assign_areas(sample_polygons(areas[remainders > 0]).assign(spread_over="area"))
        yield _scale_weights(lattice, self._get_factors(lattice)), np.inf
        yield lattice[_locate_points(self.water, lattice) < 0], np.inf
        indices = np.flatnonzero(remainders)
        dry_areas = shapely.difference(areas[indices], shapely.union_all(self.water))
        dry_areas = np.where(shapely.is_empty(dry_areas), areas[indices], dry_areas)
        points = _build_point_frame(shapely.get_coordinates(shapely.point_on_surface(dry_areas)), 1)
        yield points.assign(area_index=indices, spread_over="area"), np.inf

    def _get_factors(self, points: pd.DataFrame) -> FloatArray:
        factors = np.append(self.land_use["land_use"].map(self.factors).astype(float).fillna(0), 1)
        is_open = _locate_points(np.concatenate([self.water, self.parks]), points) >= 0
        land_indices = _locate_points(self.land_use["geometry"].to_numpy(copy=True), points)
        return np.where(is_open, 0, factors[land_indices])

    @cached_property
    def _street_samples(self) -> pd.DataFrame:
        """Points along the streets, with the length that each represents as `weight`."""
        starts, ends, _ = list_segments(shapely.segmentize(self.streets, STREET_STEP_M))
        samples = _build_point_frame((starts + ends) / 2, np.linalg.norm(ends - starts, axis=1))
        return samples[samples["weight"] > 0]


def sample_polygons(polygons: Geometries) -> pd.DataFrame:
    """Return lattice points in `polygons`, with the area that each represents as `weight`."""
    parts = shapely.get_parts(polygons)
    bounds = shapely.bounds(parts).reshape(-1, 2, 2)
    box_areas = np.prod(bounds[:, 1] - bounds[:, 0], axis=1)
    doublings = np.log2(np.maximum(box_areas / LATTICE_STEP_M**2 / MAX_LATTICE_POINTS, 1)) / 2
    steps = LATTICE_STEP_M * 2 ** np.ceil(doublings)
    first, stop = np.round(bounds / steps[:, None, None]).astype(np.int64).swapaxes(0, 1)
    counts = np.prod(stop - first, axis=1)
    indices = np.repeat(np.arange(len(parts)), counts)
    positions = np.arange(len(indices)) - (counts.cumsum() - counts)[indices]
    offsets = np.column_stack(np.divmod(positions, (stop - first)[indices, 1]))
    points = (first[indices] + offsets + 0.5) * steps[indices, None]
    shapely.prepare(parts)
    is_inside = shapely.contains_xy(parts[indices], *points.T)
    missed = np.setdiff1d(np.arange(len(parts)), indices[is_inside])
    indices = np.concatenate([indices[is_inside], missed])
    interior_points = shapely.get_coordinates(shapely.point_on_surface(parts[missed]))
    weights = shapely.area(parts)[indices] / np.bincount(indices)[indices]
    return _build_point_frame(np.concatenate([points[is_inside], interior_points]), weights)


def aggregate_to_cells(points: pd.DataFrame) -> pd.DataFrame:
    """Sum `population` by `area_index` and cell.

    A cell has the other columns of its point that is nearest to its centre of population, so that
    its position is on inhabited land.
    """
    keys = [points["area_index"], _compute_keys(points, CELL_M)]
    cells = points.groupby(keys).ngroup().to_numpy()
    populations = np.bincount(cells, points["population"])
    distances = sum(
        (
            points[axis]
            - (np.bincount(cells, points["population"] * points[axis]) / populations)[cells]
        )
        ** 2
        for axis in ("x", "y")
    )
    order = np.lexsort((points["x"], points["y"], np.round(distances, 3), cells))
    nearest = order[np.unique(cells[order], return_index=True)[1]]
    return points.iloc[nearest].assign(population=populations).reset_index(drop=True)


def _build_point_frame(coordinates: FloatArray, weights: FloatArray | float) -> pd.DataFrame:
    return pd.DataFrame(coordinates, columns=["x", "y"]).assign(weight=weights)


def _scale_weights(points: pd.DataFrame, factors: FloatArray) -> pd.DataFrame:
    return points.assign(weight=points["weight"] * factors)[factors > 0]


def _locate_points(polygons: Geometries, points: pd.DataFrame) -> np.ndarray:
    return locate_coordinates(polygons, points[["x", "y"]].to_numpy(float))


def _compute_keys(points: pd.DataFrame, side_m: int) -> np.ndarray:
    """Return the number of the square of `side_m` that contains each point."""
    columns, rows = (points[["x", "y"]].to_numpy(float) // side_m).astype(np.int64).T
    return np.asarray((columns << 24) + rows)
