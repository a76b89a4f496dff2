"""From the inbox to the raw tables, and the audit of what was not kept."""

import dagster as dg

from urban_assets.defs.declarations import (
    Outputs,
    declare_table,
    declare_tables,
    read_files,
    read_window,
    yield_outputs,
)
from urban_assets.defs.resources import CityResource
from urban_assets.landing import audit_tables, raw_tables
from urban_assets.landing.ledger import SOURCES
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.planner.windows import Window
from urban_assets.tables import inputs as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import PARTITION_DATE, USER_BUCKETS, Deferred, defer


@dg.asset(**declare_table(tables.INPUT_FILES, version=4))
def input_files(city: CityResource) -> Deferred:
    """Ingests new files from the inbox, and lists every version of every file."""
    return defer(raw_tables.build_input_files, city.ingest_inbox())


@dg.asset(
    **declare_table(tables.CELLS, requires=["cells"], version=2),
    ins={"input_files": read_files("cells")},
)
def cells(input_files: StagedReader) -> Deferred:
    """The position of each cell, by period and operator."""
    return defer(raw_tables.build_cells, input_files)


@dg.asset(
    **declare_table(tables.LABELS, requires=["labels"], version=2),
    ins={"input_files": read_files("labels")},
)
def labels(input_files: StagedReader) -> Deferred:
    """The purposes given in `labels/`."""
    return defer(raw_tables.build_labels, input_files)


@dg.multi_asset(
    **declare_tables(*raw_tables.RECORD_TABLES["signalling"], requires=["signalling"], version=2),
    ins={"input_files": read_files("signalling")},
)
def raw_mps(input_files: StagedReader, cells: Dataset, city: CityResource) -> Outputs:
    """A date's signalling from all live files: located by cell, in order, without duplicates."""
    yield from yield_outputs(_defer_records(input_files, "signalling", city, cells))


@dg.multi_asset(
    **declare_tables(*raw_tables.RECORD_TABLES["checkins"], requires=["checkins"], version=2),
    ins={"input_files": read_files("checkins")},
)
def raw_checkins(input_files: StagedReader, venues: Dataset, city: CityResource) -> Outputs:
    """A date's check-ins, completed from `venues`, in order, without duplicates."""
    yield from yield_outputs(_defer_records(input_files, "checkins", city, venues))


@dg.asset(**declare_table(tables.REJECTED_ROWS), ins={"input_files": read_files(*SOURCES)})
def rejected_rows(
    input_files: StagedReader,
    signalling_tally: Dataset,
    checkin_tally: Dataset,
    unmapped_categories: Dataset,
    survey_trips: Dataset,
) -> Deferred:
    """Every row of a live file that is in no table, with the reason."""
    datasets = signalling_tally, checkin_tally, unmapped_categories, survey_trips
    return defer(audit_tables.build_rejected_rows, input_files, *datasets)


@dg.asset(
    **declare_table(tables.DATA_QUALITY, version=2),
    ins={"stay_chains": read_window(Window.BASELINE)},
)
def data_quality(
    signalling_tally: Dataset,
    checkin_tally: Dataset,
    input_files: Dataset,
    rejected_rows: Dataset,
    land_cover: Dataset,
    stay_chains: Dataset,
) -> Deferred:
    """Volume against earlier days, outages, unknown cells, rejected rows and land-use coverage."""
    datasets = signalling_tally, checkin_tally, input_files, rejected_rows, land_cover, stay_chains
    return defer(audit_tables.build_data_quality, *datasets)


def _defer_records(
    files: StagedReader, source: str, city: CityResource, lookup: Dataset
) -> Deferred:
    timezone = city.settings.timezone
    return defer(
        raw_tables.build_records, files, source, PARTITION_DATE, timezone, USER_BUCKETS, lookup
    ).split_users(raw_tables.split_staged_rows, files.ledger, source, PARTITION_DATE, city.engine)
