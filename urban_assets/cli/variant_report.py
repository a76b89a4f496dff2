"""The text that says how a variant differs from the main results."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from urban_assets.landing.diagnostics import read_notes
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.variants import Variant, read_fingerprints
from urban_assets.landing.warehouse import open_dataset, open_store
from urban_resources.dataset import Dataset
from urban_resources.home import Home
from urban_resources.sql import quote_identifier

HEADINGS = "Main", "Variant"
FIGURE_EXPRESSIONS = {
    "stay_chains": "'Median stay, in minutes', median(epoch(finished_at - started_at)) / 60",
    "user_anchors": "'People ever counted as ' || user_group, count(DISTINCT user_id)",
    "uaim_predictions": "'Stays of purpose ' || activity, count(*)",
    "model_quality": "'Accuracy of purposes', max(accuracy)",
    "linked_trips": "'Weighted trips, ' || trip_purpose, sum(weight)",
    "trips": "'Mean trip, in km', avg(distance_m) / 1000",
    "culture_source": "'Cultural fans', sum(fans * sample_weight)",
    "pattern_scores": "'Cultural patterns', max(k) FILTER (chosen)",
    "pattern_names": "'Fans of ' || name, sum(fans)",
    "site_priorities": "'Gain of all pattern sites, in fans', sum(gain)",
    "facility_access": ("'Mean minutes to ' || facility, weighted_avg(travel_minutes, population)"),
    "facility_sites": "'People added by sites for ' || facility, sum(added_population)",
}
"""For each table, the SQL of the label and the value of its main figures."""


def describe_differences(home: Home, variant: Variant) -> Iterator[str]:
    """Yield lines on the tables and figures that differ, and the variant's own notes."""
    city, homes = variant.city, (home, variant.home)
    compute_settings = Ledger.load(home, city).get_settings().compute
    main_fingerprints, fingerprints = (read_fingerprints(root, city) for root in homes)
    recomputed_tables = [
        name for name in fingerprints if fingerprints[name] != main_fingerprints[name]
    ]
    table_rows, figure_frames = [], []
    for name in recomputed_tables:
        main = open_dataset(home, city, name, compute_settings)
        other = replace(
            open_dataset(variant.home, city, name, compute_settings), engine=main.engine
        )
        new_row_count = _count_unmatched_rows(main, other)
        if new_row_count or main.row_count != other.row_count:
            table_rows.append((name, main.row_count, other.row_count, new_row_count))
            if name in FIGURE_EXPRESSIONS:
                figure_frames.append(_compare_figures(main, other))
    yield (
        f"{city}: {variant.name} recomputed {len(recomputed_tables)} of {len(fingerprints)} "
        f"tables, and {len(table_rows)} of them differ from the main results.\n"
    )
    if table_rows:
        yield _format_table(pd.DataFrame(table_rows, columns=["Table", *HEADINGS, "New rows"]))
    if figure_frames and len(figures := pd.concat(figure_frames)):
        yield _format_table(figures)
    main_notes = read_notes(open_store(home), city)
    yield from (
        note for note in read_notes(open_store(variant.home), city) if note not in main_notes
    )
    if table_rows:
        is_plain = variant.name.isidentifier()
        schema = variant.name if is_plain else quote_identifier(variant.name)
        yield f"`urban sql` has its tables beside the main ones, as in {schema}.{table_rows[0][0]}"


def _count_unmatched_rows(main: Dataset, other: Dataset) -> int:
    """Count the rows of `other` that have no equal in `main`."""
    key_columns = ["date"] if main.dates else []
    columns = ", ".join(map(quote_identifier, [*key_columns, *main.schema.names]))
    if not (main.row_count and other.row_count):
        return other.row_count
    sql = f"""
        SELECT count(*) AS row_count FROM (
            SELECT hash({columns}) FROM other EXCEPT ALL SELECT hash({columns}) FROM {main.name}
        )
    """
    return int(main.query(sql, other=other).row_count.item())


def _compare_figures(main: Dataset, other: Dataset) -> pd.DataFrame:
    """Return the rows of `FIGURE_EXPRESSIONS` whose values differ."""
    sql = f"""
        FROM (SELECT {FIGURE_EXPRESSIONS[main.name]} FROM {main.name} GROUP BY 1)
        AS figures(label, value)
    """
    before, after = (
        rows.query(sql).set_index("label").value.astype(float).dropna() for rows in (main, other)
    )
    figures = pd.DataFrame(dict(zip(HEADINGS, (before, after), strict=True))).sort_index()
    before, after = (figures[heading] for heading in HEADINGS)
    changes = (after / before.where(before != 0) - 1).map("{:+z.1%}".format, na_action="ignore")
    return figures.assign(Change=changes)[~np.isclose(before, after)].reset_index(names="Figure")


def _format_table(rows: pd.DataFrame) -> str:
    """Align the first column to the left, and the others to the right."""
    cells = pd.DataFrame([rows.columns, *rows.map(_format_value).to_numpy()])
    widths = cells.map(len).max()
    lines = (
        "  ".join([label.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=True)])
        for label, *values in cells.to_numpy()
    )
    return "\n".join([*lines, ""])


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return "".join(filter(str.isprintable, value))
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
