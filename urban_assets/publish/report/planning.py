"""The section on cultural demand, supply and proposed sites, and the appendix on their test."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import maps
from urban_assets.publish.page.basemap import TAIL_SHARE, Basemap, get_venue_names
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, View, Views
from urban_assets.publish.page.layers import Bounds
from urban_assets.publish.page.palette import OFF_SCALE, YELLOW_BLUE, YELLOW_BROWN, ColourClasses
from urban_assets.publish.report.basemap import is_inhabited
from urban_assets.publish.report.formatting import (
    describe_suppression,
    format_count,
    format_percent,
)
from urban_assets.publish.report.missing import explain_missing_patterns
from urban_assets.publish.report.patterns import get_pattern_labels, get_pattern_names
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

RATIO_CLASSES = {
    0: ("#4575b4", N_("Under half")),
    0.5: ("#91bfdb", N_("25 to 50% fewer")),
    0.75: ("#d5ebf5", N_("10 to 25% fewer")),
    0.9: ("#ffffdf", N_("About average")),
    1.1: ("#fee090", N_("10 to 30% more")),
    1.3: ("#fc8d59", N_("30 to 100% more")),
    2: ("#d73027", N_("Over twice")),
    OFF_SCALE: ("#67001f", N_("No venue near")),
}
"""The colour and label of each class, by its lower edge."""
MAX_LISTED_SITES = 18
VENUE_COLOUR = "#5b3794"
MIN_CATEGORY_SHARE = 0.1
"""A pattern's map shows the existing venues of the categories with at least this share of it."""


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("Cultural venues"), Question.SITES
    if not (labels := get_pattern_labels(publication)):
        yield Section(title, question=question, missing=explain_missing_patterns(publication))
        return
    # A pattern may have a map, sites or a test while its name is suppressed.
    for name in "surfaces", "sites", "validation":
        patterns = set(publication.get_rows(name).get("pattern", []))
        labels = {pattern: _("Pattern {number}", number=pattern) for pattern in patterns} | labels
    if publication.has_rows("validation"):
        yield _build_validation_section(publication.get_rows("validation"), labels)
    sites = publication.get_rows("sites")
    if not basemap or not (len(sites) or publication.has_rows("surfaces")):
        yield Section(title, question=question, missing=explain_missing_patterns(publication))
        return
    findings, headlines = [], []
    if len(sites):
        sites = sites.sort_values(["rank", "gain"], ascending=[True, False], kind="stable")
        sites["location"] = basemap.describe_locations(sites["lon"], sites["lat"])
        findings.append(_describe_best_site(publication, sites.iloc[0]))
        headlines.append((str(len(sites)), _("proposed cultural sites")))
    blocks: list[Figure | TableBlock] = [_build_surface_map(publication, basemap, sites, labels)]
    if len(sites):
        blocks.append(_build_site_table(sites, labels))
    paragraphs = list(_describe_method(publication))
    yield Section(title, paragraphs, blocks, findings, headlines, question, order=60)


def _describe_method(publication: Publication) -> Iterator[str]:
    yield _(
        "Demand spreads each fan around the places where they spend their days, and supply spreads "
        "each venue over the distance that its visitors travel. Where the ratio is high, fans have "
        "few venues nearby. Fans are not a cross-section of the city."
    )
    if "venues" not in publication.metadata.sources:
        yield _("Only venues with a check-in are known, so supply is understated.")
    if publication.min_people > 1:
        yield _(
            "A site is shown only if it would serve {count} or more fans to a like degree, so a "
            "better one for a few fans may be missing. The smallest patterns get neither sites nor "
            "a map.",
            count=publication.min_people,
        )


def _build_surface_map(
    publication: Publication, basemap: Basemap, sites: pd.DataFrame, labels: dict[int, str]
) -> Figure:
    """Return a view for each pattern and layer, starting with the pattern of the first site."""
    cells, cell_m = publication.get_rows("surfaces"), publication.metadata.cell_m
    if len(cells):
        totals = cells.groupby("pattern")[["demand", "supply"]].transform("sum")
        ratio = cells["dsr"] * totals["supply"] / totals["demand"]
        cells["ratio"] = ratio.mask(cells["unserved"], OFF_SCALE).mask(cells["low_evidence"])
        cells = cells[is_inhabited(publication, cells["lon"], cells["lat"])]
    views: Views = {}
    for pattern in dict.fromkeys([*sites.get("pattern", []), *cells.get("pattern", [])]):
        overlay = _build_venue_view(publication, basemap, pattern)
        if len(pattern_sites := sites[sites["pattern"] == pattern] if len(sites) else sites):
            overlay += maps.build_marker_view(
                *(pattern_sites["lon"], pattern_sites["lat"], pattern_sites["rank"].astype(str)),
                name=_("Proposed site, by rank"),
                names=pattern_sites["location"],
            )
        layers = {_("Proposed sites"): View()}
        if len(cells) and len(rows := cells[cells["pattern"] == pattern]):
            layers = _build_surface_views(rows, cell_m)
            overlay += _focus_on_demand(rows, pattern_sites)
        views |= {(labels[pattern], name): layer + overlay for name, layer in layers.items()}
    caption = _(
        "Red is short of venues and blue is well served, on {side} m cells. Blank cells have too "
        "few fans to say.",
        side=f"{cell_m:g}",
    )
    if publication.min_people > 1:
        caption += " " + _(
            "Where fans or visitors are few, they are spread more widely than in the analysis."
        )
    caption += describe_suppression(publication.tables["surfaces"], _("fans"))
    title, controls = _("Demand, supply and proposed sites"), [_("Pattern"), _("Layer")]
    return basemap.build_figure(title, caption, views, controls, preview=True, featured=True)


