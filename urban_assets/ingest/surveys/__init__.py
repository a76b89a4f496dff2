"""The reader of survey totals: trips between zones, and shares of purposes."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest import limits
from urban_assets.ingest.batch import REJECTED_SCHEMA, Batch, find_parse_errors, split_rejected_rows
from urban_assets.ingest.columns import collect_aliases
from urban_assets.ingest.labels import parse_activity
from urban_assets.ingest.raw_table import ROW_NUMBER_COLUMN, RawTable
from urban_assets.ingest.surveys import omx
from urban_assets.ingest.surveys.layouts import SURVEY_FIELDS, convert_table
from urban_assets.ingest.surveys.terms import TERM_PATTERNS, find_terms, is_total, parse_term
from urban_assets.ingest.tabular import TabularFile, list_tables
from urban_assets.settings.sources import Layout, format_yaml_settings
from urban_assets.tables.table import INTEGER, NUMBER, TEXT
from urban_assets.tables.travel import HBO, HBW, TRIP_PURPOSES
from urban_assets.vocabulary import ACTIVITIES

SURVEY_SCHEMA = pa.schema(
    dict.fromkeys(["origin", "destination", *TERM_PATTERNS], TEXT)
    | {"value": NUMBER, "row": INTEGER}
)
"""A row with no `origin` is a purpose's share, in any unit."""
MAX_EXAMPLES = 8
_SKIM_PATTERN = r"(?i)dist(?!rict)|time|cost|skim|fare|toll|minutes|km$"


def read_survey(path: Path, layout: Layout) -> Iterator[Batch]:
    """Yield one batch. A row with several figures, as in a matrix, gives a record for each."""
    notes: list[str] = []
    frames = (
        _read_matrices(path, layout, notes)
        if omx.is_omx_file(path)
        else _read_tables(path, layout, notes)
    )
    batches, file_terms = [], find_terms(Path(layout.file or path.name).stem)
    for title, rows in frames.items():
        rows = rows.reindex(columns=[*SURVEY_SCHEMA.names, "error"])
        rows = rows.astype(dict.fromkeys([*SURVEY_SCHEMA.names[:-2], "error"], "str"))
        title_terms = file_terms | find_terms(title)
        if terms := {key: value for key, value in title_terms.items() if rows[key].isna().all()}:
            rows = rows.assign(**terms)
            notes.append(f"By its name, {title or 'the file'} is {', '.join(terms.values())}.")
        batches.append(_clean_rows(rows, notes))
    if not any(len(batch.kept) + len(batch.rejected) for batch in batches):
        notes.append("The file has no rows.")
    kept = pa.concat_tables([SURVEY_SCHEMA.empty_table(), *(batch.kept for batch in batches)])
    rejected = pa.concat_tables(
        [REJECTED_SCHEMA.empty_table(), *(batch.rejected for batch in batches)]
    )
    yield Batch(kept, rejected, tuple(dict.fromkeys(notes)))


def _read_matrices(path: Path, layout: Layout, notes: list[str]) -> dict[str, pd.DataFrame]:
    names = _select_titles(omx.list_matrix_names(path), layout)
    names = _select_trip_titles(names, notes)
    frames, row_count = {}, 0
    for name, cells in zip(names, omx.iter_matrix_cells(path, names, notes), strict=True):
        frames[name] = cells.assign(row=cells.index + row_count + 1)
        row_count += len(cells)
    return frames


def _read_tables(path: Path, layout: Layout, notes: list[str]) -> dict[str, pd.DataFrame]:
    """Convert each visible sheet or archive member. One that is no survey table is skipped."""
    all_tables = list_tables(path, layout, collect_aliases(SURVEY_FIELDS), notes)
    tables = [table for table in all_tables if not table.hidden]
    titles = _select_titles([table.title for table in tables], layout) if len(tables) > 1 else None
    frames, errors, row_count = {}, list[UserError](), 0
    for table in tables:
        if titles and table.title not in titles:
            continue
        try:
            rows = _read_table(table, layout, notes)
        except UserError as error:
            errors.append(error)
            notes.append(f"Skipped {table.title}, which is no table of trips or shares.")
            continue
        frames[table.title if titles else ""] = rows.assign(row=rows["row"] + row_count)
        row_count += max(rows["row"], default=0)
    if errors and not frames:
        raise errors[0]
    trip_titles = [title for title, rows in frames.items() if "origin" in rows]
    unused_titles = set(trip_titles) - set(_select_trip_titles(trip_titles, notes))
    return {title: rows for title, rows in frames.items() if title not in unused_titles}


def _read_table(table: RawTable, layout: Layout, notes: list[str]) -> pd.DataFrame:
    batches, cell_count = [], 0
    limits.check_count(len(table.names), limits.MAX_COLUMNS, "columns", "Save it as OMX.")
    for batch in TabularFile([table], notes).iter_batches():
        cell_count += len(batch) * len(table.names)
        limits.check_count(cell_count, limits.MAX_SHEET_CELLS, "cells", "Use larger zones.")
        batches.append(batch)
    if not batches:
        return pd.DataFrame({"row": []})
    try:
        rows = pa.concat_tables(batches, promote_options="permissive")
    except pa.ArrowTypeError:
        raise UserError("A column holds both numbers and text. Save the table as CSV.") from None
    errors = find_parse_errors(rows)
    is_valid = ~np.logical_or.reduce([np.zeros(len(rows), bool), *errors.values()])
    row_numbers = rows[ROW_NUMBER_COLUMN].to_numpy()
    frames = [
        convert_table(rows.filter(is_valid), table.names, layout, notes),
        *(
            pd.DataFrame({"row": row_numbers[mask], "error": reason})
            for reason, mask in errors.items()
        ),
    ]
    return pd.concat(frames, ignore_index=True)


