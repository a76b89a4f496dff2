"""Generate the reference pages from declarations and docstrings. `make docs` runs this file."""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
from docstring_parser import google
from pydantic import BaseModel
from pydantic_core import to_json

import urban_assets
from urban_assets.defs.assets import ASSETS
from urban_assets.planner.graph import AssetNode
from urban_assets.settings import Settings
from urban_assets.settings.access import Facilities, FacilitySettings
from urban_assets.settings.sources import SourceSettings
from urban_assets.tables import TABLES
from urban_assets.tables.table import Table
from urban_resources.catalog import REPEATS_COLUMN

SETTINGS_HEADER = """# Settings

The keys of `inbox/<city>/city.yaml`. Only `timezone` is required. A dot stands for nesting:
`publish.min_people` is written `publish: {min_people: 20}`. `<source>` is any input folder.
A changed setting recomputes only the tables that depend on it. `make docs` writes this page.

| Setting | Default | Meaning |
|---|---|---|"""

TABLES_HEADER = """# Tables

Each table is a Dagster asset, a view in `warehouse/urban.duckdb`, and a name in `urban sql`.
Every table has `city`, and daily ones have the local `date`. All are private: only
[the report and exports](privacy.md) are safe to share. `make docs` writes this page."""

API_HEADER = """# Python API

Every name below is an attribute of `urban_assets`. Except for `run` and `query`, they take and
return DataFrames, need no warehouse, and run the same code as `urban run`. Columns are named as in
[the tables](tables.md). [The walkthrough](walkthrough.ipynb) uses them in order, from CSV files.

```python
import urban_assets as ua

stays = ua.find_stays(records)
anchors = ua.find_anchors(stays, timezone="Asia/Shanghai")
stays = ua.infer_purposes(stays, anchors, timezone="Asia/Shanghai", land_use=polygons)
trips = ua.find_trips(stays)
patterns = ua.TLDA().fit(checkins, timezone="Asia/Shanghai")
```

- Results describe individuals. [Disclosure control](privacy.md) is not applied to them.
- Invalid input raises `urban_assets.errors.UserError`. Warnings go to the logger `urban_assets`.
- A `settings` parameter takes a [section of `city.yaml`](settings.md) as an object, such as
  `StaySettings(min_minutes=10)` from `urban_assets.settings.mobility`.
- The examples assume `from urban_assets import *`. `make docs` writes this page."""

API_SECTION_TITLES = {
    "ingest": "Reading files",
    "mobility": "Stays, anchors and trips",
    "activity": "Purposes",
    "travel": "Linked trips, segments and comparisons",
    "access": "Access to facilities, and new sites",
    "culture": "Cultural patterns and sites",
    "running": "The warehouse",
    "querying": "The warehouse",
}


