"""What the subjects of one publication share: its dates, tables and disclosure control."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property, partial

import pandas as pd

from urban_assets.day_types import get_day_type
from urban_assets.geo.zoning import load_zoning
from urban_assets.publish.completeness import find_incomplete_signalling
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.count_tree import CountTree
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.publish.disclosure.record_store import prepare_records
from urban_assets.settings import Settings
from urban_assets.travel.census import list_weighted_dates
from urban_resources.dataset import Dataset

MAX_IDS_PER_DATE = 2
"""The most ids that a phone has on one date, if they rotate at most daily."""
LIFETIME_TABLES = {"signalling": "uaim_predictions", "checkins": "raw_checkins"}


class Context:
    """The inputs of a publication, and the protected tables that it has so far.

    Args:
        city: The city's name.
        settings: The city's settings.
        datasets: The input tables by name. Daily ones have only the dates to publish.
        control: The disclosure control. A threshold of 1 gives the private report.

    Attributes:
        excluded_dates: The dates whose signalling is incomplete.
        average_dates: The dates of the average day: complete, and weighted if any date is.
        day_types: The type of each of `average_dates`.
        frames: The subjects' `frames` by name, computed from the publication's dates alone.
        tables: The protected tables by name.
    """

    def __init__(
        self,
        city: str,
        settings: Settings,
        datasets: Mapping[str, Dataset],
        control: DisclosureControl,
    ) -> None:
        self.city, self.settings, self.datasets, self.control = city, settings, datasets, control
        self.zoning = load_zoning(datasets["zones"], settings.flows.cell_m)
        self.excluded_dates = find_incomplete_signalling(datasets, settings.timezone)
        stay_counts = datasets["uaim_predictions"].count_rows_by_date()
        complete_dates = {day for day in stay_counts if stay_counts[day]} - {*self.excluded_dates}
        weighted_dates = complete_dates & {*list_weighted_dates(datasets["census_weights"])}
        self.is_weighted = bool(weighted_dates)
        self.average_dates = sorted(weighted_dates or complete_dates)
        self.unweighted_date_count = len(complete_dates) - len(self.average_dates)
        self.get_day_type = partial(
            get_day_type, weekend=settings.activity.weekend, holidays=settings.holidays
        )
        self.day_types = {day: self.get_day_type(day) for day in self.average_dates}
        self.frames: dict[str, pd.DataFrame] = {}
        self.tables: dict[str, ProtectedTable] = {}
        self._lifetimes: dict[str, Lifetimes] = {}

    @property
    def is_private(self) -> bool:
        return self.control.min_people == 1

    @cached_property
    def dates(self) -> list[date]:
        """Every date that is published."""
        return sorted({day for dataset in self.datasets.values() for day in dataset.dates})

    @cached_property
    def min_residents(self) -> int:
        """The threshold for a count of signalling ids within one date."""
        ids_per_person = min(self.get_control("signalling").ids_per_person, MAX_IDS_PER_DATE)
        return replace(self.control, ids_per_person=ids_per_person).min_ids

    def load_lifetimes(self, source: str) -> Lifetimes:
        """Return the lifetimes of the ids of `source`; none in the private report."""
        if source not in self._lifetimes:
            dataset = self.datasets[LIFETIME_TABLES[source]]
            dates = [] if self.is_private else dataset.dates
            self._lifetimes[source] = Lifetimes.from_dataset(dataset.select_dates(dates))
        return self._lifetimes[source]

    def get_control(self, source: str) -> DisclosureControl:
        """Return the disclosure control for statistics that count the ids of `source`."""
        return self.control.scale_threshold(self.load_lifetimes(source))

    def protect_counts(
        self, records: pd.DataFrame, hierarchy: Hierarchy, source: str = "signalling"
    ) -> ProtectedTable:
        """Sum `records` in the finest cells that meet the threshold. They must fit in memory."""
        hierarchy, min_people = replace(hierarchy, zoning=self.zoning), self.control.min_people
        records = prepare_records(records, hierarchy)
        tree = CountTree(records, hierarchy, self.load_lifetimes(source), min_people)
        return self.control.protect_groups(tree.merge_small_cells(), hierarchy)
