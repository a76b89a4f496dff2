"""Who lacks each kind of facility, and where to build more."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts, maps, palette
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, View, Views
from urban_assets.publish.report import facility_blocks
from urban_assets.publish.report.formatting import format_count, format_percent
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

TARGET_MULTIPLES = 0, 1 / 3, 2 / 3, 1, 1.5, 2
TIME_COLOURS = "#35978f", "#74c4b4", "#b8e3d6", "#fee090", "#f8a055", "#d7402b", "#6b2d5c"
MAX_PLACE_ROWS = 10
MAX_SITE_ROWS = 20
MAX_CLOSE_UPS = 10
POPULATION_NOTES = {
    "census": N_("People are the zones' populations, spread over their inhabited land."),
    "census_daytime": N_("People are the zones' daytime populations."),
    "homes": N_("People are counted at the homes that signalling shows."),
    "signalling_daytime": N_("People are counted where signalling shows them by day."),
    "estimate": N_("The population is an estimate from buildings and land use, not a census."),
}
OBJECTIVE_NOTES = {
    "coverage": N_("The sites are chosen together, to bring the most people within {time}."),
    "travel": N_("The sites are chosen together, to save the most travel time."),
    "worst_served": N_(
        "The sites are chosen together, to help those farthest beyond {time} first."
    ),
}


@dataclass(frozen=True)
class _Facility:
    publication: Publication
    basemap: Basemap
    summary: pd.Series

    def get_rows(self, name: str) -> pd.DataFrame:
        rows = self.publication.get_rows(name)
        return rows[rows.facility == self.summary.facility] if len(rows) else rows

    @cached_property
    def fields(self) -> dict[str, str]:
        return facility_blocks.format_target(
            *self.summary[["facility", "max_travel_minutes", "travel_mode"]]
        )

    @cached_property
    def venue_view(self) -> View:
        venues = self.get_rows("facility_venues")
        return facility_blocks.build_venue_view(venues) if len(venues) else View()

    @cached_property
    def time_view(self) -> View:
        cells, target = self.get_rows("facility_access"), self.summary.max_travel_minutes
        if cells.empty:
            return View()
        edges = [float(f"{target * multiple:.3g}") for multiple in TARGET_MULTIPLES]
        labels = palette.label_classes(edges, "g")
        if cells.travel_minutes.isna().any():
            edges, labels = [*edges, palette.OFF_SCALE / 1e9], [*labels, _("no route")]
        classes = palette.ColourClasses(edges, TIME_COLOURS, labels)
        minutes = cells.travel_minutes.fillna(palette.OFF_SCALE)
        return facility_blocks.build_mean_view(cells, minutes, classes, _("Minutes to the nearest"))


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not basemap or not publication.has_rows("facility_summary"):
        missing = _(
            "A kind of facility under `facilities` in city.yaml, with its venues and a population, "
            "would show who lacks one and where to build."
        )
        yield Section(_("Access to facilities"), question=Question.ACCESS, missing=missing)
        return
    for _index, summary in publication.get_rows("facility_summary").iterrows():
        facility = _Facility(publication, basemap, summary)
        yield _build_access_section(facility)
        if pd.notna(summary.candidate_count):
            yield _build_site_section(facility)


def _build_access_section(facility: _Facility) -> Section:
    summary, fields = facility.summary, facility.fields
    lacking_count = summary.population - summary.covered_population
    share = format_percent(lacking_count / summary.population)
    if not summary.venue_count:
        finding = _(
            "No existing {facility} is in the data, so nobody is counted as served.", **fields
        )
    elif lacking_count < 0.5:
        finding = _("Everyone is within {time} of the nearest {facility}.", **fields)
    else:
        finding = _(
            "{count} people ({share}) are more than {time} from the nearest {facility}.",
            count=format_count(lacking_count),
            share=share,
            **fields,
        )
    findings = [finding]
    paragraphs = [
        facility_blocks.describe_travel_model(summary.travel_model),
        _(POPULATION_NOTES[summary.population_source]),
    ]
    blocks: list[Figure | TableBlock] = []
    if len(cells := facility.get_rows("facility_access")) and summary.venue_count:
        blocks.append(_build_access_map(facility, cells))
        if len(places := _sum_by_place(facility, cells)):
            names = facility_blocks.format_places(places.index[:3])
            findings.append(_("The largest numbers of them are in {places}.", places=names))
            blocks.append(_build_place_table(places, fields))
    for usage in facility.get_rows("facility_usage").dropna().itertuples():
        paragraphs.append(
            _(
                "Among the people seen to visit, every {minutes} further minutes halve the odds "
                "that they choose a given {facility}.",
                minutes=format_count(usage.half_life_minutes),
                **fields,
            )
        )
    headline = share, _("of people are over {time} from the nearest {facility}", **fields)
    title = _("Access: {facility}", **fields)
    return Section(title, paragraphs, blocks, findings, [headline], Question.ACCESS, 10)


def _build_access_map(facility: _Facility, cells: pd.DataFrame) -> Figure:
    def build_view(rows: pd.DataFrame, values: pd.Series, unit: str) -> View:
        classes = palette.ColourClasses.build_sequential(values.clip(upper=values.quantile(0.99)))
        return facility_blocks.build_mean_view(rows, values, classes, unit)

    views = {_("Travel time"): facility.time_view}
    if facility.summary.has_capacity:
        scores, unit = cells.catchment_score, _("Capacity for each 1,000 people")
    else:
        scores, unit = 100 * cells.catchment_score, _("Venues for each 100,000 people")
    views[_("Supply in range")] = build_view(cells, scores, unit)
    if len(demand := facility.get_rows("facility_demand")):
        ratios = 100 * demand.demand / demand.population
        views[_("Observed use")] = build_view(demand, ratios, _("Rate of use (city = 100)"))
    caption = _(
        "Green is within {time}. Supply in range shares each venue among all who can reach it in "
        "that time.",
        **facility.fields,
    )
    layers: Views = {(name,): view + facility.venue_view for name, view in views.items()}
    title = _("How far to the nearest {facility}", **facility.fields)
    return facility.basemap.build_figure(title, caption, layers, [_("Measure")])


def _sum_by_place(facility: _Facility, cells: pd.DataFrame) -> pd.DataFrame:
    """Return `population` and `lacking` for the places with the most people out of range."""
    areas = facility.basemap.find_areas(cells.lon, cells.lat)
    names = np.where(areas.neighbourhood != "", areas.neighbourhood, areas.zone_id)
    is_covered = cells.travel_minutes <= facility.summary.max_travel_minutes
    totals = (
        cells[["population"]].assign(lacking=cells.population * ~is_covered).groupby(names).sum()
    )
    return totals[(totals.index != "") & (totals.lacking >= 1)].nlargest(MAX_PLACE_ROWS, "lacking")


def _build_place_table(places: pd.DataFrame, fields: dict[str, str]) -> TableBlock:
    rows = [
        [name, format_count(lacking), format_percent(lacking / population)]
        for name, population, lacking in places.itertuples()
    ]
    caption = _("People more than {time} from the nearest {facility}.", **fields)
    header = [_("Place"), _("People out of range"), _("Share of the place")]
    return TableBlock(_("Where most people lack one"), caption, header, rows)


def _build_site_section(facility: _Facility) -> Section:
    summary, fields, sites = facility.summary, facility.fields, facility.get_rows("facility_sites")
    title = _("New sites: {facility}", **fields)
    if sites.empty:
        finding = _("No site is proposed, as no allowed position would help enough people.")
        return Section(title, findings=[finding], question=Question.SITES, order=10)
    locations = facility.basemap.describe_locations(sites.lon, sites.lat)
    total = format_count(sites.added_population.sum())
    findings = [
        _(
            "The first new {facility} should go at {location}, where it brings {count} more people "
            "within {time}.",
            location=locations[0],
            count=f"{sites.added_population.iloc[0]:,.0f}",
            **fields,
        )
    ]
    if len(sites) > 1:
        findings.append(
            _(
                "All {site_count} sites together bring {count} more people within {time}.",
                site_count=len(sites),
                count=total,
                **fields,
            )
        )
    paragraphs = [_(OBJECTIVE_NOTES[summary.objective], **fields)]
    if summary.demand == "users":
        paragraphs.append(_("People count for more where their neighbours are seen to use one."))
    if pd.notna(summary.optimum_share):
        paragraphs.append(
            _(
                "They are proved to gain at least {share} of what the best choice among the "
                "{count} positions considered would.",
                share=f"{np.floor(1000 * summary.optimum_share + 1e-9) / 10:g}%",
                count=format_count(summary.candidate_count),
            )
        )
    blocks: list[Figure | TableBlock] = [
        _build_site_map(facility, sites, locations),
        facility_blocks.build_site_table(sites[:MAX_SITE_ROWS], facility.basemap),
        _build_curve_chart(facility),
    ]
    headline = (
        total,
        _("more people within {time} of the nearest {facility}, with the new sites", **fields),
    )
    return Section(title, paragraphs, blocks, findings, [headline], Question.SITES, 10)


def _build_site_map(facility: _Facility, sites: pd.DataFrame, locations: list[str]) -> Figure:
    markers = facility.venue_view + maps.build_marker_view(
        sites.lon, sites.lat, map(str, sites["rank"]), _("Proposed site"), names=locations
    )
    views: Views = {(_("All sites"),): facility.time_view + markers}
    for site in sites[:MAX_CLOSE_UPS].itertuples():
        close_up = markers + maps.focus_on([site.lon], [site.lat])
        views[(_("Site {rank}", rank=site.rank),)] = close_up
    title = _("Where to build the next {facility}", **facility.fields)
    caption = _("Colours show travel times today. Choose a site to see its surroundings.")
    return facility.basemap.build_figure(
        title, caption, views, [_("View")], preview=True, featured=True
    )


def _build_curve_chart(facility: _Facility) -> Figure:
    curve = facility.get_rows("facility_curve").set_index("site_count")
    measures = {
        _("People newly in range"): curve.added_population,
        _("Mean minutes to the nearest"): curve.mean_travel_minutes,
    }
    x_axis = charts.build_axis(_("New sites"), dtick=1 + len(curve) // 16)
    views: Views = {
        (name,): charts.build_line_chart(
            values.to_frame(""),
            {"": palette.PRIMARY_COLOUR},
            x_axis,
            charts.build_axis(name, rangemode="tozero"),
        )
        for name, values in measures.items()
    }
    caption = _("The proposed sites in order, and then the next best ones.")
    return Figure(_("What each further site adds"), caption, views, [_("Measure")])
