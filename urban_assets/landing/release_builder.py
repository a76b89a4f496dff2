"""Computing the private report and the releases that are due, from a city's tables."""

import logging
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from urban_assets.landing.diagnostics import read_notes
from urban_assets.landing.erasure import SUM_DIRECTORY_NAME
from urban_assets.landing.fingerprint import compute_fingerprint
from urban_assets.landing.ledger import DAILY_SOURCES, Ledger
from urban_assets.landing.open_data import OPEN_REPORT_NAME, update_open_data
from urban_assets.landing.release_archive import (
    REPORT_NAME,
    commit_release,
    create_staging_directory,
    load_releases,
)
from urban_assets.landing.release_deferral import Deferral
from urban_assets.landing.release_planning import PlannedRelease, defer_pending_work, plan_releases
from urban_assets.landing.releases import get_placeholder_path, plan_projection, sync_published
from urban_assets.landing.warehouse import open_store
from urban_assets.publish.completeness import find_incomplete_signalling
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.exports import write_exports
from urban_assets.publish.figures import build_open_publication, build_publication
from urban_assets.publish.page.blocks import Section, TableBlock
from urban_assets.publish.previews import render_previews
from urban_assets.publish.report.assemble import build_report_sections, render_report
from urban_assets.publish.statement import STATEMENT_NAME, format_statement
from urban_assets.publish.subjects import load_subjects
from urban_assets.publish.sum_cache import SumCache
from urban_assets.settings import Settings
from urban_assets.tables.publish import PUBLISHED_FILES
from urban_assets.translation import translate as _
from urban_assets.translation import use_language
from urban_resources.atomic import write_text
from urban_resources.dataset import Dataset
from urban_resources.home import Home
from urban_resources.notes import add_previews

logger = logging.getLogger(__name__)


def publish_city(
    home: Home, city: str, settings: Settings, datasets: Mapping[str, Dataset]
) -> pd.DataFrame:
    """Write the private report, the open data and the due releases, and update `published/`.

    Hold the write lock. `datasets` are all dates of the input tables, which must be current.

    Returns:
        The rows of `published_files`.
    """
    min_people = settings.publish.min_people
    sync_published(home, city, min_people)
    ledger = Ledger.load(home, city)
    incomplete_dates = find_incomplete_signalling(datasets, settings.timezone)
    deferral = Deferral.detect(home, city, ledger)
    planned = plan_releases(home, city, ledger, incomplete_dates, deferral)

    _write_private_report(home, city, settings, datasets)
    _write_open_data(home, city, build_open_publication(city, settings, datasets))
    all_dates = {day for dataset in datasets.values() for day in dataset.dates}
    for release in planned:
        dates = {day for day in all_dates if day in release.dates}
        publication = build_publication(city, settings, datasets, min_people, dates)
        _write_release(home, city, ledger, release, publication)
    sync_published(home, city, min_people)
    defer_pending_work(home, city, deferral)
    return _list_files(home, city, min_people)


def _write_private_report(
    home: Home, city: str, settings: Settings, datasets: Mapping[str, Dataset]
) -> None:
    cache = SumCache(home.get_city_directory(city) / SUM_DIRECTORY_NAME)
    publication = build_publication(city, settings, datasets, min_people=1, cache=cache)
    cache.delete_unused()
    with use_language(settings.language):
        sections = [*build_report_sections(publication), _build_notes_section(home, city, datasets)]
    write_text(home.get_city_directory(city) / REPORT_NAME, render_report(publication, sections))


def _write_open_data(home: Home, city: str, publication: Publication) -> None:
    has_rows = any(map(publication.has_rows, publication.tables))

    def write_files(directory: Path) -> None:
        if has_rows:
            report = render_report(publication, build_report_sections(publication))
            (directory / OPEN_REPORT_NAME).write_bytes(report.encode())
            write_exports(publication, directory, is_open=True)

    update_open_data(home, city, _hash_publication(publication) if has_rows else "", write_files)


def _hash_publication(publication: Publication) -> str:
    metadata = publication.metadata
    frames = {name: table.rows.to_csv() for name, table in publication.tables.items()}
    layers = [
        [part.checksum for parts in dataset.partitions.values() for part in parts]
        for dataset in metadata.layers.values()
    ]
    versions = [subject.version for subject in load_subjects().values()]
    return compute_fingerprint(frames, layers, versions, metadata.provenance, metadata.tiles)


def _write_release(
    home: Home, city: str, ledger: Ledger, release: PlannedRelease, publication: Publication
) -> None:
    """Archive `publication`. With no figure, it covers no dates."""
    sections = build_report_sections(publication)
    report = render_report(publication, sections)
    if not release.replaces and not publication.has_personal_rows:
        if publication.metadata.sources & set(DAILY_SOURCES):
            write_text(get_placeholder_path(home, city), report)
        return
    with create_staging_directory(home, city) as directory:
        (directory / REPORT_NAME).write_bytes(report.encode())
        dates = release.dates
        statement = format_statement(publication, dates.first_date, dates.last_date)
        (directory / STATEMENT_NAME).write_bytes(statement.encode())
        write_exports(publication, directory)
        commit_release(directory, release.dates, publication.min_people, ledger, release.replaces)
    get_placeholder_path(home, city).unlink(missing_ok=True)
    logger.info("%s: released %s to %s", city, release.dates.first_date, release.dates.last_date)
    add_previews(render_previews(sections))


def _build_notes_section(home: Home, city: str, datasets: Mapping[str, Dataset]) -> Section:
    """Notes may quote small counts and file names, so only the private report has them."""
    notes = read_notes(open_store(home), city, {PUBLISHED_FILES.name})
    notes += list(datasets["data_quality"].to_pandas(["finding"])["finding"])
    if not notes:
        return Section(_("For the analyst"), [_("There are no warnings.")])
    rows = [[note] for note in dict.fromkeys(notes)]
    listing = TableBlock(
        _("Notes and warnings"), _("These are not in the public report."), [_("Note")], rows
    )
    return Section(_("For the analyst"), blocks=[listing])


def _list_files(home: Home, city: str, min_people: int) -> pd.DataFrame:
    releases = load_releases(home, city, Ledger.load(home, city))
    projection = plan_projection(home, city, releases, min_people)
    sources = {path: source.path for path, source in sorted(projection.items()) if source}
    report_path = home.get_city_directory(city) / REPORT_NAME
    rows = [
        (path.relative_to(home.root).as_posix(), size)
        for path, source in (sources | {report_path: report_path}).items()
        if source.exists() and (size := source.stat().st_size)
    ]
    return pd.DataFrame(rows, columns=list(PUBLISHED_FILES.columns))
