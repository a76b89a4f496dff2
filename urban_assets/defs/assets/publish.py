"""The private report and the releases."""

import dagster as dg

from urban_assets.defs.declarations import declare_table
from urban_assets.defs.resources import CityResource
from urban_assets.publish.figures import list_input_settings, list_input_tables
from urban_assets.publish.subjects import load_subjects
from urban_assets.tables.publish import PUBLISHED_FILES
from urban_resources.dataset import Dataset
from urban_resources.deferred import Deferred, defer

VERSION = 5 + sum(subject.version for subject in load_subjects().values())


@dg.asset(
    **declare_table(PUBLISHED_FILES, settings=list_input_settings(), version=VERSION),
    ins={table.name: dg.AssetIn(dagster_type=Dataset) for table in list_input_tables()},
)
def published_files(city: CityResource, **datasets: Dataset) -> Deferred:
    """The private report of all dates, and the releases, which pass disclosure control."""
    from urban_assets.landing.release_builder import publish_city  # Its libraries load slowly.

    city.check_inputs_current("published_files")  # A release is permanent.
    return defer(publish_city, city.home, city.name, city.settings, datasets)
