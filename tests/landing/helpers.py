"""Small inputs and queries for the tests of `urban_assets.landing`."""

from datetime import datetime, timedelta

import pandas as pd
import pyarrow.parquet as pq

from tests.platform.helpers import query_rows
from tests.support import write_inbox_file
from urban_assets.landing.intake import ingest_files
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.raw_tables import build_input_files, build_records
from urban_assets.landing.staged_rows import StagedReader
from urban_assets.landing.warehouse import lock_city
from urban_assets.running import run

CITY = "town"
START_TIME = datetime(2019, 4, 1)
COLUMNS = ["user_id", "time", "lon", "lat"]


def make_records(start_hour, stop_hour, users=range(6), lon=118.8, minute=30, start=START_TIME):
    """Return an hourly record for each user, with hours counted from `start`."""
    records = [
        (f"user-{user:03}", start + timedelta(hours=hour, minutes=minute + user % 10), lon, 32.0)
        for hour in range(start_hour, stop_hour)
        for user in users
    ]
    return pd.DataFrame(records, columns=COLUMNS)


def make_days(first_day, last_day, **options):
    """Return the records of the days `first_day` to `last_day`, counted from 1."""
    return make_records(24 * (first_day - 1), 24 * last_day, **options)


def run_until(home, table="raw_mps", city=CITY):
    """Run `city`, assert that it has no errors, and return the outcome."""
    outcome = run(home, [city], until=table)[city]
    assert outcome.problems == []
    return outcome


def ingest_inbox(home, city=CITY):
    """Read the inbox without building a table."""
    with lock_city(home, city):
        ingest_files(home, city)


def ingest_versions(home, contents, path="signalling/latest.csv", city=CITY):
    """Write and ingest each of `contents` in turn."""
    for content in contents:
        write_inbox_file(home, city, path, content)
        ingest_inbox(home, city)


def deliver_versions(home, contents, path="signalling/latest.csv", city=CITY):
    """Ingest each of `contents` in turn, and then build `raw_mps`."""
    ingest_versions(home, contents, path, city)
    run_until(home, city=city)


def open_reader(home, city=CITY):
    return StagedReader(home, city, Ledger.load(home, city))


def read_live_records(home, city=CITY):
    """Return what `query_records` would after a run, from the staged files."""
    reader = open_reader(home, city)
    return sorted(
        (row["user_id"], row["time"].replace(tzinfo=None) + timedelta(hours=8), row["lon"])
        for day in reader.ledger.list_dates("signalling")
        for row in build_records(reader, "signalling", day, "Asia/Shanghai")["raw_mps"].to_pylist()
    )


def get_states(home):
    return build_input_files(Ledger.load(home, CITY))["state"].to_pylist()


def query_records(home, city=CITY):
    """Return the sorted user, local time and longitude of every row of `raw_mps`."""
    sql = f"SELECT user_id, time::TIMESTAMP, lon FROM raw_mps WHERE city = '{city}'"
    return sorted(query_rows(home, sql))


def to_records(*frames):
    """Return the distinct rows of `frames` in the form of `query_records`."""
    frame = pd.concat(frames)[COLUMNS[:3]].drop_duplicates()
    return sorted(frame.itertuples(index=False, name=None))


def query_rejection_counts(home):
    return dict(query_rows(home, "SELECT reason, count(*) FROM rejected_rows GROUP BY ALL"))


def list_originals(home, city=CITY):
    return sorted(home.get_originals_directory(city).glob("????????????????????????????????/*"))


def find_text(directory, *texts):
    """Return the paths under `directory` whose name or decompressed content has one of `texts`."""

    def has_text(path):
        content = path.read_bytes() if path.is_file() else b""
        if path.suffix == ".parquet":
            content = str(pq.ParquetFile(path).read().to_pydict()).encode()
        return any(text in path.name or text.encode() in content for text in texts)

    return list(filter(has_text, directory.rglob("*")))
