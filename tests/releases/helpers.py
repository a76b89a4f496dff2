"""Small inputs for release tests, and readers of `published/`."""

import html
import re
from datetime import date, datetime, timedelta
from unittest import mock

import pandas as pd

from tests.publish.factories import make_input_datasets
from tests.support import write_inbox_file
from urban_assets.landing import release_planning
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.release_builder import publish_city
from urban_assets.landing.release_record import DateRange
from urban_assets.landing.release_schedule import DataCalendar

CITY = "town"


def get_date(day_number):
    """Return the date of `day_number`, where 1 is Monday 1 April 2019."""
    return date(2019, 4, 1) + timedelta(day_number - 1)


def make_range(first_day_number, last_day_number):
    return DateRange(get_date(first_day_number), get_date(last_day_number))


def make_checkins(day, user_count=30, category="Bakery", visit_count=2):
    """Return check-ins at one venue. The ids overlap in time, so each counts as a person."""
    rows = [
        (f"user-{user}", f"{day} {10 + visit}:{user:02}:00", category, category, 118.8, 32.0)
        for user in range(user_count)
        for visit in range(visit_count)
    ]
    return pd.DataFrame(rows, columns=["user_id", "time", "venue_id", "category", "lon", "lat"])


def write_checkins(home, dates, **options):
    for day in dates:
        write_inbox_file(home, CITY, f"checkins/{day}.csv", make_checkins(day, **options))


def publish_frames(home, frames, settings_text=""):
    """Call `publish_city` on `frames`, which maps a `Table` to its rows, without the pipeline."""
    ledger = Ledger.load(home, CITY)
    ledger.settings_text = f"timezone: UTC\n{settings_text}"
    ledger.save(home, CITY)
    datasets = make_input_datasets(home.scratch, frames)
    row_counts = {
        "signalling": datasets["user_days"].count_rows_by_date(),
        "checkins": datasets["raw_checkins"].count_rows_by_date(),
    }

    def load_calendar(_ledger, incomplete_dates=()):
        return DataCalendar(row_counts, incomplete_dates)

    with mock.patch.object(release_planning, "load_calendar", load_calendar):
        return publish_city(home, CITY, ledger.get_settings(), datasets)


def read_files(directory, pattern="*"):
    """Return the content of the files in `directory` that match `pattern`, by relative path."""
    paths = (path for path in directory.glob(pattern) if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_published_files(home, city=CITY):
    return read_files(home.get_published_directory(city), "**/*")


def list_releases(home, city=CITY):
    return sorted(path.name for path in home.get_published_directory(city).glob("releases/*"))


def read_report(directory):
    """Return the text of `report.html` in `directory`, without the embedded Plotly library."""
    text = (directory / "report.html").read_text("utf-8")
    return html.unescape(re.sub(r'(?s)<script id="plotly">.*?</script>', "", text))


def read_report_range(directory):
    """Return the range of dates that the report in `directory` states."""
    sentence = re.search(r"(?:Signalling|Check-ins) (?:on|from) \d.*?\.", read_report(directory))[0]
    texts = re.findall(r"\d+ \w+ \d{4}", sentence)
    dates = [datetime.strptime(text, "%d %B %Y").date() for text in texts]
    return DateRange(dates[0], dates[-1])
