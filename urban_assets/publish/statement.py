"""A release's statement of its sources, settings, version and quality, as Markdown.

It reads only the publication, so it has no small count and no name of an input file.
"""

import json
from collections.abc import Iterator
from datetime import date

from urban_assets.publish.declarations import Export
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.subjects import load_subjects
from urban_assets.translation import format_date, use_language
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _

STATEMENT_NAME = "statement.md"
SOURCE_DESCRIPTIONS = {
    "signalling": N_("Mobile phone signalling"),
    "checkins": N_("Check-ins at venues"),
    "venues": N_("A list of venues"),
    "landuse": N_("Land use"),
    "zones": N_("Zones"),
}


def format_statement(publication: Publication, first_date: date, last_date: date) -> str:
    """Return the statement of a release of these dates, in the city's language."""
    metadata = publication.metadata
    with use_language(metadata.language):
        title = _(
            "Release of {city} from {start} to {end}",
            city=_format_code(metadata.city),
            start=first_date.isoformat(),
            end=last_date.isoformat(),
        )
        lead = _(
            "Open `report.html` for the results. `data_dictionary.csv` describes every file and "
            "column. These files are final: later data does not change them."
        )
        sections = {
            _("Sources"): _describe_sources(publication),
            _("Version and settings"): _describe_settings(publication),
            _("Quality"): _describe_quality(publication),
            _("Privacy"): _describe_privacy(publication),
        }
        paragraphs = [f"# {title}", lead]
        for heading, items in sections.items():
            paragraphs += [f"## {heading}", "\n".join(f"- {item}" for item in items)]
        paragraphs.append("\n".join(_tabulate_losses(publication)))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _describe_sources(publication: Publication) -> Iterator[str]:
    for source, description in SOURCE_DESCRIPTIONS.items():
        if publication.has_rows(f"{source}_days"):
            user_count = publication.get_rows(f"{source}_days")["value"].quantile(0.5, "higher")
            yield _(
                "{source}: about {count} user ids on a typical date.",
                source=_(description),
                count=f"{user_count:,.0f}",
            )
        elif source in publication.metadata.sources:
            yield _(description)


def _describe_settings(publication: Publication) -> Iterator[str]:
    provenance = publication.metadata.provenance
    yield _(
        "Made by urban-assets {version} with the seed {seed}. Settings that are not listed here "
        "have their defaults, except those for reading files, categories and map tiles.",
        version=provenance["version"],
        seed=provenance["seed"],
    )
    for name, value in provenance["settings"].items():
        yield _format_code(f"{name}: {json.dumps(value, ensure_ascii=False)}")


def _describe_quality(publication: Publication) -> Iterator[str]:
    metadata = publication.metadata
    if metadata.date_counts:
        yield _(
            "Dates in the average day: weekdays {weekday}, weekend days {weekend}, holidays "
            "{holiday}.",
            **{"weekday": 0, "weekend": 0, "holiday": 0} | dict(metadata.date_counts),
        )
        yield (
            _("Figures are scaled to the census population of each home zone.")
            if metadata.is_weighted
            else _("Figures count the phones seen, and not the whole population.")
        )
    for day in publication.get_rows("incomplete_dates").get("day", []):
        text = format_date(date.fromordinal(day), "long")
        yield _("The signalling of {date} is incomplete, and is left out.", date=text)
    for share in publication.get_rows("coverage").get("share", []):
        yield _("A phone is heard in {share} of a day's hours.", share=f"{share:.0%}")
    if publication.has_rows("outcomes"):
        for row in publication.get_rows("outcomes").query("outcome == 'kept'").itertuples():
            source = _(SOURCE_DESCRIPTIONS[row.source])
            yield _(
                "{source}: {share} of the rows were kept.", source=source, share=f"{row.share:.0%}"
            )
    if publication.has_rows("model"):
        for value in publication.get_rows("model").query("score == 'accuracy'")["value"]:
            yield _(
                "The purposes are right for {share} of the labelled stays of people who were left "
                "out of training.",
                share=f"{value:.0%}",
            )
    elif publication.has_rows("visits"):
        yield _("Purposes are inferred by a model, whose accuracy was not measured in this city.")
    yield _(
        "`low` and `high` give a 90% interval. It allows for the sample of people and for "
        "rounding, but not for a bias in who is seen or in their inferred purposes."
    )


def _describe_privacy(publication: Publication) -> Iterator[str]:
    yield _(
        "Every figure rests on at least {count} people. Counts of people are rounded at random to "
        "a multiple of {count}, so totals differ a little between files.",
        count=publication.min_people,
    )
    yield _("Where people are few, rows are merged, and what is still too thin is withheld.")


def _tabulate_losses(publication: Publication) -> Iterator[str]:
    """Yield a Markdown table of the shares that each exported table of counts merges and omits."""
    tables: dict[str, str] = {}
    for subject in load_subjects().values():
        for export in subject.exports:
            if isinstance(export, Export) and len(export.sources) == 1:
                tables.setdefault(export.sources[0], export.name)
    rows = [
        f"| `{export_name}` | {table.coarsened_share:.0%} | {table.suppressed_share:.0%} |"
        for name, export_name in tables.items()
        if publication.has_rows(name) and "depth" in (table := publication.tables[name]).rows
    ]
    if rows:
        yield from [f"| {_('Table')} | {_('Merged')} | {_('Withheld')} |", "|---|---|---|", *rows]


def _format_code(text: str) -> str:
    """Return the user's `text` as a code span, in which Markdown and HTML have no effect."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
