"""The evaluation of a file of proposals, on each facility and on the cultural patterns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urban_assets.access.geography import GEOGRAPHY_TABLES, Geography
from urban_assets.access.whatif import FacilityEffect, evaluate_facility_proposals
from urban_assets.culture.proposals import match_closures, raise_if_invalid, read_proposals
from urban_assets.culture.venues import CITY_RADIUS_M
from urban_assets.culture.whatif import MODEL_TABLES, ProposalEffect, evaluate_proposals
from urban_assets.errors import UserError
from urban_assets.geo.geocentric import to_geocentric
from urban_assets.settings import Settings

INPUT_NAMES = (
    *(table.name for table in (*MODEL_TABLES, *GEOGRAPHY_TABLES)),
    *("pattern_names", "facility_venues", "facility_summary"),
)
MAX_DISTANCE_KM = 30
MAX_KM_PER_MINUTE = {"walk": 0.1, "bike": 0.5, "drive": 2}


@dataclass(frozen=True)
class PlanEffects:
    proposals: pd.DataFrame
    """The file's rows. A closure has the id, category and position of its venue."""
    facilities: list[FacilityEffect]
    patterns: ProposalEffect | None
    """Its summary has each pattern's `name`."""

    @property
    def pattern_rows(self) -> set[int]:
        """The numbers of the rows that open or close a venue of any pattern."""
        return set(self.patterns.venues.dropna(subset="pattern").row) if self.patterns else set()

    @property
    def unmatched_rows(self) -> list[int]:
        """The numbers of the rows that concern neither a facility nor a pattern."""
        facility_rows = {
            row
            for effect in self.facilities
            for row in (*effect.openings.row, *effect.closures.row)
        }
        return sorted(set(self.proposals.row) - facility_rows - self.pattern_rows)


def evaluate_plan(
    city: str, path: Path, frames: Mapping[str, pd.DataFrame], settings: Settings
) -> PlanEffects:
    """Evaluate the proposals in `path`. `frames` holds each of `INPUT_NAMES`."""
    if frames["demand_kernels"].empty and frames["facility_summary"].empty:
        raise UserError(
            f"{city} has no cultural patterns, and no results for `facilities` in city.yaml. "
            "`urban run` computes them, or reports the cause."
        )
    try:
        # Published CSV files put an apostrophe before a name that a spreadsheet would evaluate.
        names = {prefix + name: name for prefix in ("'", "") for name in settings.facilities}
        proposals = read_proposals(path).replace({"facility": names})
        _raise_if_remote(proposals[proposals.is_opening], frames, settings)
        proposals = _resolve_closures(proposals, frames)
        patterns = _evaluate_patterns(proposals, frames, settings)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    geography = Geography(**{table.name: frames[table.name] for table in GEOGRAPHY_TABLES})
    venues = frames["facility_venues"]
    rows = _restrict_closures(proposals, venues)
    effects = (
        evaluate_facility_proposals(
            name, rows, settings, geography, venues[venues.facility == name]
        )
        for name in frames["facility_summary"].facility
        if name in settings.facilities
    )
    return PlanEffects(proposals, list(filter(None, effects)), patterns)


def _raise_if_remote(
    openings: pd.DataFrame, frames: Mapping[str, pd.DataFrame], settings: Settings
) -> None:
    people = pd.concat([frames["population_cells"], frames["demand_kernels"]])
    tree = KDTree(to_geocentric(people.lon, people.lat))
    distances_km = tree.query(to_geocentric(openings.lon, openings.lat))[0] / 1000
    ranges_km = (
        facility.max_travel_minutes * MAX_KM_PER_MINUTE[facility.travel_mode]
        for facility in settings.facilities.values()
    )
    if (is_remote := distances_km > max([MAX_DISTANCE_KM, *ranges_km])).any():
        distance_km = int(min(distances_km[is_remote][0], CITY_RADIUS_M / 1000))
        reason = f"is over {distance_km} km from the nearest person: check its lon and lat"
        raise_if_invalid(openings, is_remote, reason)


def _resolve_closures(proposals: pd.DataFrame, frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    columns = ["venue_id", "category", "lon", "lat"]
    venues = pd.concat([frames["facility_venues"][columns], frames["cultural_venues"][columns]])
    closures = match_closures(proposals[~proposals.is_opening], venues.drop_duplicates("venue_id"))
    openings = proposals[proposals.is_opening]
    openings = openings.assign(category=openings.category.fillna(openings.facility))
    return pd.concat([openings, closures]).sort_values("row", ignore_index=True)


def _restrict_closures(proposals: pd.DataFrame, venues: pd.DataFrame) -> pd.DataFrame:
    """Drop the closures of venues that `venues` lacks, and give the others its ids.

    A listed venue that also has check-ins takes their id in `cultural_venues`, and keeps its
    position. So a venue is the same in both tables if its id or its position is.
    """
    venue_ids = venues.venue_id.set_axis(venues.lon + 1j * venues.lat)
    ids_by_position = (proposals.lon + 1j * proposals.lat).map(venue_ids.groupby(level=0).first())
    is_known = proposals.venue_id.isin(venues.venue_id)
    rows = proposals.assign(venue_id=np.where(is_known, proposals.venue_id, ids_by_position))
    return rows[rows.is_opening | rows.venue_id.notna()].astype({"venue_id": "str"})


def _evaluate_patterns(
    proposals: pd.DataFrame, frames: Mapping[str, pd.DataFrame], settings: Settings
) -> ProposalEffect | None:
    rows = _restrict_closures(proposals, frames["cultural_venues"])
    if frames["demand_kernels"].empty or rows.empty:
        return None
    effect = evaluate_proposals(rows, settings, *(frames[table.name] for table in MODEL_TABLES))
    return replace(
        effect, summary=frames["pattern_names"][["pattern", "name"]].merge(effect.summary)
    )
