"""The section on the main flows between areas."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.geo.zoning import OUTSIDE, Zones, Zoning
from urban_assets.publish.disclosure.hierarchy import ZONE_LEVELS
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import maps
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock, View, Views
from urban_assets.publish.report.formatting import (
    describe_suppression,
    format_count,
    format_list,
    format_share_of,
    format_zone_label,
    get_activity_name,
)
from urban_assets.publish.report.missing import explain_missing_signalling
from urban_assets.translation import translate as _
from urban_assets.travel.flows import ENDPOINTS

MAX_DRAWN_LINKS, MAX_LISTED_LINKS = 40, 10
MIN_LOCATED_SHARE, MIN_DRAWN_SHARE = 0.6, 0.25
MIN_LINKED_SHARE = 0.1
"""If the published links hold a smaller share of all trips, they are not representative."""


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    title, question = _("The main flows"), Question.TRAVEL
    if not publication.has_rows("flows"):
        yield Section(title, question=question, missing=explain_missing_signalling(publication))
        return
    rows = publication.get_rows("flows")
    trips = rows.groupby("activity")["value"].sum().sort_values(ascending=False)
    total = trips.sum() / max(1 - publication.tables["flows"].suppressed_share, 0.01)
    if publication.metadata.is_weighted:
        volume_text = _("People make about {count} trips a day.", count=format_count(total))
        headline = format_count(total), _("trips a day, scaled to the census")
    else:
        volume_text = _(
            "The phones seen make about {count} trips a day.", count=format_count(total)
        )
        headline = format_count(total), _("trips a day")
    purposes = [
        format_share_of(get_activity_name(activity).lower(), count / total)
        for activity, count in trips[:3].items()
    ]
    purpose_text = _("The commonest purposes are {purposes}.", purposes=format_list(purposes))
    paragraphs = [_("A trip is a move between two stays, and takes the purpose of the second.")]
    level, located_trips = _select_area_level(rows)
    blocks: list[Figure | TableBlock] = []
    if basemap and _aggregate_links(located_trips)["value"].sum() >= MIN_LINKED_SHARE * total:
        blocks += _build_link_blocks(publication, basemap, level, located_trips)
    else:
        paragraphs.append(
            _("Too few people make the same journey between two areas for a map of the main flows.")
        )
    findings = [f"{volume_text} {purpose_text}"]
    yield Section(title, paragraphs, blocks, findings, [headline], question, order=30)


def _build_link_blocks(
    publication: Publication, basemap: Basemap, level: int, located_trips: pd.DataFrame
) -> tuple[Figure, TableBlock]:
    zoning = publication.metadata.zoning
    links = {_("All"): _aggregate_links(located_trips)[:MAX_DRAWN_LINKS]} | {
        get_activity_name(activity): _aggregate_links(trips)[:MAX_DRAWN_LINKS]
        for activity, trips in located_trips.groupby("activity")
    }
    areas = _describe_areas(zoning, basemap, np.unique(pd.concat(links.values())[ENDPOINTS]))
    top_links = links[_("All")][:MAX_LISTED_LINKS]
    top_areas = pd.unique(top_links[ENDPOINTS].to_numpy().ravel())
    areas["letter"] = pd.Series(
        [chr(ord("A") + index) for index in range(len(top_areas))], top_areas
    )
    views: Views = {
        (name,): _build_link_view(rows, areas) for name, rows in links.items() if len(rows)
    }
    caption = _(
        "Up to {count} of the busiest links between {areas}, both directions together. Trips "
        "within one area are not drawn.",
        count=MAX_DRAWN_LINKS,
        areas=_describe_level(zoning, level),
    )
    caption += describe_suppression(
        publication.tables["flows"], _("trips"), _("exported between merged areas")
    )
    names = areas["letter"] + ": " + areas["name"]
    listing = TableBlock(
        _("The busiest links"),
        _("The letters are those on the map."),
        [_("Between"), _("And"), _("Trips a day")],
        [
            [names[origin], names[destination], format_count(trip_count)]
            for origin, destination, trip_count in top_links.itertuples(index=False)
        ],
        text_columns=2,
        wide=True,
    )
    return basemap.build_figure(_("Trips between areas"), caption, views, [_("Purpose")]), listing


def _select_area_level(rows: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """Return the finest level that locates most trips and concentrates them in the drawn links."""
    candidates = []
    for level in range(ZONE_LEVELS + 1):
        endpoints = {end: rows[f"{end}_{level}" if level else end] for end in ENDPOINTS}
        located_trips = rows[["activity", "value"]].assign(**endpoints).dropna()
        trips = _aggregate_links(located_trips)["value"]
        is_mostly_located = located_trips["value"].sum() >= MIN_LOCATED_SHARE * rows["value"].sum()
        if is_mostly_located and trips[:MAX_DRAWN_LINKS].sum() > MIN_DRAWN_SHARE * trips.sum():
            return level, located_trips
        candidates.append((trips[:MAX_DRAWN_LINKS].sum(), level, located_trips))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _aggregate_links(located_trips: pd.DataFrame) -> pd.DataFrame:
    """Sum the trips between each pair of areas over both directions, in descending order."""
    endpoints = np.sort(located_trips[ENDPOINTS].to_numpy(np.int64), axis=1)
    links = pd.DataFrame(endpoints, columns=ENDPOINTS).assign(value=located_trips["value"].array)
    links = links[(endpoints[:, 0] != endpoints[:, 1]) & (endpoints[:, 0] != OUTSIDE)]
    totals = links.groupby(ENDPOINTS, as_index=False).sum()
    return totals.sort_values("value", ascending=False, kind="stable")


def _build_link_view(links: pd.DataFrame, areas: pd.DataFrame) -> View:
    origins, destinations = (areas.loc[links[end]] for end in ENDPOINTS)
    names = [" – ".join(pair) for pair in zip(origins["name"], destinations["name"], strict=True)]
    positions = origins[["lon", "lat"]], destinations[["lon", "lat"]]
    lettered = areas.loc[np.unique(links[ENDPOINTS])].dropna(subset="letter")
    markers = maps.build_marker_view(
        lettered["lon"], lettered["lat"], lettered["letter"], _("Area in the table")
    )
    return maps.build_flow_view(*positions, links["value"], _("Trips a day"), names) + markers


def _describe_level(zoning: Zoning, level: int) -> str:
    if not isinstance(zoning, Zones):
        return _("squares of {side} km", side=f"{(zoning.side_m << level) / 1000:g}")
    side = f"{(zoning.squares.side_m << level) / 1000:g}"
    return _("groups of zones about {side} km across", side=side) if level else _("zones")


def _describe_areas(zoning: Zoning, basemap: Basemap, codes: np.ndarray) -> pd.DataFrame:
    """Return the `lon`, `lat` and `name` of each area, indexed by its code."""
    areas = basemap.find_areas(*zoning.get_centres(codes)).set_index(codes)
    names = []
    for area in areas.itertuples():
        members = zoning.get_members(area.Index).tolist() if isinstance(zoning, Zones) else []
        if len(members) == 1:
            names.append(format_zone_label(zoning.get_names(members)[0], area.neighbourhood))
        else:
            place = area.neighbourhood or area.zone_id or f"{area.lat:.3f}, {area.lon:.3f}"
            names.append(_("Around {place}", place=place))
    return areas.assign(name=names)
