"""Where each site is and whom it serves, as fields and as a sentence."""

import pandas as pd

from urban_assets.access.geography import Geography
from urban_assets.access.model import FacilityModel
from urban_assets.geo.gazetteer import format_place
from urban_assets.geo.plane import FloatArray
from urban_assets.settings.access import FacilitySettings

SERVED_PLACE_COUNT = 3
MIN_SERVED_PLACE_SHARE = 0.1
MODE_PHRASES = {"walk": "on foot", "bike": "by bike", "drive": "by car"}


def describe_openings(
    model: FacilityModel, geography: Geography, sites: pd.DataFrame, settings: FacilitySettings
) -> tuple[pd.DataFrame, FloatArray]:
    """Return `sites` with where each is and whom it serves, and the cells' new minutes."""
    openings = model.open_sites(sites)
    cell_places = geography.name_places(model.cells)
    served_places = []
    for cells in openings.served_cells:
        totals = model.cells.population.iloc[cells].groupby(cell_places.iloc[cells]).sum()
        totals = totals[totals >= MIN_SERVED_PLACE_SHARE * totals.sum()]
        served_places.append("; ".join(map(str, totals.nlargest(SERVED_PLACE_COUNT).index)) or None)
    sites = geography.name_sites(sites.reset_index(drop=True)).join(openings.sites)
    sites["served_places"] = served_places
    if "people" in model.cells:
        people = model.cells.people
        sites["people"] = [people.iloc[cells].sum(min_count=1) for cells in openings.served_cells]
    sites["description"] = [_describe_site(site, settings) for _, site in sites.iterrows()]
    return sites, openings.minutes


def _describe_site(site: pd.Series, settings: FacilitySettings) -> str:
    names = site[["street", "neighbourhood"]].dropna().tolist()
    if names:
        location = f"{'On' if pd.notna(site.street) else 'In'} {', '.join(names)}"
    elif pd.notna(site.zone_id):
        location = f"In zone {site.zone_id}"
    else:
        location = f"At {site.lat:.4f}, {site.lon:.4f}"
    places = ""
    if pd.notna(site.served_places):
        served_places = map(format_place, site.served_places.split("; "))
        places = f", many of them in {' and '.join(served_places)}"
    return (
        f"{location}. It brings {site.added_population:,.0f} more people within "
        f"{settings.max_travel_minutes:g} minutes {MODE_PHRASES[settings.travel_mode]}, and is the "
        f"nearest for {site.served_population:,.0f}{places}."
    )
