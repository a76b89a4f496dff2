"""Every parser gives rows or a `UserError` for arbitrary input, and accounts for each row."""

import csv
import io
import json
import random
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import yaml

from tests.readers.test_formats import make_parquet, make_workbook
from urban_assets.errors import UserError
from urban_assets.ingest.degrees import parse_degrees, split_pairs
from urban_assets.ingest.streams import detect_encoding
from urban_assets.ingest.timestamps import parse_times
from urban_assets.ingest.values import to_numbers, to_text
from urban_assets.landing.ledger import SOURCES
from urban_assets.landing.staging import read_batches
from urban_assets.settings.sources import Layout

VALID_ROWS = {
    "signalling": {"uid": "p", "time": "1554683400", "cell": "1", "lat/lon": "30.25/120.5"},
    "checkins": {"uid": "p", "date": "2019-04-08", "time": "8:30", "poi_id": "v", "type": "Gym"}
    | {"lon": "120.5", "lat": "30°15'N"},
    "labels": {"uid": "p", "time": "13/04/2019 08:30", "end_time": "", "activity": "W"},
    "cells": {"cell_id": "1", "lon": "120.5", "lat": "30.25"},
    "venues": {"id": "1", "category": "Gym", "lon": "120.5", "lat": "30.25"},
    "landuse": {"class": "park", "wkt": "POINT (120.5 30.25)"},
    "zones": {"zone_id": "1", "pop": "9", "wkt": "POLYGON ((120 30, 121 30, 121 31, 120 30))"},
}
SQUARE = {"wkt": VALID_ROWS["zones"]["wkt"]}
LAYER_ROWS = {
    "streets": {"wkt": "LINESTRING (120 30, 120.01 30)"},
    "boundary": SQUARE,
    "exclusions": SQUARE,
    "candidates": {"name": "Depot", "lon": "120.5", "lat": "30.25"},
    "surveys": {"origin": "1", "destination": "2", "trips": "5"},
    "osm": SQUARE,
}
TOKENS = [
    *("0", "1", "9", "12", "30", "60", "2019", "120.5", "1554683400", "9" * 20, "1e999", "nan"),
    *("inf", "NULL", "Apr", "pm", "POINT", "\\N", *"TZNSEW馆度年é２٣²°−"),
    *" ,;.:-+/|'\"()[]{}\t\x00\x0b\x85\u2028",
]


def make_random_text(rng):
    return "".join(rng.choices(TOKENS, k=rng.randint(0, 7)))


def encode_rows(rows, file_format):
    if file_format == "json":
        return "".join(json.dumps(row) + "\n" for row in rows)
    if file_format == "parquet":
        return make_parquet(pa.Table.from_pylist(rows))
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if file_format == "xlsx":
        return make_workbook([[v.translate({0: "", 11: ""}) for v in row] for row in table])
    text = io.StringIO()
    csv.writer(text, delimiter=file_format).writerows(table)
    return text.getvalue()


def read_row_numbers(path, source):
    """Return the sorted numbers of the kept and the rejected rows."""
    batches = list(read_batches(path, source, Layout(), "Asia/Shanghai"))
    kept = {row for batch in batches for row in batch.kept["row"].to_pylist()}
    return sorted([*kept, *(row for batch in batches for row in batch.rejected["row"].to_pylist())])


@pytest.mark.parametrize("file_format", [",", "\t", "json", "parquet", "xlsx"])
@pytest.mark.parametrize("source", VALID_ROWS)
def test_each_row_with_arbitrary_values_is_kept_or_rejected(write_file, source, file_format):
    rng, row = random.Random(source + file_format), VALID_ROWS[source]
    rows = [row] * 40 + [row | {rng.choice(list(row)): make_random_text(rng)} for _ in range(30)]
    if source == "cells":  # One id at distant positions is refused.
        rows = [row | {"cell_id": row["cell_id"] + str(index)} for index, row in enumerate(rows)]
    assert read_row_numbers(write_file(encode_rows(rows, file_format)), source) == [*range(1, 71)]


@pytest.mark.parametrize("source", SOURCES)
def test_arbitrary_bytes_give_consecutive_rows_or_user_error(write_file, source):
    rng, header = (
        random.Random(source),
        ",".join((VALID_ROWS | LAYER_ROWS)[source]).encode() + b"\n",
    )
    for prefix in (b"", header, b"PAR1", b"\x1f\x8b", b"PK\3\4", b"\xff\xfe", b'{"a": 1}\n'):
        text = "\n".join(make_random_text(rng) for _ in range(10)).encode()
        for content in (rng.randbytes(rng.randrange(300)), text):
            with suppress(UserError):
                numbers = read_row_numbers(write_file(prefix + content), source)
                assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("source", VALID_ROWS)
def test_arbitrary_header_gets_valid_settings(write_file, source):
    rng = random.Random(source)
    for _ in range(3):
        row = {f"q{make_random_text(rng)}": value for value in VALID_ROWS[source].values()}
        with pytest.raises(UserError) as error_info:
            read_row_numbers(write_file(encode_rows([row] * 3, "parquet")), source)
        _, heading, lines = str(error_info.value).partition(f"\n{source}:\n")
        assert Layout(**yaml.safe_load(heading + lines)[source]).columns


@pytest.mark.parametrize("seed", range(5))
def test_value_parsers_return_one_result_for_each_value(seed):
    rng = random.Random(seed)
    values = pa.array([None, *(make_random_text(rng) for _ in range(2000))])
    for result in (*split_pairs(values), *parse_times(values, lambda: "DMY")):
        assert len(result) == len(values)
    numbers, degrees = to_numbers(values), parse_degrees(values)
    np.testing.assert_array_equal(degrees[~np.isinf(numbers)], numbers[~np.isinf(numbers)])
    assert np.isnan(numbers[to_text(values).is_null().to_numpy(zero_copy_only=False)]).all()


def test_detected_encoding_decodes_arbitrary_bytes():
    rng = random.Random(0)
    for size in range(2, 60, 3):
        data = rng.randbytes(size)
        assert data.decode(detect_encoding(data), "replace")