def _select_titles(titles: list[str], layout: Layout) -> list[str]:
    if layout.layer and layout.layer not in titles:
        raise UserError(
            f"The file has {', '.join(titles)}, and no {layout.layer}. Select one in city.yaml:"
            + format_yaml_settings("surveys", f"layer: {titles[0]}")
        )
    return [layout.layer] if layout.layer else titles


def _select_trip_titles(titles: list[str], notes: list[str]) -> list[str]:
    """Drop skims. Tables for the same trips, such as by mode, are summed unless one is a total."""
    groups: dict[object, list[str]] = {}
    for title in [title for title in titles if not re.search(_SKIM_PATTERN, title)] or titles[:1]:
        groups.setdefault(frozenset(find_terms(title).items()), []).append(title)
    selected = []
    for group in groups.values():
        totals = [title for title in group if any(map(is_total, re.split(r"[\W_]", title)))]
        selected += totals[:1] or group
        if len(group) > 1 and not totals:
            notes.append(f"The trips of {', '.join(group)} were summed. To read one, set `layer`.")
    if skipped := [title for title in titles if title not in selected]:
        notes.append(f"Skipped {', '.join(skipped)}. To read one of them, set `layer`.")
    return selected


def _clean_rows(rows: pd.DataFrame, notes: list[str]) -> Batch:
    """Convert the text of `rows` to the declared values, and reject the invalid rows."""
    is_trips = rows["origin"].notna().any()
    is_total_row = {
        key: _map_texts(rows[key], is_total).eq(True) for key in SURVEY_SCHEMA.names[:-2]
    }
    texts = {key: rows[key].mask(is_total_row[key]) for key in TERM_PATTERNS}
    day_types = _map_texts(texts["day_type"], lambda text: parse_term(text, "day_type"))
    required_keys = ["origin", "destination"] if is_trips else ["purpose"]
    rejections = {reason: rows["error"] == reason for reason in rows["error"].dropna().unique()} | {
        "total_row": np.logical_or.reduce([is_total_row[key] for key in required_keys]),
        **{f"no_{key}": rows[key].isna() for key in required_keys},
        "no_value": rows["value"].isna(),
        "bad_value": np.isinf(rows["value"]) | (rows["value"] < 0),
        "unknown_day_type": day_types.isna() & texts["day_type"].notna(),
    }
    masks = {reason: np.asarray(mask, bool) for reason, mask in rejections.items()}
    invalid_purposes = texts["purpose"][masks["bad_value"]].dropna()
    if not is_trips and len(invalid_purposes):  # The other shares would be scaled up.
        raise UserError(f"The share of {invalid_purposes.iloc[0]} is not a number of 0 or more.")
    purposes = texts["purpose"].mask(np.logical_or.reduce(list(masks.values())))
    rows = rows.assign(
        purpose=(_parse_trip_purposes if is_trips else _parse_share_purposes)(purposes, notes),
        day_type=day_types,
        period=_map_texts(texts["period"], lambda text: parse_term(text, "period") or text.lower()),
    )
    if is_trips and rows["purpose"].isna().all() and purposes.notna().any():
        masks["total_row"] |= is_total_row["purpose"].to_numpy()
    return split_rejected_rows(pa.Table.from_pandas(rows, SURVEY_SCHEMA, False), masks)


def _map_texts(texts: pd.Series, convert: Callable[[str], object]) -> pd.Series:
    return texts.astype(object).map({text: convert(text) for text in texts.dropna().unique()})


def _parse_trip_purposes(texts: pd.Series, notes: list[str]) -> pd.Series:
    """Return HBW, HBO or NHB, or only nulls if the purposes are of another classification."""
    purposes = {text: parse_term(text, "purpose") for text in texts.dropna().unique()}
    if unknown := [text for text, purpose in purposes.items() if not purpose]:
        activities = set(map(parse_activity, unknown))
        if any(purposes.values()) or activities == {"W"}:
            purposes |= {text: HBW if parse_activity(text) == "W" else HBO for text in unknown}
            examples = (f"{text} as {purposes[text]}" for text in unknown[:MAX_EXAMPLES])
            notes.append(f"The purposes were read with {', '.join(examples)}.")
        else:
            notes.append(
                f"The purposes {', '.join(unknown[:MAX_EXAMPLES])} are not HBW, HBO or NHB, so the "
                "trips were summed over all purposes."
            )
    return _map_texts(texts, purposes.get)


def _parse_share_purposes(texts: pd.Series, notes: list[str]) -> pd.Series:
    """Return trip purposes if at least half of the names are such, and otherwise activities."""
    names = texts.dropna().unique().tolist()
    trip_purposes = {name: parse_term(name, "purpose") for name in names}
    if 2 * sum(map(bool, trip_purposes.values())) >= len(names) > 0:
        activities = {
            name: None if purpose else parse_activity(name)
            for name, purpose in trip_purposes.items()
        }
        if sum(map(bool, activities.values())) < 2:
            return _parse_trip_purposes(texts, notes)
    activities = {
        name: parse_activity(name) or ("W" if trip_purposes[name] == HBW else None)
        for name in names
    }
    if unknown := [name for name in names if not activities[name]]:
        examples = ", ".join(unknown[:MAX_EXAMPLES])
        if 2 * len(unknown) > len(names):
            raise UserError(
                f"The purposes {examples} are unknown. Use {', '.join(TRIP_PURPOSES)}, or the "
                f"activities {', '.join(ACTIVITIES.values())}."
            )
        notes.append(f"The purposes {examples} are unknown, and were counted as Other.")
    return _map_texts(texts, lambda name: activities[name] or "O")
