"""The tables `rejected_rows` and `data_quality`."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.geo.land_cover import LandCover
from urban_assets.ingest.cells import split_overridden_cells
from urban_assets.ingest.input_checks import Finding, check_days, check_files, check_land_use
from urban_assets.landing.ledger import DAILY_SOURCES, SOURCES
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.tables.inputs import REJECTED_ROWS
from urban_resources.buckets import ALL_BUCKETS
from urban_resources.dataset import Dataset

SAMPLED_STAY_COUNT = 50_000


def build_rejected_rows(
    reader: StagedReader,
    signalling_tally: Dataset,
    checkin_tally: Dataset,
    unmapped_categories: Dataset,
    survey_trips: Dataset,
) -> pa.Table:
    """Return every row of a live version that is in no table, with the reason."""
    counts = signalling_tally.query(
        """
        SELECT source, file, NULL::BIGINT AS row, reason, sum(rows)::BIGINT AS repeats FROM (
            SELECT 'signalling' AS source, file, outcome AS reason, rows FROM signalling_tally
            UNION ALL SELECT 'checkins', file, outcome, rows FROM checkin_tally
            UNION ALL SELECT source, file, 'unmapped_class', rows FROM unmapped_categories
                WHERE source = 'landuse'
        ) WHERE reason <> 'kept' GROUP BY ALL ORDER BY ALL
        """,
        checkin_tally=checkin_tally,
        unmapped_categories=unmapped_categories,
    )
    tables = [
        _fill_columns(rows, source)
        for source in SOURCES
        for rows in _read_rejected_rows(reader, source)
    ]
    if len(surveys := reader.read_undated("surveys")[0]):
        is_matched = pc.field("file").isin(survey_trips.to_arrow(["file"])["file"].unique())
        rows = surveys.filter(pc.field("origin").is_valid() & ~is_matched).select(["file", "row"])
        rows = rows.append_column("reason", pa.repeat("unknown_zone", len(rows)))
        tables.append(_fill_columns(rows, "surveys"))
    return pa.concat_tables([pa.Table.from_pandas(counts, REJECTED_ROWS.schema), *tables])


def _read_rejected_rows(reader: StagedReader, source: str) -> Iterator[pa.Table]:
    for version in reader.ledger.get_live_versions(source):
        yield from reader.read_parts(version, version.staged.rejected_parts)
        for reason, row_count in (
            ("erased", version.erased_row_count),
            ("expired", version.expired_row_count),
            ("superseded", version.staged.superseded_row_count),
        ):
            if row_count:
                yield pa.table({"file": [version.file], "reason": [reason], "repeats": [row_count]})
    if source not in (*DAILY_SOURCES, "osm"):  # An extract has no duplicates, and is slow to read.
        distinct_rows, duplicate_rows = reader.read_undated(source)
        overridden_rows = (
            split_overridden_cells(distinct_rows)[1] if source == "cells" else pa.table({})
        )
        for reason, rows in (("duplicate", duplicate_rows), ("cell_given_again", overridden_rows)):
            if len(rows):
                yield rows.select(["file", "row"]).append_column("reason", [[reason] * len(rows)])


def _fill_columns(rows: pa.Table, source: str) -> pa.Table:
    defaults = {"source": source, "row": None, "repeats": 1}
    columns = [
        rows[name] if name in rows.column_names else pa.repeat(defaults[name], len(rows))
        for name in REJECTED_ROWS.columns
    ]
    return pa.table(columns, list(REJECTED_ROWS.columns)).cast(REJECTED_ROWS.schema)


def build_data_quality(
    signalling_tally: Dataset,
    checkin_tally: Dataset,
    input_files: Dataset,
    rejected_rows: Dataset,
    land_cover: Dataset,
    stay_chains: Dataset,
) -> pd.DataFrame:
    """Return the failed checks of the input. `stay_chains` holds the baseline's dates."""
    files = rejected_rows.query(
        """
        WITH reasons AS (
            SELECT source, file, reason, sum(repeats) AS n,
                   reason IN ('superseded', 'expired', 'total_row') AS is_expected
            FROM rejected_rows GROUP BY ALL
        ), totals AS (
            SELECT source, file, sum(rows) AS rows FROM input_files
            WHERE state = 'live' GROUP BY ALL
        )
        SELECT source, file, sum(n) FILTER (NOT is_expected)::BIGINT AS rejected,
               first(reason ORDER BY is_expected, n DESC, reason) AS reason,
               (any_value(rows) - coalesce(sum(n) FILTER (is_expected), 0))::BIGINT AS rows
        FROM reasons JOIN totals USING (source, file)
        GROUP BY source, file HAVING NOT bool_and(is_expected) ORDER BY source, file
        """,
        input_files=input_files,
    )
    findings = list(check_files(files))
    for source, tally in zip(DAILY_SOURCES, (signalling_tally, checkin_tally), strict=True):
        if tally.row_count:
            findings += check_days(source, tally.to_pandas(["date", "hour", "outcome", "rows"]))
    if land_cover.row_count and stay_chains.row_count:
        buckets = ALL_BUCKETS.split(stay_chains.row_count // SAMPLED_STAY_COUNT)[0]
        stays = stay_chains.select_buckets(buckets).to_pandas(["lon", "lat", "radius_m"])
        shares = land_cover.load_cached(LandCover.from_frame).compute_shares(*stays.to_numpy().T)
        findings += check_land_use(float(shares.any(axis=1).mean()))
    return pd.DataFrame(findings, columns=Finding._fields)
