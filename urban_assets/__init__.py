"""Who goes where, when and why, from mobile signalling and check-ins.

This is the public API. Each name is imported on first access, so that `import urban_assets` loads
no third-party library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES_BY_MODULE = {
    "ingest.api": """read_signalling read_cells read_checkins read_labels read_land_use read_venues
        read_zones read_streets read_extract read_areas read_candidates read_surveys""",
    "mobility.api": "find_stays find_anchors find_stay_places find_trips",
    "activity.api": "infer_purposes fit_purpose_priors",
    "travel.api": "find_linked_trips find_tours find_activity_chains find_segments",
    "travel.indicator_api": "compare_periods compare_with_survey calibrate_trips",
    "culture.api": """TLDA find_activity_centres estimate_kernels Kernels compute_dsr_grids
        compute_access rank_sites""",
    "access.population_api": "spread_population",
    "access.api": """compute_travel_times compute_facility_access estimate_facility_demand
        propose_facility_sites""",
    "running": "run",
    "querying": "query",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

if TYPE_CHECKING:
    from urban_assets.access.api import *  # noqa: F403
    from urban_assets.access.population_api import *  # noqa: F403
    from urban_assets.activity.api import *  # noqa: F403
    from urban_assets.culture.api import *  # noqa: F403
    from urban_assets.ingest.api import *  # noqa: F403
    from urban_assets.mobility.api import *  # noqa: F403
    from urban_assets.querying import query as query
    from urban_assets.running import run as run
    from urban_assets.travel.api import *  # noqa: F403
    from urban_assets.travel.indicator_api import *  # noqa: F403
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
