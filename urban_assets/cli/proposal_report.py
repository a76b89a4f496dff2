"""The report of `urban whatif`: CSV files, a page and a text summary."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from urban_assets.access.whatif import FacilityEffect
from urban_assets.cli.proposal_effects import PlanEffects
from urban_assets.culture.whatif import MIN_CELL_CHANGE, ProposalEffect
from urban_assets.publish.page import maps, palette, render
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock, View, Views
from urban_assets.publish.provenance import describe_provenance
from urban_assets.publish.report import facility_blocks
from urban_assets.publish.spreadsheet import format_csv
from urban_assets.settings import Settings
from urban_assets.translation import translate as _
from urban_assets.translation import use_language
from urban_resources.atomic import write_text

MAX_TABLE_ROWS = 20
MAX_NAMED_PLACES, MAX_LISTED_PLACES = 3, 6
MIN_FAN_GAIN = 0.05
# The scale is fixed, so that a small change stays pale however small the others are.
CHANGE_CLASS_MINUTES = 10
DARKEST_FANS_PER_KM2 = 1
"""The peak that one fan gives, whose demand goes from unserved to served."""


def write_proposal_report(
    city: str,
    file_name: str,
    effects: PlanEffects,
    frames: Mapping[str, pd.DataFrame],
    settings: Settings,
    output_directory: Path,
) -> str:
    """Write the report, which has no disclosure control, and return its text summary."""
    points = [effects.proposals, *(effect.cells for effect in effects.facilities)]
    if effects.patterns:
        points.append(effects.patterns.cells.query(f"abs(served_change) > {MIN_CELL_CHANGE}"))
    extent = pd.concat(points)
    basemap = Basemap.from_frames(extent.lon, extent.lat, frames=frames)
    with use_language(settings.language):
        sections = [
            *(_build_facility_section(effect, basemap, settings) for effect in effects.facilities),
            *_build_pattern_sections(effects, basemap, settings.culture.grid.cell_m),
            _build_plan_section(effects, basemap),
        ]
        opening_count = effects.proposals.is_opening.sum()
        lead = _(
            "The plan in {file}. Venues to open: {opened}. Venues to close: {closed}.",
            file=file_name,
            opened=opening_count,
            closed=len(effects.proposals) - opening_count,
        )
        title, provenance = _("What if: {city}", city=city), describe_provenance(settings)
        page = render.render_page(title, lead, sections, private=True, provenance=provenance)
    for name, table in _build_tables(effects).items():
        if table is None:  # An earlier version of the plan may have written it.
            (output_directory / name).unlink(missing_ok=True)
        else:
            write_text(output_directory / name, format_csv(table))
    write_text(page_path := output_directory / "map.html", page)
    lines = [line for section in sections for line in _format_section(section)]
    return "\n".join([lead, *lines, "", f"Map and tables (private): {page_path}"])


def _build_tables(effects: PlanEffects) -> dict[str, pd.DataFrame | None]:
    def stack_frames(attribute: str) -> pd.DataFrame | None:
        frames = {effect.facility: getattr(effect, attribute) for effect in effects.facilities}
        return pd.concat(frames, names=["facility"]).reset_index(level=0) if frames else None

    summaries = [effect.summary for effect in effects.facilities]
    return {
        "facilities.csv": pd.DataFrame(summaries) if summaries else None,
        "facility_sites.csv": stack_frames("openings"),
        "facility_cells.csv": stack_frames("cells"),
        "patterns.csv": effects.patterns.summary if effects.patterns else None,
        "cells.csv": effects.patterns.cells if effects.patterns else None,
    }


def _format_section(section: Section) -> Iterator[str]:
    yield from ["", section.title, *section.findings, *section.paragraphs]
    for block in section.blocks:
        if isinstance(block, TableBlock):
            yield pd.DataFrame(block.rows, columns=block.header).to_string(index=False)


def _build_plan_section(effects: PlanEffects, basemap: Basemap) -> Section:
    proposals, paragraphs = effects.proposals[:MAX_TABLE_ROWS], []
    if unmatched_rows := effects.unmatched_rows:
        paragraphs.append(
            _(
                "These rows change nothing, as no facility and no pattern has their category: "
                "{rows}.",
                rows=", ".join(map(str, unmatched_rows[:MAX_TABLE_ROWS])),
            )
        )
    locations = basemap.describe_locations(proposals.lon, proposals.lat)
    rows = [
        [
            str(row.row),
            _("Open") if row.is_opening else _("Close"),
            row.category
            if pd.notna(row.category)
            else _("Pattern {number}", number=int(row.pattern)),
            location,
        ]
        for row, location in zip(proposals.itertuples(), locations, strict=True)
    ]
    caption = _("Rows shown: {shown} of {count}.", shown=len(rows), count=len(effects.proposals))
    header = [_("Row"), _("Action"), _("Venue"), _("Where")]
    return Section(_("The plan"), paragraphs, [TableBlock(_("Venues"), caption, header, rows, 4)])


def _build_facility_section(
    effect: FacilityEffect, basemap: Basemap, settings: Settings
) -> Section:
    facility, summary, cells = settings.facilities[effect.facility], effect.summary, effect.cells
    fields = facility_blocks.format_target(
        effect.facility, facility.max_travel_minutes, facility.travel_mode
    )
    counts = {
        name: f"{value:,.0f}" for name, value in summary.drop(["facility", "travel_model"]).items()
    }
    findings = [
        _(
            "The plan brings {added_population} more people within {time} of the nearest "
            "{facility}, and takes {lost_population} out of that range.",
            **fields,
            **counts,
        ),
        _(
            "{better_off} people save a minute or more, and {worse_off} lose a minute or more.",
            **counts,
        ),
    ]
    by_place = cells.groupby("place")[
        ["added_population", "lost_population", "better_off", "worse_off"]
    ].sum()
    gainers, losers = (
        by_place[column][by_place[column] > 0].nlargest(MAX_LISTED_PLACES).index.tolist()
        for column in ("better_off", "worse_off")
    )
    if gainers:
        findings.append(
            _(
                "The largest numbers who gain live in {places}.",
                places=facility_blocks.format_places(gainers[:MAX_NAMED_PLACES]),
            )
        )
    if losers:
        findings.append(
            _(
                "The largest numbers who lose live in {places}.",
                places=facility_blocks.format_places(losers[:MAX_NAMED_PLACES]),
            )
        )
    paragraphs = [facility_blocks.describe_travel_model(summary.travel_model)]
    if len(rows := effect.openings.row[~effect.openings.is_allowed]):
        paragraphs.append(
            _(
                "These rows lie on water, outside the boundary or in an exclusion: {rows}.",
                rows=", ".join(map(str, rows[:MAX_TABLE_ROWS])),
            )
        )

    changes = (cells.minutes_before - cells.minutes_after).fillna(
        # Gaining or losing the only route is in the darkest class.
        10 * CHANGE_CLASS_MINUTES * np.sign(cells.better_off - cells.worse_off)
    )
    classes = palette.ColourClasses.build_diverging([], CHANGE_CLASS_MINUTES)
    view = facility_blocks.build_mean_view(cells, changes, classes, _("Minutes saved"))
    view += facility_blocks.build_venue_view(effect.retained_venues)
    view += _build_marker_view(effect.openings, effect.closures)
    caption = _("Blue is better and red is worse.")
    blocks: list[Figure | TableBlock] = [
        basemap.build_figure(_("Where it changes"), caption, {(): view})
    ]
    if len(openings := effect.openings[:MAX_TABLE_ROWS]):
        blocks.append(facility_blocks.build_site_table(openings.assign(rank=openings.row), basemap))
    if places := list(dict.fromkeys(gainers + losers)):
        header = [
            _("Place"),
            _("Newly in range"),
            _("Out of range"),
            _("Better off"),
            _("Worse off"),
        ]
        rows = by_place.loc[places].map("{:,.0f}".format).reset_index().to_numpy().tolist()
        blocks.append(TableBlock(_("Who gains and who loses"), _("In people."), header, rows))
    headlines = [
        (counts["added_population"], _("more people within {time}", **fields)),
        (counts["lost_population"], _("people no longer within {time}", **fields)),
    ]
    return Section(_("Access: {facility}", **fields), paragraphs, blocks, findings, headlines)


def _build_pattern_sections(
    effects: PlanEffects, basemap: Basemap, cell_m: float
) -> Iterator[Section]:
    if not (effect := effects.patterns) or (effects.facilities and not effects.pattern_rows):
        return
    summary = effect.summary.assign(
        name=lambda rows: rows.pattern.astype(str) + ". " + rows["name"]
    )
    changed = summary[summary.opened + summary.closed > 0].sort_values("gain", key=abs)[::-1]
    findings = [
        _(
            "For the pattern {name}, unmet demand goes from {unmet_before:,.1f} fans to "
            "{unmet_after:,.1f}. Fans better off: {fans_better_off}. Worse off: {fans_worse_off}.",
            **row,
        )
        if abs(row["gain"]) >= MIN_FAN_GAIN or row["fans_better_off"] or row["fans_worse_off"]
        else _("For the pattern {name}, next to nothing changes.", **row)
        for row in changed.to_dict("records")
    ]
    headings = {
        "name": _("Pattern"),
        "opened": _("Opened"),
        "closed": _("Closed"),
        "unmet_before": _("Unmet before"),
        "unmet_after": _("Unmet after"),
        "gain": _("Gain"),
        "fans_better_off": _("Better off"),
        "fans_worse_off": _("Worse off"),
    }
    rows = summary[list(headings)].map(_format_value).to_numpy().tolist()
    table = TableBlock(
        _("The change in each pattern"), "", list(headings.values()), rows, wide=True
    )
    views: Views = {
        (row.name, measure): view
        for row in changed.itertuples()
        for measure, view in _build_pattern_views(effect, row.pattern, cell_m)
    }
    caption, controls = _("Blue is better and red is worse."), [_("Pattern"), _("Measure")]
    figures = (
        [basemap.build_figure(_("Where it changes"), caption, views, controls)] if views else []
    )
    units = _(
        "Unmet demand, the gain and those better or worse off are all counted in fans. A new venue "
        "gains only where it is nearer than the existing ones."
    )
    yield Section(_("Cultural patterns"), [units], [table, *figures], findings)


def _build_pattern_views(
    effect: ProposalEffect, pattern: int, cell_m: float
) -> Iterator[tuple[str, View]]:
    cells, venues = (rows[rows.pattern == pattern] for rows in (effect.cells, effect.venues))
    markers = _build_marker_view(venues[venues.is_opening], venues[~venues.is_opening])
    measures = {
        _("Demand served"): (
            cells.served_change,
            _("Change, in fans per km²"),
            DARKEST_FANS_PER_KM2,
        ),
        _("Demand-supply ratio"): (
            cells.dsr_before - cells.dsr_after,
            _("Fall, in fans per venue"),
            max(1, cells.dsr_before.median() / 2),
        ),
    }
    for measure, (values, unit, min_limit) in measures.items():
        classes = palette.ColourClasses.build_diverging(values, min_limit)
        cell_view = maps.build_cell_view(cells.lon, cells.lat, values, cell_m, classes, unit)
        yield measure, cell_view + markers


def _build_marker_view(openings: pd.DataFrame, closures: pd.DataFrame) -> View:
    opened, closed = (
        maps.build_marker_view(rows.lon, rows.lat, map(str, rows.row), name, colour)
        for rows, name, colour in [
            (openings, _("Opened"), palette.PRIMARY_COLOUR),
            (closures, _("Closed"), palette.SECONDARY_COLOUR),
        ]
    )
    return opened + closed


def _format_value(value: object) -> str:
    return f"{value:z,.1f}" if isinstance(value, float) else str(value)
