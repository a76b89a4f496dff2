"""The attributes of people that records carry, such as a home country or an age band."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from urban_assets.ingest.category_columns import to_labels
from urban_assets.ingest.columns import find_equivalent_names, format_yaml, read_sample
from urban_assets.ingest.tabular import TabularFile
from urban_assets.tables.inputs import USER_ATTRIBUTES

ATTRIBUTE_PREFIX = "attribute:"
"""A staged column with this prefix holds the attribute that the rest of its name gives."""
MAX_SUGGESTED_VALUE_COUNT = 100


def select_attribute_columns(
    file: TabularFile, attributes: list[str], used_names: list[str], source: str
) -> dict[str, str]:
    """Return the file's column for each staged column, and add notes on those that are omitted."""
    matches = {name: find_equivalent_names(file.names, name) for name in sorted(attributes)}
    if missing := [name for name, names in matches.items() if not names]:
        file.notes.append(
            f"`{source}.attributes` names {', '.join(missing)}, which the file does not have."
        )
    columns = {
        ATTRIBUTE_PREFIX + name: name if name in names else names[0]
        for name, names in matches.items()
        if names
    }
    unused_names = [name for name in file.names if name not in (*used_names, *columns.values())]
    if names := list(_find_grouping_columns(file, unused_names)):
        setting = ", ".join(format_yaml([name]) for name in (*attributes, *names))
        file.notes.append(
            f"Columns with few distinct values were not kept: {', '.join(names)}. To group people "
            f"by them, set `{source}: {{attributes: [{setting}]}}` in city.yaml."
        )
    return columns


def _find_grouping_columns(file: TabularFile, names: list[str]) -> Iterator[str]:
    sample = read_sample(names, file.iter_batches)
    max_value_count = min(MAX_SUGGESTED_VALUE_COUNT, len(sample) / 2)
    for name in names:
        is_scalar = not pa.types.is_nested(sample[name].type)
        if is_scalar and 1 < pc.count_distinct(to_labels(sample[name])).as_py() <= max_value_count:
            yield name


def split_attributes(records: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return `records` without attributes, and each user's commonest value of each attribute."""
    names = [name for name in records.column_names if name.startswith(ATTRIBUTE_PREFIX)]
    tables = [USER_ATTRIBUTES.schema.empty_table()]
    for name in names:
        counts = (
            pa.table({"user_id": records["user_id"], "value": records[name]})
            .drop_null()
            .group_by(["user_id", "value"], use_threads=False)
            .aggregate([([], "count_all")])
        )
        values = (
            counts.sort_by([("count_all", "descending"), ("value", "ascending")])
            .group_by("user_id", use_threads=False)
            .aggregate([("value", "first")])
        )
        attribute = pa.repeat(name.removeprefix(ATTRIBUTE_PREFIX), len(values))
        columns = [values["user_id"], attribute, values["value_first"]]
        tables.append(pa.table(columns, USER_ATTRIBUTES.schema.names).cast(USER_ATTRIBUTES.schema))
    attributes = pa.concat_tables(tables).sort_by(
        [("user_id", "ascending"), ("attribute", "ascending")]
    )
    return records.drop_columns(names), attributes
