"""Render sections as one self-contained HTML file."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Question, Section, TableBlock
from urban_assets.publish.page.embedding import JsonEmbedder
from urban_assets.publish.page.layers import Json
from urban_assets.translation import get_language, load_script_catalogue
from urban_assets.translation import translate as _

MAX_HEADLINES = 6
MAX_SUMMARY_FINDINGS = 2
"""For each question. With `MAX_HEADLINES`, it keeps the summary to one page of A4."""


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: Sequence[Section]
    is_appendix: bool = False

    @property
    def headlines(self) -> list[tuple[str, str]]:
        return _interleave_items(section.headlines for section in self.sections)

    @property
    def summary_findings(self) -> list[str]:
        findings = _interleave_items(section.findings for section in self.sections)
        return findings[: MAX_SUMMARY_FINDINGS + self.is_appendix]


def render_page(
    title: str,
    lead: str,
    sections: Sequence[Section],
    *,
    private: bool,
    provenance: Mapping[str, Any] | None = None,
    group_by_question: bool = False,
) -> str:
    """Return the page's HTML, in the current language.

    Args:
        title: The page's heading.
        lead: The sentence under `title`.
        sections: The content. Its maps must share one basemap.
        private: Whether to add a warning banner, on screen and in print.
        provenance: The `version`, `seed` and `settings` that the footer and each download state.
        group_by_question: Whether to make a chapter of each `Question`, or else of each section.
    """
    if group_by_question:
        chapters = [
            Chapter(_(question.value), members, question is Question.METHODS)
            for question in Question
            if (members := [section for section in sections if section.question is question])
            and not all(section.missing for section in members)
        ]
    else:
        chapters = [Chapter(section.title, [section]) for section in sections]
    questions = {section.question for chapter in chapters for section in chapter.sections}
    figures = [
        block for section in sections for block in section.blocks if isinstance(block, Figure)
    ]
    headlines = [
        *_interleave_items(chapter.headlines for chapter in chapters if not chapter.is_appendix),
        *chain.from_iterable(chapter.headlines for chapter in chapters if chapter.is_appendix),
    ]
    # The later a chapter is, the closer it is to a decision.
    featured_figures = (
        block
        for chapter in reversed(chapters)
        for section in chapter.sections
        for block in section.blocks
        if isinstance(block, Figure) and block.featured
    )
    return _render_template(
        "page.html",
        title=title,
        lead=lead,
        chapters=chapters,
        is_grouped=group_by_question,
        gaps=_describe_gaps(section for section in sections if section.question not in questions),
        headlines=headlines[:MAX_HEADLINES],
        featured_figure=next(featured_figures, None),
        private=private,
        provenance=dict(provenance or {}),
        basemap=next((figure.basemap for figure in figures if figure.basemap), None),
        describe_gaps=_describe_gaps,
        arrange_rows=_arrange_rows,
        build_figure_spec=_build_figure_spec,
    )


def render_map_assets(basemap: Basemap) -> Markup:
    """Return the HTML that defines `createMap`, `buildCircle` and `_` for another page's script."""
    return Markup(_render_template("assets.html", basemap=basemap.spec, scripts=[]))


def _render_template(name: str, **context: object) -> str:
    language = get_language()
    return (_get_environment().get_template(name)).render(
        _=_,
        language=language,
        messages=load_script_catalogue(language),
        embedder=JsonEmbedder(),
        plotly_source=Markup(
            files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
        ),
        **context,
    )


@cache
def _get_environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_remove_cjk_spaces,
    )


def _remove_cjk_spaces(value: object) -> object:
    """Remove the space that joins two sentences, after a Chinese full stop."""
    return re.sub("(?<=。) ", "", value) if type(value) is str else value


def _interleave_items[Item](lists: Iterable[Sequence[Item]]) -> list[Item]:
    """Return the first item of each list, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item]


def _describe_gaps(sections: Iterable[Section]) -> list[tuple[str, str]]:
    """Return a heading and the remedy for each group of missing `sections` that share a remedy."""
    titles: dict[str, list[str]] = {}
    for section in sections:
        if section.missing:
            titles.setdefault(section.missing, []).append(section.title)
    return [
        (_("Not available: {section}.", section=" · ".join(names)), remedy)
        for remedy, names in titles.items()
    ]


def _arrange_rows(blocks: Sequence[Figure | TableBlock]) -> list[list[Figure | TableBlock]]:
    """Pair each block that is not wide with the next such block. Omit figures with no view."""
    rows: list[list[Figure | TableBlock]] = []
    for block in blocks:
        if isinstance(block, Figure) and not (block.views or block.explorer):
            continue
        open_rows = [row for row in rows if len(row) == 1 and not row[0].wide]
        if open_rows and not block.wide:
            open_rows[0].append(block)
        else:
            rows.append([block])
    return rows


def _build_figure_spec(figure: Figure) -> Json:
    views = [{"choices": choices, **vars(view)} for choices, view in figure.views.items()]
    return {"controls": figure.controls, "views": views, "explorer": figure.explorer}
