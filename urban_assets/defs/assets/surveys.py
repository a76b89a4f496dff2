"""The assets of survey totals."""

import dagster as dg

from urban_assets.defs.declarations import Outputs, declare_tables, read_files, yield_outputs
from urban_assets.ingest.surveys.tables import build_survey_tables
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.tables import surveys as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import defer


@dg.multi_asset(
    **declare_tables(tables.SURVEY_TRIPS, tables.SURVEY_SHARES, requires=["surveys"]),
    ins={"input_files": read_files("surveys")},
)
def survey_trips(input_files: StagedReader, zones: Dataset) -> Outputs:
    """The trips between zones and the shares of purposes in `surveys/`."""
    rows, zone_ids = (
        input_files.read_undated("surveys")[0],
        zones.to_pandas(["zone_id", "attributes"]),
    )
    yield from yield_outputs(defer(build_survey_tables, rows, zone_ids))
