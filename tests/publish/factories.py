"""Build publications from in-memory tables."""

from tests.datasets import make_datasets
from urban_assets.publish.figures import build_publication, list_input_tables
from urban_assets.publish.report.assemble import build_report_sections
from urban_assets.settings import Settings


def make_input_datasets(directory, frames, dates=None, **options):
    """Store `frames`, which maps a `Table` to its rows, and select `dates` or else all dates."""
    datasets = make_datasets(directory, list_input_tables(), frames, **options)
    return {name: rows.select_dates(dates or rows.dates) for name, rows in datasets.items()}


def make_publication(directory, frames, min_people=10, dates=None, settings=None, **options):
    datasets = make_input_datasets(directory, frames, dates, **options)
    return build_publication("city", settings or Settings(timezone="UTC"), datasets, min_people)


def build_section(publication, title):
    return next(section for section in build_report_sections(publication) if section.title == title)
