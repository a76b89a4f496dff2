"""The content model of a page. Every `str` is plain text, and is escaped when rendered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import pandas as pd

from urban_assets.publish.page.layers import Bounds, Json, Layer
from urban_assets.translation import mark_message as N_


class Question(Enum):
    """The chapters of the report, in order. A value is the untranslated title."""

    HOMES = N_("Where do people live and work?")
    TRAVEL = N_("How do they travel?")
    ACTIVITIES = N_("What do they do?")
    VISITORS = N_("Who visits?")
    ACCESS = N_("Who lacks what?")
    SITES = N_("Where to build?")
    METHODS = N_("How reliable is this?")


class LegendEntry(NamedTuple):
    label: str
    colour: str
    shape: str = "box"
    """`box`, `dot` or `line`, or `heading` for the title of the entries that follow."""
    size: float = 0
    """The width of a line or the diameter of a dot in pixels, or 0 for the default."""


@dataclass(frozen=True, eq=False)
class View:
    """One state of a figure: Plotly traces and a layout for a chart, or layers for a map."""

    data: Sequence[Json] = ()
    layout: Json = field(default_factory=dict)
    legend: Sequence[LegendEntry] = ()
    narrow: Json = field(default_factory=dict)
    """The changes to `layout` and to each `trace` on a phone."""
    layers: Sequence[Layer] = ()
    bounds: Bounds | None = None
    """The extent on which a map opens, if it is not the basemap's."""
    table: pd.DataFrame | None = None
    """The rows of the CSV download. For a map, the default is the features of `layers`."""

    def __add__(self, overlay: View) -> View:
        return View(
            [*self.data, *overlay.data],
            self.layout | overlay.layout,
            [*self.legend, *overlay.legend],
            self.narrow | overlay.narrow,
            [*self.layers, *overlay.layers],
            overlay.bounds or self.bounds,
            overlay.table if self.table is None else self.table,
        )


Views = dict[tuple[str, ...], View]


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    views: Views
    """A view for each combination of options in `controls`. Combinations may be missing."""
    controls: Sequence[str] = ()
    wide: bool = False
    basemap: Json | None = None
    preview: bool = False
    """Whether to render a PNG preview of the first view."""
    featured: bool = False
    """Whether the summary may show the first view."""
    explorer: Json | None = None
    """The data from which `zones.js` builds the views, which are too many to embed."""
    kind = "figure"


@dataclass(frozen=True)
class TableBlock:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The number of leading columns that hold text. The others are aligned as numbers."""
    wide: bool = False
    kind = "listing"


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    blocks: Sequence[Figure | TableBlock] = ()
    findings: Sequence[str] = ()
    """Sentences that open the section, most important first. The summary quotes the first."""
    headlines: Sequence[tuple[str, str]] = ()
    """Pairs of a formatted number and its label for the summary, most important first."""
    question: Question = Question.METHODS
    order: int = 50
    """The sort key among the sections of `question`."""
    missing: str = ""
    """If the section has no content, a sentence that names the input that would add it."""
