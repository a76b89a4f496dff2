"""Thresholds and rounding. Reports and exports accept only the tables that are produced here."""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.disclosure.count_tree import KEY_RANGE, SUM_COLUMNS
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.travel.intervals import compute_total_interval

DESIGN_EFFECT_STEPS = 3
"""The distinct values of a published design effect in each factor of 2."""
_CONSTRUCTOR_TOKEN = object()


@dataclass(frozen=True, eq=False)
class ProtectedTable:
    """Rows that have passed disclosure control."""

    token: InitVar[object]
    min_people: int
    rows: pd.DataFrame
    suppressed_share: float = 0
    """The share of the total that is in no row, rounded to 0.01."""
    coarsened_share: float = 0
    """The share of the total that is in rows above the tree's target depth, rounded to 0.01."""
    zone_keys: Sequence[str] = ()
    """The columns that hold codes of the city's zoning."""
    is_open: bool = False
    """Whether the rows use no personal data, and so need no release."""

    def __post_init__(self, token: object) -> None:
        if token is not _CONSTRUCTOR_TOKEN:
            raise TypeError("A ProtectedTable can only be created by disclosure control.")


@dataclass(frozen=True)
class DisclosureControl:
    """Disclosure control. With `min_people=1` it changes no value, for the private report."""

    min_people: int
    ids_per_person: float = 1
    """Scales the threshold for rows whose `people` is a count of ids."""

    @property
    def min_ids(self) -> int:
        return 1 if self.min_people == 1 else round(self.min_people * self.ids_per_person)

    def scale_threshold(self, lifetimes: Lifetimes) -> Self:
        """Return the disclosure control for statistics that count the ids in `lifetimes`."""
        return replace(self, ids_per_person=lifetimes.ids_per_person)

    def protect_groups(
        self,
        groups: pd.DataFrame,
        hierarchy: Hierarchy,
        date_count: int = 1,
        estimate_errors: Callable[[pd.DataFrame], FloatArray] | None = None,
    ) -> ProtectedTable:
        """Round the `groups` of a `CountTree`, and divide their values by `date_count`.

        Rows have the keys (missing where merged), `depth`, `people`, `value` and its 90% interval
        from `low` to `high`. `people` is rounded to a multiple of `min_people` and `value` in
        proportion, so no difference of published values gives the size of a smaller group.
        `estimate_errors` gives the rows' relative errors besides sampling and rounding.
        """
        is_published = groups["depth"] > 0
        is_coarsened = is_published & (groups["depth"] < hierarchy.get_depth(hierarchy.target_key))
        values = groups["value"] / (groups["value"].sum() or 1)
        shares = values[~is_published].sum(), values[is_coarsened].sum()
        rows = hierarchy.label_groups(groups[is_published])
        id_count, total, variance, key_sum = (rows.pop(name).to_numpy() for name in SUM_COLUMNS)
        # Random rounding is unbiased. The same ids always have the same cell key, so averaging
        # over the cells that they share does not reduce the error.
        cell_key, exact_people = key_sum / KEY_RANGE % 1, rows["people"].to_numpy()
        people = np.floor(exact_people / self.min_people + cell_key) * self.min_people
        digits = np.log10(people) // 1 + 1
        value = self._round_significant(total / date_count * people / exact_people, digits)
        relative_variance = self._estimate_relative_variance(id_count * variance / total**2, people)
        errors = estimate_errors(rows) if estimate_errors else 0
        interval = compute_total_interval(value, relative_variance * value**2, 0, errors)
        low, high = (self._round_significant(bound, digits) for bound in interval)
        rows = rows.assign(people=people.astype(int), value=value, low=low, high=high)
        return self._create_table(rows, *shares, zone_keys=hierarchy.zone_keys)

    def declare_open(self, rows: pd.DataFrame) -> ProtectedTable:
        """Pass `rows` unchanged. The caller guarantees that they use no personal data."""
        if {"user_id", "person"} & set(rows):
            raise ValueError("Cannot publish a table that has `user_id` or `person` as open data.")
        return ProtectedTable(_CONSTRUCTOR_TOKEN, self.min_people, rows, is_open=True)

    def protect_statistics(
        self, rows: pd.DataFrame, weight_column: str | None = None, max_digits: int = 2
    ) -> ProtectedTable:
        """Keep the rows whose `people` is at least `min_ids`, for scores and smoothed values.

        For a smoothed value, `people` is the effective sample size (Σw)²/Σw². The column is
        dropped, and floats other than coordinates are rounded to two significant digits, or up to
        `max_digits` if the row's count of people has as many.
        `suppressed_share` is a share of `weight_column`, or else of the rows.
        """
        if self.min_people == 1:
            return self._create_table(rows.reset_index(drop=True), 0)
        is_published = rows["people"] >= self.min_ids - 1e-6
        weights = rows[weight_column] if weight_column else pd.Series(1.0, rows.index)
        published = rows[is_published].drop(columns="people").reset_index(drop=True)
        people = rows["people"][is_published].to_numpy(float) / self.ids_per_person
        digits = np.clip(np.log10(people) // 1 + 1, 2, max_digits)
        for name in published.select_dtypes("floating").columns.difference(["lon", "lat"]):
            published[name] = self._round_significant(published[name], digits)
        return self._create_table(published, weights[~is_published].sum() / (weights.sum() or 1))

    def protect_shares(self, rows: pd.DataFrame, group_keys: list[str]) -> ProtectedTable:
        """Apply `protect_statistics`, and renormalise `share` to sum to 1 in each group."""
        shares = rows["share"].where(rows["people"] >= self.min_ids, 0)
        groups = shares.groupby([np.zeros(len(rows)), *(rows[key] for key in group_keys)])
        totals = groups.transform("sum")
        table = self.protect_statistics(rows.assign(share=shares / totals.where(totals > 0, 1)))
        suppressed_share = 1 - shares.sum() / rows["share"].sum() if len(rows) else 0
        return self._create_table(table.rows, suppressed_share)

    def _estimate_relative_variance(
        self, design_effect: FloatArray, people: FloatArray
    ) -> FloatArray:
        """Return the variance of sampling and of rounding, over the square of the value.

        The exact variance would reveal the exact count. `people` is already rounded, and
        `design_effect`, which measures how unequally they contribute, is rounded here.
        """
        if self.min_people == 1:
            return design_effect / people
        steps = np.round(np.log2(design_effect) * DESIGN_EFFECT_STEPS) / DESIGN_EFFECT_STEPS
        return 2**steps / people + (self.min_people / people) ** 2 / 6

    def _create_table(
        self,
        rows: pd.DataFrame,
        suppressed_share: float,
        coarsened_share: float = 0,
        zone_keys: Sequence[str] = (),
    ) -> ProtectedTable:
        shares = round(suppressed_share, 2), round(coarsened_share, 2)
        return ProtectedTable(_CONSTRUCTOR_TOKEN, self.min_people, rows, *shares, zone_keys)

    def _round_significant(self, values: ArrayLike, digits: ArrayLike) -> FloatArray:
        exact = np.asarray(values, float)
        if self.min_people == 1:
            return exact
        exponents = np.log10(np.abs(exact), out=np.zeros_like(exact), where=np.abs(exact) > 1e-12)
        decimals = np.asarray(digits) - 1 - np.floor(exponents)
        multiplier, divisor = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
        return np.asarray(np.round(exact * multiplier / divisor) * divisor / multiplier)
