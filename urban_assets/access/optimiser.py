"""Selection of the sites that maximise the sum, over demand points, of the best benefit to each.

Maximal coverage and the p-median both have this form. `benefits` has a row per candidate and a
column per demand point, and no negative entry.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from urban_assets.access.routing import IndexArray
from urban_assets.geo.plane import FloatArray
from urban_assets.jit import compile_kernel

RELATIVE_TOLERANCE = 1e-12
TARGET_GAP = 0.001
"""The search stops once the solution is proved to be within this share of the optimum."""
MAX_ITERATIONS = 400
MAX_SCANNED_ENTRIES = 2e9
RESTART_INTERVAL = 40
MOMENTUM = 0.8
STEP_DECAY = 0.99


class Solution(NamedTuple):
    sites: list[int]
    """Row indices, each with the largest gain given those before it."""
    value: float
    upper_bound: float
    """No set of the allowed size has a higher value."""


def select_sites(benefits: csr_array, site_count: int) -> Solution:
    """Select up to `site_count` rows, by greedy choice, swaps and Lagrangian relaxation.

    For any multipliers λ ≥ 0, the optimum is at most Σλ plus the `site_count` largest row sums of
    (benefit − λ)⁺. Subgradient steps lower this bound. They also prove rows useless, and the rows
    with the largest sums are new starting points for the swaps.
    """
    rows = np.flatnonzero(row_sizes := np.diff(benefits.indptr))
    sites = _improve_by_swaps(benefits, rows, extend_greedily(benefits, [], site_count, rows))
    multipliers = _get_best_benefits(benefits, sites)
    value = float(multipliers.sum())
    column_maxima = np.zeros(benefits.shape[1])
    np.maximum.at(column_maxima, benefits.indices, benefits.data)
    direction, scanned_count = np.zeros_like(multipliers), 0
    arrays, max_value = (benefits.indptr, benefits.indices, benefits.data), column_maxima.sum()
    # If greedy choice stopped early, no row adds anything.
    bound = float(max_value) if len(sites) == site_count > 0 else value
    for iteration in range(1, MAX_ITERATIONS + 1):
        # The gap is relative to the gain, and to the cost that remains, as in the p-median.
        is_proved = bound - value <= TARGET_GAP * min(value, max_value - value)
        if is_proved or bound <= value or scanned_count > MAX_SCANNED_ENTRIES:
            break
        sums = _sum_excess(*arrays, rows, multipliers)
        top = np.argpartition(-sums, site_count - 1)[:site_count]
        top_rows, relaxed_value = rows[top], float(multipliers.sum() + sums[top].sum())
        bound, scanned_count = min(bound, relaxed_value), scanned_count + row_sizes[rows].sum()
        # The bound with a row forced into the solution. The rows of `sites` always pass.
        rows = rows[relaxed_value - sums[top].min() + sums >= value * (1 - 1e-9)]
        if iteration % RESTART_INTERVAL == 0:
            alternative = _improve_by_swaps(benefits, rows, top_rows.tolist())
            if (new_value := float(_get_best_benefits(benefits, alternative).sum())) > value:
                sites, value = alternative, new_value

        step = 2 * STEP_DECAY**iteration * (relaxed_value - value)
        _step_multipliers(*arrays, top_rows, column_maxima, step, direction, multipliers)
    ranked_sites = extend_greedily(benefits, [], site_count, np.sort(sites).astype(np.intp))
    return Solution(ranked_sites, value, max(bound, value))


def extend_greedily(
    benefits: csr_array, sites: list[int], site_count: int, rows: IndexArray | None = None
) -> list[int]:
    """Append the best of `rows` to `sites`, up to `site_count` in all or until none gains."""
    rows = np.arange(benefits.shape[0]) if rows is None else rows
    sites = list(sites)
    while len(sites) < site_count and len(rows):
        best = _get_best_benefits(benefits, sites)
        gains = _sum_excess(benefits.indptr, benefits.indices, benefits.data, rows, best)
        if gains.max() <= 0:
            break
        sites.append(int(rows[gains.argmax()]))
    return sites


def _improve_by_swaps(benefits: csr_array, rows: IndexArray, sites: list[int]) -> list[int]:
    """Replace one of `sites` by one of `rows` until no such swap gains."""
    while sites:
        best, second = np.zeros((2, benefits.shape[1]))
        owners = np.zeros(benefits.shape[1], np.intp)
        for position, site in enumerate(sites):
            columns, values = _get_row(benefits, site)
            second[columns] = np.maximum(second[columns], np.minimum(best[columns], values))
            owners[columns[values > best[columns]]] = position
            best[columns] = np.maximum(best[columns], values)
        losses = np.bincount(owners, best - second, len(sites))
        gain, position, row = _find_best_swap(
            benefits.indptr, benefits.indices, benefits.data, rows, best, second, owners, losses
        )
        if gain <= RELATIVE_TOLERANCE * best.sum():
            break
        sites[position] = row
    return sites


def _get_best_benefits(benefits: csr_array, sites: list[int]) -> FloatArray:
    best = np.zeros(benefits.shape[1])
    for site in sites:
        columns, values = _get_row(benefits, site)
        best[columns] = np.maximum(best[columns], values)
    return best


def _get_row(benefits: csr_array, row: int) -> tuple[NDArray[np.int32], FloatArray]:
    entries = slice(benefits.indptr[row], benefits.indptr[row + 1])
    return benefits.indices[entries], benefits.data[entries]


@compile_kernel
def _sum_excess(
    starts: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: FloatArray,
    rows: IndexArray,
    thresholds: FloatArray,
) -> FloatArray:
    """Return, for each of `rows`, the sum of what its entries exceed their `thresholds` by."""
    sums = np.zeros(len(rows))
    for index, row in enumerate(rows):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += max(values[entry] - thresholds[columns[entry]], 0.0)
        sums[index] = total
    return sums


@compile_kernel
def _step_multipliers(
    starts: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: FloatArray,
    rows: IndexArray,
    maxima: FloatArray,
    step: float,
    direction: FloatArray,
    multipliers: FloatArray,
) -> None:
    """Raise the multipliers that several of `rows` exceed, and lower those that none does.

    This is Polyak's step with momentum, scaled for each column by `maxima`, which also caps it.
    """
    for column in range(len(direction)):
        direction[column] = MOMENTUM * direction[column] + 1
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            direction[columns[entry]] -= values[entry] > multipliers[columns[entry]]
    squared_norm = RELATIVE_TOLERANCE
    for column in range(len(direction)):
        if multipliers[column] == 0:
            direction[column] = min(direction[column], 0.0)
        squared_norm += maxima[column] * direction[column] ** 2
    for column in range(len(direction)):
        change = step * maxima[column] * direction[column] / squared_norm
        multipliers[column] = min(max(multipliers[column] - change, 0.0), maxima[column])


@compile_kernel
def _find_best_swap(
    starts: NDArray[np.int32],
    columns: NDArray[np.int32],
    values: FloatArray,
    rows: IndexArray,
    best: FloatArray,
    second: FloatArray,
    owners: IndexArray,
    losses: FloatArray,
) -> tuple[float, int, int]:
    """Return the gain, the position to replace and the new row, in one pass over the entries.

    `losses` is the cost of removing each site alone, which the new row may partly make up.
    """
    best_gain, best_position, best_row = 0.0, 0, 0
    net_losses = losses.copy()
    for row in rows:
        gain = 0.0
        net_losses[:] = losses
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            gain += max(value - best[column], 0.0)
            recovered = min(value, best[column]) - second[column]
            if recovered > 0:
                net_losses[owners[column]] -= recovered
        position = int(net_losses.argmin())
        if gain - net_losses[position] > best_gain:
            best_gain, best_position, best_row = gain - net_losses[position], position, row
    return best_gain, best_position, best_row
