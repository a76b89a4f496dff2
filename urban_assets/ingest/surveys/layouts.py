"""The three layouts of a survey table, each converted to one row for each figure."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest.columns import (
    ColumnSelection,
    Field,
    extract_field,
    find_candidates,
)
from urban_assets.ingest.labels import parse_activity
from urban_assets.ingest.matching import match_columns
from urban_assets.ingest.raw_table import ROW_NUMBER_COLUMN, normalise_column_name, record_decision
from urban_assets.ingest.surveys.terms import find_terms, parse_term
from urban_assets.ingest.values import normalise_id, parse_measurements, to_numbers, to_text
from urban_assets.settings.sources import Layout

SURVEY_FIELDS = {
    "origin": Field(
        "origin originzone originid originzoneid origintaz fromzone fromzoneid fromtaz fromid from "
        "orig ozone otaz o origen zonaorigen origem origine quelle 起点 起点小区 出发小区",
        hint_pattern="orig|^from|^o_?(zone|taz)|home|resid",
        prefers_first_name=True,
    ),
    "destination": Field(
        "destination destinationzone destinationid destinationzoneid destinationtaz tozone "
        "tozoneid totaz toid to dest destzone dzone dtaz d destino zonadestino ziel 终点 终点小区 "
        "到达小区",
        hint_pattern="dest|^to(?!tal)|work",
        prefers_first_name=True,
    ),
    "purpose": Field(
        "trippurpose purpose activity destinationpurpose destinationactivity purposes motive "
        "motivo proposito zweck 出行目的 目的 活动",
        required=False,
    ),
    "day_type": Field("daytype typeofday 日类型", required=False),
    "period": Field("period timeperiod periodofday timeofday tod 时段", required=False),
    "trips": Field(
        "trips share tripshare percent percentage pct proportion fraction tripcount numberoftrips "
        "numtrips ntrips dailytrips totaltrips weightedtrips flow flows journeys demand volume "
        "expansionfactor weight count n value total viajes viagens 出行量 出行次数 比例 占比",
        hint_pattern="trip|flow|count|share|perc|weight|total",
        hint="the column of trips or shares, or {constant: 1} if each row is one trip",
    ),
}
"""The aliases of `trips` are in order of preference."""
MIN_MATRIX_OVERLAP = 0.5


def convert_table(
    table: pa.Table, names: list[str], layout: Layout, notes: list[str]
) -> pd.DataFrame:
    """Return `row`, `value`, and the text of each other field that `table` has.

    A row of a matrix, or of a table with a column for each purpose, gives several rows.
    """
    has_zones = "origin" in layout.columns or all(
        find_candidates(names, SURVEY_FIELDS[key]) for key in ("origin", "destination")
    )
    if not has_zones and (origin_name := _find_origin_column(table, names)):
        record_decision("columns", {"origin": [origin_name], "destination": ["each other header"]})
        other_names = names[names.index(origin_name) + 1 :]
        headers = {name: {"destination": name} for name in other_names if not _is_unnamed(name)}
        rows = _melt_columns(table, {"origin": [origin_name]}, headers, notes)
        return rows[rows["value"].fillna(0) != 0]

    specs = dict(layout.columns)
    if "share" in specs:
        specs["trips"] = specs.pop("share")
    has_purposes = "purpose" in specs or find_candidates(names, SURVEY_FIELDS["purpose"])
    if not has_zones and not has_purposes and _has_purposes(table[names[0]]):
        specs["purpose"], has_purposes = names[0], True
    headers = _find_value_headers(table, names, reads_activities=not (has_zones or has_purposes))
    headers = {} if "trips" in specs else headers
    fields = dict(SURVEY_FIELDS)
    if not has_zones and (has_purposes or any("purpose" in terms for terms in headers.values())):
        del fields["origin"], fields["destination"]
    if value_name := _find_value_column(names, specs, "origin" not in fields):
        specs.setdefault("trips", value_name)
    fields["trips"] = fields["trips"]._replace(required=not headers)
    layout = layout.model_copy(update={"columns": specs})
    selections = match_columns(names, fields, layout, "surveys", lambda _: iter([table]))
    if not isinstance(value_selection := selections.pop("trips", []), list):
        table = table.append_column("<trips>", extract_field(table, value_selection))
        value_selection = ["<trips>"]
    headers = {name: terms for name, terms in headers.items() if [name] not in selections.values()}
    headers = {name: find_terms(name) for name in value_selection} | headers
    return _melt_columns(table, selections, headers, notes)


def _is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+", name))


def _find_origin_column(table: pa.Table, names: list[str]) -> str | None:
    """Return the column whose values are the headers to its right, if the table is a matrix."""
    for index, name in enumerate(names[:2]):
        ids = set(map(normalise_id, to_text(table[name]).drop_null().unique().to_pylist()))
        headers = {normalise_id(name) for name in names[index + 1 :] if not _is_unnamed(name)}
        if len(ids & headers) >= max(2, MIN_MATRIX_OVERLAP * min(len(ids), len(headers))):
            if repeats := [name for name in names if re.fullmatch(r".+ \(2\)", name)]:
                raise UserError(f"The matrix has two columns for the zone {repeats[0][:-4]}.")
            return name
    return None


def _has_purposes(column: pa.ChunkedArray) -> bool:
    texts = to_text(column).drop_null().unique().to_pylist()
    known = [text for text in texts if parse_term(text, "purpose") or parse_activity(text)]
    return 2 * len(known) > len(texts)


def _find_value_headers(
    table: pa.Table, names: list[str], reads_activities: bool
) -> dict[str, dict[str, str]]:
    """Return the terms of each numeric column that is named for a purpose, day type or period."""
    headers = {
        name: find_terms(name)
        or ({"purpose": name} if reads_activities and parse_activity(name) else {})
        for name in names
    }
    return {
        name: terms
        for name, terms in headers.items()
        if terms and np.isfinite(_parse_values(to_text(table[name]), [])).any()
    }


def _find_value_column(
    names: list[str], specs: Mapping[str, object], is_shares: bool
) -> str | None:
    aliases = SURVEY_FIELDS["trips"].names.split()
    if not is_shares:  # A percentage is no number of trips.
        aliases = [aliases[0], *aliases[aliases.index("tripcount") :]]
    names = [name for name in names if name not in specs.values()]
    matches = [name for alias in aliases for name in names if normalise_column_name(name) == alias]
    if is_shares:
        matches += [name for name in names if re.search("(?i)%|share|percent", name)]
    return next((name for name in matches if not find_terms(name)), None)


def _melt_columns(
    table: pa.Table,
    selections: dict[str, ColumnSelection],
    headers: dict[str, dict[str, str]],
    notes: list[str],
) -> pd.DataFrame:
    """Return a row for each cell of the columns in `headers`, with that header's terms."""
    columns = {key: to_text(extract_field(table, value)) for key, value in selections.items()}
    keys = pa.table(columns | {"row": table[ROW_NUMBER_COLUMN]}).to_pandas()
    rows = keys.take(np.tile(keys.index, len(headers))).reset_index(drop=True)
    terms = pd.DataFrame(list(headers.values()), dtype="str")
    terms = terms.take(np.repeat(terms.index, len(keys))).reset_index(drop=True)
    texts = pa.concat_arrays([to_text(table[name]) for name in headers])
    is_text = all("string" in str(table[name].type) for name in headers)
    return terms.combine_first(rows).assign(
        value=_parse_values(texts, notes) if is_text else to_numbers(texts)
    )


def _parse_values(texts: pa.Array, notes: list[str]) -> np.ndarray:
    """Return NaN for an empty cell, and infinity for one that is no number."""
    values = texts.to_pandas().str.replace(r"\s*[%％]$|^[-–—.]+$", "", regex=True)
    numbers = to_numbers(pa.array(values))
    grouped_numbers = parse_measurements(to_text(pa.array(values)))
    if len(indices := np.flatnonzero(np.isfinite(numbers) & (numbers != grouped_numbers))):
        text, number = values[indices[0]], grouped_numbers[indices[0]]
        notes.append(
            f"{text} was read as {number:.0f}. If that is wrong, save two or four decimals."
        )
    return grouped_numbers
