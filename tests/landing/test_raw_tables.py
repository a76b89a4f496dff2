"""The raw tables, `rejected_rows` and `data_quality`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.landing.helpers import CITY, run_until
from tests.platform.helpers import (
    CHECKINS_HEADER,
    HEADER,
    assert_tables_equal,
    make_commuter_records,
    query_rows,
    read_tables,
)
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.hashing import assign_buckets
from urban_assets.ingest.records import OUTCOMES, clean_records
from urban_assets.landing import file_reader
from urban_assets.running import run
from urban_resources.home import Home

REJECTIONS_SQL = (
    "SELECT source, file, reason, count(*) FROM rejected_rows GROUP BY ALL ORDER BY ALL"
)


def test_user_ids_are_preserved_as_text(home):
    user_ids = ["7", "12345678901234567890", "12345678901234567891", "007"]
    seconds = [range(0, 30_000), *[range(0, 7200, 1800)] * 3]
    lines = [
        f"{user},{1554076800 + second},118.8,32\n"
        for user, times in zip(user_ids, seconds, strict=True)
        for second in times
    ]
    write_inbox_file(home, CITY, "signalling/a.csv", HEADER + "".join(lines))
    run_until(home, "user_anchors")
    for table in ("raw_mps", "stay_chains", "user_anchors"):
        assert {user for (user,) in query_rows(home, f"SELECT user_id FROM {table}")} == set(
            user_ids
        )


def test_shuffled_copy_changes_only_duplicate_count(home):
    records = make_commuter_records(1)
    write_inbox_file(home, CITY, "signalling/a.csv", records)
    run_until(home, "data_quality")
    expected = query_rows(home, "FROM raw_mps"), query_rows(home, "FROM stay_chains")
    write_inbox_file(home, CITY, "signalling/b.csv", records.sample(frac=1, random_state=0))
    run_until(home, "data_quality")
    assert (query_rows(home, "FROM raw_mps"), query_rows(home, "FROM stay_chains")) == expected
    assert query_rows(home, REJECTIONS_SQL) == [("signalling", "b.csv", "duplicate", 12 * 48)]


def test_corrected_cell_table_restores_records_at_unknown_cells(home):
    lines = [f"u,2019-04-01 08:0{n}:00,{'A' if n < 7 else 'B'}\n" for n in range(10)]
    write_inbox_file(home, CITY, "signalling/a.csv", "user_id,time,cell_id\n" + "".join(lines))
    write_inbox_file(home, CITY, "cells/cells.csv", "cell_id,lon,lat\nA,118.8,32\n")
    run_until(home, "data_quality")
    cell_counts_sql = "SELECT cell_id, lon, count(*) FROM raw_mps GROUP BY ALL ORDER BY ALL"
    assert query_rows(home, cell_counts_sql) == [("A", 118.8, 7)]
    assert query_rows(home, REJECTIONS_SQL) == [("signalling", "a.csv", "unknown_cell", 3)]
    assert query_rows(home, "SELECT hour, outcome, rows FROM signalling_tally") == [
        (8, "kept", 7),
        (8, "unknown_cell", 3),
    ]
    assert query_rows(home, "SELECT check_name, value FROM data_quality ORDER BY ALL") == [
        ("rejected_share", 0.3),
        ("unknown_cells", 0.3),
    ]

    write_inbox_file(home, CITY, "cells/cells.csv", "cell_id,lon,lat\nA,118.8,32\nB,118.9,32\n")
    run_until(home, "data_quality")
    assert query_rows(home, cell_counts_sql) == [("A", 118.8, 7), ("B", 118.9, 3)]
    assert query_rows(home, REJECTIONS_SQL) == query_rows(home, "FROM data_quality") == []


def test_last_file_by_name_determines_cell_position(home):
    write_inbox_file(home, CITY, "cells/2.csv", "cell_id,lon,lat\nA,118.9,32\nB,118.7,32\n")
    write_inbox_file(home, CITY, "cells/1.csv", "cell_id,lon,lat\nA,118.901,32\nB,118.7,32\n")
    run_until(home, "rejected_rows")
    assert query_rows(home, "SELECT cell_id, lon FROM cells ORDER BY ALL") == [
        ("A", 118.9),
        ("B", 118.7),
    ]
    assert query_rows(home, "SELECT file, row, reason FROM rejected_rows ORDER BY ALL") == [
        ("1.csv", 1, "cell_given_again"),
        ("2.csv", 2, "duplicate"),
    ]


def test_zero_coordinates_and_epoch_times_are_rejected(home):
    invalid_lines = [f"u,2019-04-01 0{hour}:00:00,0,0\n" for hour in range(5)]
    valid_lines = [f"u,2019-04-01 1{hour}:00:00,118.8,32\n" for hour in range(5)]
    lines = [*invalid_lines, *valid_lines, "u,1970-01-01 08:00:00,118.8,32\n"]
    write_inbox_file(home, CITY, "signalling/a.csv", HEADER + "".join(lines))
    run_until(home, "data_quality")
    assert query_rows(home, "SELECT DISTINCT date::TEXT FROM raw_mps") == [("2019-04-01",)]
    assert query_rows(home, "SELECT round(lon, 3) FROM stay_chains") == [(118.8,)]
    assert query_rows(home, "SELECT row FROM rejected_rows ORDER BY row") == [
        (row,) for row in (1, 2, 3, 4, 5, 11)
    ]


def test_checkins_are_partitioned_by_local_date(home):
    lines = ["a,2019-04-01T15:59:59Z,v,Park,118.8,32\n", "a,2019-04-01T16:00:00Z,v,Park,118.8,32\n"]
    write_inbox_file(home, CITY, "checkins/a.csv", CHECKINS_HEADER + "".join(lines + lines[1:]))
    run_until(home, "raw_checkins")
    assert query_rows(
        home, "SELECT date::TEXT, time::TEXT, venue_id, category FROM raw_checkins"
    ) == [
        ("2019-04-01", "2019-04-01 23:59:59+08", "v", "Park"),
        ("2019-04-02", "2019-04-02 00:00:00+08", "v", "Park"),
    ]
    assert query_rows(home, "SELECT hour, outcome, rows FROM checkin_tally") == [
        (23, "kept", 1),
        (0, "kept", 1),
        (0, "duplicate", 1),
    ]
    assert query_rows(home, "SELECT file, version, state, rows FROM input_files") == [
        ("a.csv", 1, "live", 3)
    ]


def test_date_without_midnight_starts_at_one(home):
    write_settings(home, CITY, timezone="America/Santiago")
    lines = ["a,2019-09-08T03:59:59Z,-70.6,-33.4\n", "a,2019-09-08T04:00:00Z,-70.6,-33.4\n"]
    write_inbox_file(home, CITY, "signalling/a.csv", HEADER + "".join(lines))
    run_until(home, "raw_mps")
    assert query_rows(home, "SELECT date::TEXT FROM raw_mps") == [("2019-09-07",), ("2019-09-08",)]


def test_equal_labels_in_two_files_are_both_kept(home):
    for name in ("one.csv", "two.csv"):
        write_inbox_file(
            home, CITY, f"labels/{name}", "user_id,time,activity\n" + "a,2019-04-01 12:00,S\n" * 2
        )
    run_until(home, "labels")
    assert query_rows(home, "SELECT user_id, activity, file FROM labels") == [
        ("a", "S", "one.csv"),
        ("a", "S", "two.csv"),
    ]


def test_empty_file_gives_typed_table_and_truncated_row_is_rejected(home):
    write_inbox_file(home, CITY, "signalling/empty.csv", HEADER)
    write_inbox_file(
        home,
        CITY,
        "checkins/cut.csv",
        CHECKINS_HEADER + "a,2019-04-01 12:00,v,Park,118.8,32\nb,20",
    )
    run_until(home, "rejected_rows")
    types = {name: sql_type for name, sql_type, *_ in query_rows(home, "DESCRIBE raw_mps")}
    assert (types["time"], types["lon"]) == ("TIMESTAMP WITH TIME ZONE", "DOUBLE")
    assert query_rows(home, "SELECT user_id FROM raw_checkins") == [("a",)]
    assert query_rows(home, "SELECT file, row FROM rejected_rows") == [("cut.csv", 2)]


def test_low_volume_and_outage_fail_checks(home):
    days = [make_commuter_records(number, people=30) for number in (1, 2, 3, 4)]
    days[2] = days[2][~days[2]["time"].dt.hour.isin([9, 10])]
    days[3] = days[3][days[3]["user_id"] < "person-010"]
    write_inbox_file(home, CITY, "signalling/a.csv", pd.concat(days))
    run_until(home, "data_quality")
    assert query_rows(home, "SELECT finding FROM data_quality ORDER BY day") == [
        ("2019-04-03: signalling is all but missing in hours 9, 10",),
        ("2019-04-04: signalling has 33% of the rows of earlier dates",),
    ]


def test_land_use_far_from_stays_fails_coverage_check(home):
    polygon = "POLYGON((119.5 32,119.51 32,119.51 32.01,119.5 32.01,119.5 32))"
    write_inbox_file(
        home, CITY, "landuse/a.csv", f'land_use,geometry\nR,"{polygon}"\nxyzzy,"{polygon}"\n'
    )
    write_inbox_file(home, CITY, "signalling/a.csv", make_commuter_records(1))
    run_until(home, "data_quality")
    assert ("land_use_coverage", 0) in query_rows(
        home, "SELECT check_name, value FROM data_quality"
    )
    assert query_rows(home, REJECTIONS_SQL) == [("landuse", "a.csv", "unmapped_class", 1)]


def test_results_do_not_depend_on_bucket_ranges(home, tmp_path):
    split_home = Home(tmp_path / "split")
    settings = "timezone: Asia/Shanghai\ncompute: {settle_s: 0, memory_gb: 0.0002, threads: 3}"
    write_inbox_file(split_home, CITY, "city.yaml", settings)
    for current_home in (home, split_home):
        write_inbox_file(
            current_home, CITY, "signalling/a.csv", pd.concat(map(make_commuter_records, (1, 2, 2)))
        )
        for table in ("rejected_rows", "trips", "user_anchors"):
            run_until(current_home, table)
    assert len(list(split_home.get_table_directory(CITY, "raw_mps").glob("*.parquet"))) > 8
    tables = ["raw_mps", "rejected_rows", "stay_chains", "trips", "user_anchors"]
    assert_tables_equal(read_tables(home, tables), read_tables(split_home, tables))


@pytest.mark.parametrize("seed", range(20))
def test_deduplication_matches_pandas(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(1, 200)
    frame = pd.DataFrame(
        {
            "user_id": rng.choice(["a", "b", "007"], row_count),
            "time": pd.to_datetime(rng.integers(0, 6, row_count), unit="s", utc=True).as_unit("us"),
            "cell_id": rng.choice(["x", "y", None], row_count),
            "lon": rng.choice([1.0, 2.0, np.nan], row_count),
        }
    )
    records, outcomes = clean_records(pa.Table.from_pandas(frame))
    expected = np.select([frame.duplicated(), frame["lon"].isna()], OUTCOMES[1:3], OUTCOMES[0])
    assert [OUTCOMES[outcome] for outcome in outcomes] == list(expected)
    shuffled = clean_records(
        pa.Table.from_pandas(frame.sample(frac=1, random_state=1), preserve_index=False)
    )
    assert shuffled.records.to_pylist() == records.to_pylist()
    assert np.all(np.diff(assign_buckets(records["user_id"]).astype(int)) >= 0)


def test_concurrent_staging_matches_staging_after_copy(home, tmp_path, monkeypatch):
    concurrent_home, errors = Home(tmp_path / "concurrent"), []
    write_settings(concurrent_home, CITY)
    for current_home in (home, concurrent_home):
        write_inbox_file(current_home, CITY, "signalling/a.csv", make_commuter_records(1))
        write_inbox_file(current_home, CITY, "signalling/bad.csv", "who,when\n1,2\n")
        errors.append(run(current_home, until="raw_mps")[CITY].problems)
        monkeypatch.setattr(file_reader, "CONCURRENT_STAGING_MIN_BYTES", 0)
    tables = ["input_files", "raw_mps"]
    assert_tables_equal(read_tables(concurrent_home, tables), read_tables(home, tables))
    assert errors[0] == errors[1] != []


def test_bucket_hash_is_stable():
    assert list(assign_buckets(["a", "b"])) == [704, 15925]


def test_status_estimates_rejected_rows_before_table_is_built(home):
    text = "user_id,time,activity\na,2019-04-01 12:00,S\nb,2019-04-01 12:00,nap\n"
    write_inbox_file(home, CITY, "labels/a.csv", text)
    run_until(home, "labels")
    assert "at most 1 rows kept, at least 1 rejected" in run_cli(home, "status")
