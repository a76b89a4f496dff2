"""Reading and validating a file of venues to open or close."""

from pathlib import Path

import pandas as pd

from urban_assets.errors import UserError
from urban_assets.geo.plane import compute_distance_m
from urban_assets.ingest import columns, coordinates, tabular, values
from urban_assets.ingest.matching import match_columns
from urban_assets.ingest.raw_table import PARSE_ERROR_COLUMN, ROW_NUMBER_COLUMN
from urban_assets.settings.sources import Layout

CLOSURE_MATCH_RADIUS_M = 100
FIELDS = {
    "action": columns.Field("action change", required=False),
    "venue_id": columns.VENUE_ID._replace(fallbacks="id venue", required=False),
    "category": columns.CATEGORY._replace(required=False),
    "facility": columns.Field("facility", required=False),
    "pattern": columns.Field("pattern", required=False),
    "lon": columns.LON._replace(required=False),
    "lat": columns.LAT._replace(required=False),
}
IS_OPENING_BY_ACTION = {"open": True, "add": True, "build": True, "close": False, "remove": False}
FORMAT_HINT = """The expected format is:
action,venue_id,category,lon,lat
open,,Library,116.41,39.92
close,v0412,,,"""


def read_proposals(path: Path) -> pd.DataFrame:
    """Return each proposal's `row` number, `is_opening` and the columns of `FIELDS`.

    An invalid row raises `UserError`, since skipping it would evaluate a different proposal.
    """
    table_file = tabular.open_table(path, Layout(), columns.collect_aliases(FIELDS))
    try:
        column_map = match_columns(table_file.names, FIELDS, Layout(), "venues")
    except UserError:  # That message refers to city.yaml, which does not apply to this file.
        names = ", ".join(table_file.names)
        raise UserError(f"The columns are ambiguous: {names}. {FORMAT_HINT}") from None
    frames = []
    for batch in table_file.iter_batches() if column_map else ():
        texts = {
            key: values.to_text(columns.extract_field(batch, column_map.get(key))) for key in FIELDS
        }
        numbers = {key: values.to_numbers(texts[key]) for key in ("pattern", "lon", "lat")}
        rows = pd.DataFrame({key: column.to_pandas() for key, column in texts.items()} | numbers)
        rows["row"] = batch[ROW_NUMBER_COLUMN].to_numpy()
        if PARSE_ERROR_COLUMN in batch.column_names:
            raise_if_invalid(
                rows, batch[PARSE_ERROR_COLUMN].to_pandas().notna(), "does not match the header"
            )
        if "action" not in column_map:
            rows["action"] = "open"
            for _, column in batch.to_pandas().select_dtypes("str").items():
                is_closing = column.str.strip().str.lower().map(IS_OPENING_BY_ACTION).eq(False)
                raise_if_invalid(rows, is_closing, "has a close action outside an `action` column")
        frames.append(rows)
    if not sum(map(len, frames)):
        raise UserError(f"The file has no venue to open or close. {FORMAT_HINT}")
    rows = pd.concat(frames, ignore_index=True)

    is_opening = rows.action.str.lower().map(IS_OPENING_BY_ACTION)
    raise_if_invalid(rows, is_opening.isna(), "has an action that is neither open nor close")
    rows["is_opening"] = is_opening = is_opening.astype(bool)
    errors = coordinates.convert_coordinates(
        rows.lon.to_numpy(), rows.lat.to_numpy(), None
    ).rejections
    has_no_position, has_no_id = errors["no_coordinates"], rows.venue_id.isna()
    has_no_category = rows[["category", "facility", "pattern"]].isna().all(axis=1)
    invalid_masks = {
        "has no valid WGS84 lon and lat": errors["zero_coordinates"] | errors["bad_coordinates"],
        "opens a venue with no lon and lat": is_opening & has_no_position,
        "closes a venue with no id or position": ~is_opening & has_no_position & has_no_id,
        "opens a venue with no category": is_opening & has_no_category,
    }
    for reason, is_invalid in invalid_masks.items():
        raise_if_invalid(rows, is_invalid, reason)
    return rows


def match_closures(closures: pd.DataFrame, venues: pd.DataFrame) -> pd.DataFrame:
    """Match each row to a venue by id, or else to the nearest venue of its category."""
    venue_ids = closures.venue_id.copy()
    for index, closure in closures[venue_ids.isna()].iterrows():
        candidates = venues
        if pd.notna(closure.category):
            candidates = venues[venues.category.str.casefold() == closure.category.casefold()]
        distances_m = compute_distance_m(candidates.lon, candidates.lat, closure.lon, closure.lat)
        if (distances_m <= CLOSURE_MATCH_RADIUS_M).any():
            venue_ids[index] = candidates.venue_id.iloc[distances_m.argmin()]
    reason = "closes a venue that is not in cultural_venues or facility_venues"
    raise_if_invalid(closures, ~venue_ids.isin(venues.venue_id), reason)
    return closures[["row", "is_opening"]].assign(venue_id=venue_ids).merge(venues)


def raise_if_invalid(rows: pd.DataFrame, is_invalid: pd.Series, reason: str) -> None:
    """Raise `UserError` with `reason` and the first invalid row's number."""
    if is_invalid.any():
        raise UserError(f"Row {rows.row[is_invalid].iloc[0]} {reason}. {FORMAT_HINT}")
