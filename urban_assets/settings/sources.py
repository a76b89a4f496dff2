"""The settings that control how each source's files are read."""

import glob
import json
from datetime import date
from fnmatch import fnmatch
from pathlib import PurePosixPath
from textwrap import indent
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator

from urban_assets.settings.section import Section, TimeZone

DateOrder = Literal["DMY", "MDY", "YMD"]


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; use one such as gbk or cp1252") from None
    return name


class Constant(Section):
    constant: Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, date) else v)]


class FromPath(Section):
    path: Literal["file", "directory"]


class Layout(Section):
    """Properties of a file that cannot be detected from its content."""

    columns: dict[str, str | Annotated[list[str], Field(min_length=1)] | Constant | FromPath] = {}
    """The file's name for each of our columns. A list is joined; `{constant: x}` fills it.
    `user_id` may be `{path: file}` or `{path: directory}`."""
    timezone: TimeZone | None = None
    """The zone of times that carry no offset. The city's by default."""
    crs: str | None = None
    """`GCJ-02`, `BD-09` or anything that pyproj knows. The file's own, else WGS84, by default."""
    layer: str | None = None
    """The layer to read from a GeoPackage or geodatabase, or a survey's sheet or matrix. Every
    one by default."""
    date_order: DateOrder | None = None
    """How to read dates such as 03/04/2019. By default, the only order that fits the whole file."""
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = None
    """The encoding of text files that are not Unicode, such as `gbk`. Detected by default."""
    header: list[str] | None = None
    """Names for the columns of files that have no header line, from left to right."""
    partitions: dict[str, str] = {}
    """Columns that have one value for the whole file. Directories such as `dt=2019-04-08/` set
    them."""
    max_accuracy_m: float = Field(default=1000, gt=0)
    """Signalling whose stated accuracy is worse than this many metres is rejected."""
    attributes: list[str] = []
    """Columns of signalling or check-ins that describe the person, such as `age_band`. They are
    kept in `user_attributes` or `checkin_user_attributes`."""
    _file: str = PrivateAttr(default="")

    @field_validator("columns")
    @classmethod
    def check_path_columns(cls, columns: dict[str, object]) -> dict[str, object]:
        if any(isinstance(spec, FromPath) and key != "user_id" for key, spec in columns.items()):
            raise ValueError("only user_id can be taken from the path")
        return columns

    @property
    def file(self) -> str:
        """The path within the source's directory. It may hold an id, so it is not serialised."""
        return self._file

    def with_file(self, file: str) -> Self:
        layout = self.model_copy()
        layout._file = file
        return layout


class SourceSettings(Layout):
    files: dict[str, Layout] = {}
    """Overrides for files that match a pattern, such as `"track*.csv"`."""

    def get_layout(self, file: str) -> Layout:
        """Return the layout of `file`, a path within the source's directory."""
        merged = self.model_dump(exclude={"files"})
        directories = (name.partition("=") for name in PurePosixPath(file).parent.parts)
        merged["partitions"] |= {key: unquote(value) for key, _, value in directories if value}
        for pattern, override in self.files.items():
            if matches_pattern(file, pattern):
                changes = override.model_dump(exclude_unset=True)
                merged |= changes | {"columns": merged["columns"] | changes.get("columns", {})}
        return Layout.model_validate(merged).with_file(file)


def matches_pattern(file: str, pattern: str) -> bool:
    return fnmatch(file, pattern) or fnmatch(PurePosixPath(file).name, pattern)


def format_yaml_settings(source: str, *lines: str) -> str:
    """Format `lines` as settings of `source` in city.yaml, for the end of a message."""
    return f"\n{source}:" + "".join(f"\n  {line}" for line in lines)


def scope_yaml_to_file(message: str, source: str, file: str) -> str:
    """Nest the settings that end `message` under `files`, so that they apply to `file` alone."""
    text, heading, lines = message.partition(f"\n{source}:\n")
    pattern = json.dumps(glob.escape(file), ensure_ascii=False)
    return (
        f"{text}{heading}  files:\n    {pattern}:\n{indent(lines, '    ')}" if heading else message
    )
