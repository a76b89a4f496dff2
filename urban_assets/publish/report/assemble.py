"""Assemble and render the report.

Each module of this package that defines `build_sections(publication, basemap)` contributes.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pkgutil import iter_modules
from string import capwords

from urban_assets.publish import report
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page.blocks import Question, Section
from urban_assets.publish.page.render import render_page
from urban_assets.publish.report.basemap import build_city_basemap
from urban_assets.publish.report.formatting import SOURCE_NAMES, format_date
from urban_assets.translation import translate as _
from urban_assets.translation import use_language


def build_report_sections(publication: Publication) -> list[Section]:
    """Return the sections of every module, in the order of the report."""
    modules = [
        import_module(module.name)
        for module in iter_modules(report.__path__, f"{report.__name__}.")
    ]
    with use_language(publication.metadata.language):
        basemap = build_city_basemap(publication)
        sections = [
            section
            for module in modules
            if hasattr(module, "build_sections")
            for section in module.build_sections(publication, basemap)
        ]
    return sorted(sections, key=_get_sort_key)


def render_report(publication: Publication, sections: Sequence[Section]) -> str:
    metadata = publication.metadata
    city = metadata.city
    name = capwords(city.replace("-", " ").replace("_", " ")) if city.islower() else city
    with use_language(metadata.language):
        if metadata.sources & set(SOURCE_NAMES):
            title = _("{city}: who goes where, when and why", city=name)
            lead = " ".join(_describe_periods(publication)) or _(
                "There are too few people in the data to show any figure."
            )
        else:
            title = _("{city}: who lacks what, and where to build", city=name)
            lead = _("Made from maps and population figures, with no personal data.")
        return render_page(
            title,
            lead,
            sections,
            private=publication.min_people == 1,
            provenance=metadata.provenance,
            group_by_question=True,
        )


def _get_sort_key(section: Section) -> tuple[int, bool, int]:
    return list(Question).index(section.question), bool(section.missing), section.order


def _describe_periods(publication: Publication) -> Iterator[str]:
    for source, name in SOURCE_NAMES.items():
        if len(days := publication.get_rows(f"{source}_days").get("day", [])):
            start, end = format_date(days.min()), format_date(days.max())
            if start == end:
                yield _("{source} on {date}.", source=_(name), date=start)
            else:
                yield _("{source} from {start} to {end}.", source=_(name), start=start, end=end)
