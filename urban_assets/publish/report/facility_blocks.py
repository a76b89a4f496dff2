"""The phrases, map views and tables of facilities that the report and `urban whatif` share."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from urban_assets.geo.gazetteer import format_place
from urban_assets.geo.squares import Squares
from urban_assets.publish.page import maps, palette
from urban_assets.publish.page.basemap import Basemap, get_venue_names
from urban_assets.publish.page.blocks import TableBlock, View
from urban_assets.publish.report.formatting import format_list
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

SQUARE_SIDES_M = 100, 200, 400, 800, 1600
MAX_SQUARE_COUNT = 25_000
TIME_PHRASES = {
    "walk": N_("{minutes:g} minutes on foot"),
    "bike": N_("{minutes:g} minutes by bike"),
    "drive": N_("{minutes:g} minutes by car"),
}
TRANSLATED_FACILITIES = {
    *(N_("library"), N_("school"), N_("kindergarten"), N_("clinic"), N_("hospital")),
    *(N_("pharmacy"), N_("park"), N_("gym"), N_("museum"), N_("supermarket")),
}


def format_target(facility: str, minutes: float, travel_mode: str) -> dict[str, str]:
    """Return the fields `facility` and `time` of a sentence."""
    name = _(facility) if facility in TRANSLATED_FACILITIES else facility.replace("_", " ")
    return {"facility": name, "time": _(TIME_PHRASES[travel_mode], minutes=minutes)}


def format_places(names: Iterable[str]) -> str:
    return format_list(list(map(format_place, names)))


def describe_travel_model(travel_model: str) -> str:
    if travel_model == "streets":
        return _("Times follow the streets, and include the walk to and from the street.")
    return _(
        "No streets were given, so a route is taken as 1.3 times the straight line, even across "
        "water. By default, walking covers 80 m a minute."
    )


def build_mean_view(
    cells: pd.DataFrame, values: ArrayLike, classes: palette.ColourClasses, unit: str
) -> View:
    """Colour squares by the population-weighted mean of `values`, which has one for each cell.

    Cells that already have a `side_m` above the smallest are drawn as they are, largest first.
    """
    rows = cells.assign(value=np.asarray(values, float)).dropna(subset="value")
    if "side_m" in rows and (rows.side_m > SQUARE_SIDES_M[0]).any():
        rows = rows.sort_values("side_m", ascending=False, kind="stable")
        return maps.build_cell_view(rows.lon, rows.lat, rows.value, rows.side_m, classes, unit)
    for squares in map(Squares, SQUARE_SIDES_M):
        codes, indices = np.unique(squares.locate_points(rows.lon, rows.lat), return_inverse=True)
        if len(codes) <= MAX_SQUARE_COUNT:
            break
    means = np.bincount(indices, rows.value * rows.population) / np.bincount(
        indices, rows.population
    )
    return maps.build_cell_view(*squares.get_centres(codes), means, squares.side_m, classes, unit)


def build_venue_view(venues: pd.DataFrame) -> View:
    return maps.build_dot_view(venues.lon, venues.lat, _("Existing"), names=get_venue_names(venues))


def build_site_table(sites: pd.DataFrame, basemap: Basemap) -> TableBlock:
    """`sites` has the columns of `facility_sites`."""
    locations = basemap.describe_locations(sites.lon, sites.lat)
    rows = [
        [
            str(site.rank),
            location,
            format_places(site.served_places.split("; ")) if pd.notna(site.served_places) else "",
            f"{site.added_population:,.0f}",
            f"{site.served_population:,.0f}",
        ]
        for site, location in zip(sites.itertuples(), locations, strict=True)
    ]
    header = [_("Site"), _("Where"), _("Serves"), _("Newly in range"), _("Nearest for")]
    caption = _("In people. Those newly in range are counted with the sites above already open.")
    return TableBlock(_("The sites"), caption, header, rows, text_columns=3, wide=True)