def format_settings(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield a table row for each setting of `section` and of its nested sections."""
    for key, field in section.model_fields.items():
        union_members = getattr(field.annotation, "__args__", ()) if field.default is None else ()
        field_type = union_members[0] if union_members else field.annotation
        if field_type is SourceSettings:
            if key == "signalling":  # All sources have the same settings.
                yield from format_settings(field_type, "<source>.")
        elif field_type == Facilities:
            yield format_row(f"`{key}`", "", field.description or "")
            yield from format_settings(FacilitySettings, f"{key}.<name>.")
        elif isinstance(field_type, type) and issubclass(field_type, BaseModel):
            yield from format_settings(field_type, f"{prefix}{key}.")
        else:
            is_unset = field.is_required() or field.default in (None, {}, [], ())
            default = "" if is_unset else f"`{to_json(field.default).decode().strip('"')}`"
            yield format_row(f"`{prefix}{key}`", default, field.description or "")


def format_tables() -> Iterator[str]:
    """Yield the lines of a section for each asset group, with its tables in declaration order."""
    groups = {
        table.name: asset.group_names_by_key[min(asset.keys)]
        for asset in ASSETS
        for table in AssetNode.from_definition(asset).tables
    }
    for group in dict.fromkeys(groups.values()):
        yield f"\n## {group.capitalize()}"
        for name, table in TABLES.items():
            if groups[name] == group:
                yield from format_table(table)


def format_table(table: Table) -> Iterator[str]:
    suffix = " Daily." if table.date_source else ""
    yield f"\n### `{table.name}`\n\n{table.row_description}.{suffix}\n"
    yield "| Column | Type | Meaning |\n|---|---|---|"
    sql_types = duckdb.from_arrow(table.schema.empty_table()).types
    for (name, column), sql_type in zip(table.columns.items(), sql_types, strict=True):
        if name != REPEATS_COLUMN:
            type_name = str(sql_type).replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")
            yield format_row(f"`{name}`", type_name, column.description)


def format_api() -> Iterator[str]:
    """Yield the lines of an index of the public names, and then of a section for each subject."""
    public_objects = [getattr(urban_assets, name) for name in urban_assets.__all__]
    sections = {title: list(group) for title, group in groupby(public_objects, get_section_title)}
    yield "\n| Subject | Names |\n|---|---|"
    for title, members in sections.items():
        links = (f"[`{member.__name__}`](#{member.__name__.lower()})" for member in members)
        yield format_row(title, ", ".join(links))
    for title, members in sections.items():
        yield f"\n## {title}"
        # A module docstring's later paragraphs apply to all of the module's functions.
        if introduction := inspect.getmodule(members[0]).__doc__.partition("\n\n")[2]:
            yield f"\n{introduction.strip()}"
        for member in members:
            yield from format_callable(member, heading_level=3)


def get_section_title(member: Any) -> str:
    return API_SECTION_TITLES[member.__module__.split(".")[1]]


def format_callable(member: Any, heading_level: int) -> Iterator[str]:
    """Yield the lines for a function or a class with its methods, from Google-style docstrings."""
    docstring = google.parse(member.__doc__)
    yield f"\n{'#' * heading_level} `{member.__qualname__}`"
    yield f"\n```python\n{member.__name__}{format_signature(member)}\n```"
    yield f"\n{docstring.short_description}"
    if docstring.long_description:
        yield f"\n{docstring.long_description}"
    for entry_type, title in {"param": "Parameter", "attribute": "Attribute"}.items():
        if entries := [entry for entry in docstring.params if entry.args[0] == entry_type]:
            yield f"\n| {title} | Meaning |\n|---|---|"
            yield from (format_row(f"`{entry.arg_name}`", entry.description) for entry in entries)
    if docstring.returns:
        yield f"\n**Returns.** {docstring.returns.description}"
    for error in docstring.raises:
        yield f"\n**Raises `{error.type_name}`.** {error.description}"
    for example in docstring.examples:
        yield f"\n```pycon\n{example.description.replace('  # doctest: +SKIP', '')}\n```"
    if inspect.isclass(member):
        for name, method in vars(member).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                yield from format_callable(method, heading_level + 1)


def format_signature(member: Any) -> str:
    """Return the parameters and their defaults, with no annotations and no `self`."""
    parameters = []
    for parameter in inspect.signature(member, annotation_format=Format.STRING).parameters.values():
        default = parameter.default
        if isinstance(default, BaseModel):
            default = SourceText(f"{type(default).__name__}()")
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return inspect.Signature(parameters).format(max_width=80)


class SourceText(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def format_row(*cells: str) -> str:
    texts = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(texts)} |"


def build_pages() -> dict[Path, str]:
    """Return the text of each generated page, by path."""
    lines_by_name = {
        "settings.md": [SETTINGS_HEADER, *format_settings(Settings)],
        "tables.md": [TABLES_HEADER, *format_tables()],
        "api.md": [API_HEADER, *format_api()],
    }
    directory = Path(__file__).parent
    return {directory / name: "\n".join(lines) + "\n" for name, lines in lines_by_name.items()}


if __name__ == "__main__":
    for path, text in build_pages().items():
        path.write_text(text, encoding="utf-8")
