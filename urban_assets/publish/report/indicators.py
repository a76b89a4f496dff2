"""The section on each zone's residents, jobs and commutes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, Views
from urban_assets.publish.page.palette import (
    ColourClasses,
)
from urban_assets.publish.report.formatting import format_count, format_percent, format_zone_label
from urban_assets.publish.report.missing import explain_missing_signalling
from urban_assets.tables.indicators import COUNT_INDICATORS
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.travel.indicators import RATIOS
from urban_assets.vocabulary import WEEKDAY

MAX_LISTED_ZONES = 10
MAP_LABELS = {
    "job_count": (N_("Jobs and places of study"), N_("People per km²")),
    "resident_count": (N_("Residents"), N_("People per km²")),
    "day_population": (N_("People by day"), N_("People per km²")),
    "night_population": (N_("People at night"), N_("People per km²")),
    "mean_commute_minutes": (N_("Residents' commute time"), N_("Minutes")),
    "mean_commute_km": (N_("Residents' commute distance"), N_("Kilometres")),
    "self_containment": (N_("Residents who work in their own zone"), N_("Percent")),
}


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("Homes, jobs and commutes"), Question.HOMES
    findings, headlines = _describe_commutes(publication)
    blocks: list[Figure | TableBlock] = []
    if basemap and publication.has_rows("zone_indicators"):
        rows = _add_zone_attributes(publication, basemap)
        blocks.append(_build_map(rows, basemap, publication.min_people))
        jobs = rows[rows["indicator"] == "job_count"].nlargest(MAX_LISTED_ZONES, "value")
        if len(jobs):
            blocks.append(_build_job_table(jobs, rows))
            findings.append(
                _(
                    "The largest centre of work is {zone}, where about {count} people work or "
                    "study.",
                    zone=jobs["name"].iloc[0],
                    count=format_count(jobs["value"].iloc[0]),
                )
            )
    if not findings and not blocks:
        yield Section(title, question=question, missing=explain_missing_signalling(publication))
        return
    paragraphs = [
        _("The figures are for an average weekday. A commute is a trip between home and work.")
        if WEEKDAY in publication.metadata.date_counts
        else _("There is no weekday among these dates, so there are fewer commutes than usual.")
    ]
    if not publication.metadata.is_weighted:
        paragraphs.append(_("The counts are of phones, since the zones have no census population."))
    yield Section(title, paragraphs, blocks, findings, headlines, question, order=20)


def _describe_commutes(publication: Publication) -> tuple[list[str], list[tuple[str, str]]]:
    if not publication.has_rows("city_indicators"):
        return [], []
    values = publication.get_rows("city_indicators").set_index("indicator")["value"]
    if "mean_commute_minutes" not in values:
        return [], []
    minutes = f"{values['mean_commute_minutes']:.0f}"
    findings = [
        _(
            "The average commute takes {minutes} minutes, and covers {distance} km in a straight "
            "line.",
            minutes=minutes,
            distance=f"{values['mean_commute_km']:.1f}",
        )
    ]
    if "short_commute_share" in values:
        share = format_percent(values["short_commute_share"])
        findings.append(_("Of all commutes, {share} take under 45 minutes.", share=share))
    return findings, [(minutes, _("minutes for the average commute"))]


def _add_zone_attributes(publication: Publication, basemap: Basemap) -> pd.DataFrame:
    """Return the rows of `zone_indicators`, with their zones' `shape`, `area_km2` and `name`."""
    rows, zoning = publication.get_rows("zone_indicators"), publication.metadata.zoning
    zone_ids = rows["zone_id"].unique()
    codes = zoning.get_codes(zone_ids)
    neighbourhoods = basemap.find_areas(*zoning.get_centres(codes))["neighbourhood"]
    names = list(map(format_zone_label, zone_ids, neighbourhoods, strict=True))
    zones = {"shape": zoning.get_shapes(codes), "area_km2": zoning.compute_areas_km2(codes)}
    return rows.join(pd.DataFrame(zones, zone_ids).assign(name=names), on="zone_id")


def _build_map(rows: pd.DataFrame, basemap: Basemap, min_people: int) -> Figure:
    views: Views = {}
    for indicator, (label, unit) in MAP_LABELS.items():
        zones = rows[rows["indicator"] == indicator]
        if zones["value"].any():
            shapes, values = zones["shape"].to_numpy(), zones["value"].to_numpy()
            if indicator in COUNT_INDICATORS:
                values = values / zones["area_km2"].to_numpy()
                classes = ColourClasses.build_sequential(values)
            else:
                values = values * (100 if RATIOS[indicator].is_share else 1)
                classes = ColourClasses.build_linear(values)
            views[_(label),] = maps.build_polygon_view(
                shapes, values, classes, _(unit), zones["name"]
            )
    caption = _("Day is from 10:30 to 15:30, and night from 01:30 to 04:30.")
    if min_people > 1:
        caption += " " + _(
            "A zone is blank where the figure rests on fewer than {count} people.", count=min_people
        )
    return basemap.build_figure(_("Each zone's people and commutes"), caption, views, [_("Show")])


def _build_job_table(jobs: pd.DataFrame, rows: pd.DataFrame) -> TableBlock:
    values = rows.set_index(["zone_id", "indicator"])["value"]
    cells = [
        [
            zone.name,
            format_count(zone.value),
            _("{low} to {high}", low=format_count(zone.low), high=format_count(zone.high)),
            *(
                "–"
                if np.isnan(value := values.get((zone.zone_id, name), np.nan))
                else format_count(value)
                for name in ("resident_count", "day_population")
            ),
        ]
        for zone in jobs.itertuples()
    ]
    return TableBlock(
        _("The zones with the most jobs"),
        _("Jobs include places of study. The true number is in the range nine times in ten."),
        [_("Zone"), _("Jobs"), _("Likely range"), _("Residents"), _("People by day")],
        cells,
        wide=True,
    )