def _focus_on_demand(cells: pd.DataFrame, sites: pd.DataFrame) -> View:
    """Open the map on most of the demand, and on all the `sites`."""
    bounds = Bounds.from_points(cells["lon"], cells["lat"], cells["demand"], TAIL_SHARE)
    lon = [bounds.west, bounds.east, *sites.get("lon", [])]
    return maps.focus_on(lon, [bounds.south, bounds.north, *sites.get("lat", [])])


def _build_surface_views(cells: pd.DataFrame, cell_m: float) -> dict[str, View]:
    colours, labels = zip(*RATIO_CLASSES.values(), strict=True)
    layers = {
        _("Demand-supply ratio"): (
            cells["ratio"],
            ColourClasses(list(RATIO_CLASSES), colours, list(map(_, labels))),
            _("Fans per venue, against the average"),
        ),
        _("Demand"): (
            cells["demand"],
            ColourClasses.build_sequential(cells["demand"], YELLOW_BROWN),
            _("Fans per km²"),
        ),
        _("Supply"): (
            cells["supply"],
            ColourClasses.build_sequential(cells["supply"], YELLOW_BLUE),
            _("Venues per km²"),
        ),
    }
    return {
        name: maps.build_cell_view(cells["lon"], cells["lat"], values, cell_m, classes, unit)
        for name, (values, classes, unit) in layers.items()
    }


def _build_venue_view(publication: Publication, basemap: Basemap, pattern: int) -> View:
    """Draw the listed venues of the pattern's main categories. Check-ins are never their source."""
    if not publication.has_rows("categories"):
        return View()
    categories, venues = publication.get_rows("categories"), basemap.frames["venues"]
    is_main = (categories["pattern"] == pattern) & (categories["share"] >= MIN_CATEGORY_SHARE)
    venues = venues[np.isin(venues["category"], categories["category"][is_main])]
    return maps.build_dot_view(
        venues["lon"], venues["lat"], _("Existing venue"), VENUE_COLOUR, get_venue_names(venues)
    )


def _build_site_table(sites: pd.DataFrame, labels: dict[int, str]) -> TableBlock:
    columns = {
        _("Pattern"): sites["pattern"].map(labels),
        _("Location"): sites["location"],
        _("Rank"): sites["rank"].astype(str),
        _("Latitude"): sites["lat"].map("{:.3f}".format),
        _("Longitude"): sites["lon"].map("{:.3f}".format),
        _("Reach in km"): (sites["reach_m"] / 1000).map(format_count),
        _("Unmet demand"): sites["gain"].map(format_count),
        _("Stability"): sites["stability"].map(format_percent),
    }
    if "people" in sites:  # Only the private report has this column.
        columns[_("Fans behind it")] = sites["people"].map(format_count)
    caption = _(
        "Each site is the best for its pattern once those ranked above it are built. Sites bring "
        "a venue nearer, and the ratio shows crowding, so one may lie in a blue area. It marks an "
        "area about as wide as its reach, not a plot. Unmet demand is that which it would serve, "
        "in fans. Stability is how often a site within reach is chosen again when the fans are "
        "resampled."
    )
    if len(sites) > MAX_LISTED_SITES:
        caption += " " + _(
            "Rows shown: {shown} of {count}.", shown=MAX_LISTED_SITES, count=len(sites)
        )
    rows = pd.DataFrame(columns)[:MAX_LISTED_SITES].to_numpy().tolist()
    return TableBlock(_("Ranked sites"), caption, list(columns), rows, text_columns=2, wide=True)


def _describe_best_site(publication: Publication, site: pd.Series) -> str:
    fallback_name = _("Pattern {number}", number=site["pattern"])
    return _(
        "A new venue for “{name}” would do most good within about {reach} km of {location}. That "
        "area is chosen again in {share} of resamples of the fans.",
        name=get_pattern_names(publication).get(site["pattern"], fallback_name),
        reach=format_count(site["reach_m"] / 1000),
        location=site["location"],
        share=format_percent(site["stability"]),
    )


def _build_validation_section(rows: pd.DataFrame, labels: dict[int, str]) -> Section:
    table_rows = [
        [
            labels[row.pattern],
            _("Yes") if row.holds else _("No"),
            f"{row.correlation:+.2f}",
            _("{low} to {high}", low=f"{row.null_low:+.2f}", high=f"{row.null_high:+.2f}"),
        ]
        for row in rows.itertuples()
    ]
    caption = _(
        "If the ratio marks a real shortage, fans who live where it is high travel further. Each "
        "fan is tested on a map made without them. The range holds 95% of the correlations found "
        "when fans' places are shuffled. A yes is above that range, and clearly above zero."
    )
    header = [_("Pattern"), _("Beyond chance"), _("Rank correlation"), _("Range by chance")]
    finding = _(
        "A shortage of cultural venues nearby goes with longer journeys in {count} of {total} "
        "patterns.",
        count=rows["holds"].sum(),
        total=len(rows),
    )
    if rows["holds"].mean() <= 0.5:
        finding += " " + _("So treat their sites as leads to check on the ground.")
    title = _("Does a high ratio mean longer journeys?")
    table = TableBlock(title, caption, header, table_rows, text_columns=2, wide=True)
    return Section(_("A test of the cultural maps"), blocks=[table], findings=[finding], order=46)
