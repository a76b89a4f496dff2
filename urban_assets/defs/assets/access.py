"""Access to facilities, and proposed sites."""

import dagster as dg

from urban_assets.access.workflow import INPUT_NAMES, build_city_tables
from urban_assets.defs.declarations import Outputs, declare_tables, read_window, yield_outputs
from urban_assets.defs.resources import CityResource
from urban_assets.planner.windows import Window
from urban_assets.tables.access import OUTPUT_TABLES
from urban_resources.dataset import Dataset
from urban_resources.deferred import defer


@dg.multi_asset(
    **declare_tables(*OUTPUT_TABLES, settings=["facilities", "categories"], version=2),
    ins={
        **{name: dg.AssetIn(dagster_type=Dataset) for name in INPUT_NAMES},
        "raw_checkins": read_window(Window.HISTORY),
        "user_anchors": read_window(Window.BASELINE),
        "uaim_predictions": read_window(Window.BASELINE),
    },
)
def facility_access(
    raw_checkins: Dataset,
    user_anchors: Dataset,
    uaim_predictions: Dataset,
    city: CityResource,
    **datasets: Dataset,
) -> Outputs:
    """Travel times and catchment scores for each kind of facility, and where to add more."""
    datasets |= {traces.name: traces for traces in (raw_checkins, user_anchors, uaim_predictions)}
    options = city.settings.facilities, city.settings.categories
    yield from yield_outputs(defer(build_city_tables, datasets, *options))
