"""From cultural visits to proposed sites. Each asset spans the city's whole period."""

import dagster as dg

from urban_assets.culture import workflow
from urban_assets.culture.site_cells import SiteLayers
from urban_assets.defs.declarations import Outputs, declare_table, declare_tables, yield_outputs
from urban_assets.defs.resources import CityResource
from urban_assets.tables import culture as tables
from urban_resources.dataset import Dataset
from urban_resources.deferred import Deferred, defer

BYTES_PER_FAN_PLACE = 400
FAN_TABLES = tables.FAN_VISITS, tables.FAN_PLACES, tables.CULTURAL_VENUES, tables.CULTURE_SOURCE

SOURCES = ["checkins", "signalling"]


@dg.multi_asset(
    **declare_tables(
        *FAN_TABLES, requires=SOURCES, settings=["categories", "culture.fans"], version=2
    )
)
def fan_visits(
    raw_checkins: Dataset, uaim_predictions: Dataset, venues: Dataset, city: CityResource
) -> Outputs:
    """Cultural venues, and the fans who visit them: by check-ins, or else by stays near them."""
    settings, inputs = city.settings, (raw_checkins, uaim_predictions, venues.to_pandas())
    options = settings.categories, settings.culture.fans, settings.timezone
    yield from yield_outputs(defer(workflow.build_fan_tables, *inputs, *options))


@dg.multi_asset(
    **declare_tables(
        *workflow.PATTERN_TABLES, requires=SOURCES, settings=["seed", "culture.patterns"], version=2
    )
)
def tlda_patterns(
    fan_visits: Dataset, culture_source: Dataset, cultural_venues: Dataset, city: CityResource
) -> Outputs:
    """Cultural patterns by temporal LDA: which fans go to which kinds of venue, and when."""
    settings = city.settings
    frames = fan_visits.to_pandas(), culture_source.to_pandas(), cultural_venues.to_pandas()
    options = settings.culture.patterns, settings.timezone, settings.seed, city.engine.cluster.map
    yield from yield_outputs(defer(workflow.build_pattern_tables, *frames, *options))


@dg.asset(**declare_table(tables.POPTICS_CENTRES, requires=SOURCES, settings=["culture.centres"]))
def poptics_centres(fan_places: Dataset, city: CityResource) -> Deferred:
    """Each fan's centres of activity, by POPTICS over everywhere they went."""
    settings = city.settings.culture.centres
    centres = defer(
        lambda rows: workflow.build_centre_tables(rows.to_pandas(), settings), fan_places
    )
    return centres.split_by_memory(fan_places, BYTES_PER_FAN_PLACE)


@dg.multi_asset(
    **declare_tables(
        *workflow.KERNEL_TABLES, requires=SOURCES, settings=["seed", "culture.grid.cell_m"]
    )
)
def demand_kernels(
    fan_visits: Dataset,
    cultural_venues: Dataset,
    tlda_patterns: Dataset,
    user_patterns: Dataset,
    poptics_centres: Dataset,
    culture_source: Dataset,
    city: CityResource,
) -> Outputs:
    """Each fan's demand and each venue's supply as Gaussians, and a test of their ratio."""
    visits = fan_visits.to_pandas(), cultural_venues.to_pandas()
    fans = tlda_patterns.to_pandas(), user_patterns.to_pandas(), poptics_centres.to_pandas()
    sample_weight = culture_source.to_pandas().sample_weight.item()
    options = city.settings.culture.grid.cell_m, city.settings.seed, sample_weight
    yield from yield_outputs(defer(workflow.build_kernel_tables, *visits, *fans, *options))


@dg.asset(**declare_table(tables.DSR_GRIDS, requires=SOURCES, settings=["culture.grid"]))
def dsr_grids(demand_kernels: Dataset, supply_kernels: Dataset, city: CityResource) -> Deferred:
    """Each pattern's demand, supply and their ratio, cell by cell."""
    kernels = demand_kernels.to_pandas(), supply_kernels.to_pandas()
    return defer(workflow.build_grid_tables, *kernels, city.settings.culture.grid)


@dg.multi_asset(
    **declare_tables(
        *workflow.SITE_TABLES,
        requires=SOURCES,
        settings=["seed", "culture.grid.cell_m", "culture.sites"],
        version=3,
    ),
    ins={name: dg.AssetIn(dagster_type=Dataset) for name in SiteLayers._fields},
)
def site_priorities(
    demand_kernels: Dataset,
    supply_kernels: Dataset,
    fan_places: Dataset,
    city: CityResource,
    **layers: Dataset,
) -> Outputs:
    """For each pattern, the new sites on allowed land that would serve most of its unmet demand."""
    frames = demand_kernels.to_pandas(), supply_kernels.to_pandas(), fan_places.to_pandas()
    settings, geography = city.settings, SiteLayers.from_datasets(layers)
    options = settings.culture.sites, settings.culture.grid.cell_m, settings.seed
    yield from yield_outputs(defer(workflow.build_site_tables, *frames, geography, *options))
