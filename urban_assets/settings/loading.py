"""Parsing city.yaml into settings, with error messages that name the invalid key."""

import codecs
from collections import Counter
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from urban_assets.errors import UserError
from urban_assets.settings import Settings

TIMEZONE_HINT = "Add a line with the city's time zone, such as:\n    timezone: Asia/Shanghai"
MAX_NESTING_DEPTH = 20
MAX_VALUE_COUNT = 500_000


class _StringLoader(yaml.BaseLoader):
    """Loads every scalar as a string, so that `007` and `no` reach the models unchanged."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise UserError(f"line {node.start_mark.line + 1} has a list or mapping as a key.")
        for key, count in Counter(key.value for key, _ in node.value).items():
            if count > 1:
                raise UserError(f"`{key}` is given twice. Merge the two entries.")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "null", "~")}

    def construct_document(self, node: yaml.Node) -> Any:
        """Keep a facility with no value, as in `library:`, which takes every default."""
        values = super().construct_document(node)
        for key, child in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value == "facilities" and isinstance(child, yaml.MappingNode):
                defaults: dict[str, Any] = {name.value: {} for name, _ in child.value}
                values["facilities"] = defaults | values["facilities"]
        return values


def decode_settings(content: bytes) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, which Windows PowerShell writes."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise UserError("the file is not valid UTF-8. Save it with UTF-8 encoding.") from None


@lru_cache(32)
def parse_settings(text: str) -> Settings:
    """Parse and validate the YAML in `text`. Raise `UserError` if it is invalid."""
    try:
        _check_complexity(text)
        values = yaml.load(text, _StringLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"line {mark.line + 1}" if mark else "the file"
        problem = getattr(error, "problem", "it contains control characters")
        raise UserError(
            f"{location} is not valid YAML: {problem}. Indent with spaces, and quote any text "
            "that starts with * or contains a colon."
        ) from None
    if not isinstance(values, dict):
        raise UserError(f"expected `key: value` lines, with the space. {TIMEZONE_HINT}")
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UserError("\n".join(dict.fromkeys(map(_format_error, error.errors())))) from None


def _check_complexity(text: str) -> None:
    """Limit the nesting depth, and the number of values after aliases are expanded."""
    value_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _StringLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        elif isinstance(event, yaml.AliasEvent):
            value_count += anchor_sizes.get(event.anchor, 0)
        value_count += 1
        if len(open_collections) > MAX_NESTING_DEPTH:
            raise UserError(f"the file is nested more than {MAX_NESTING_DEPTH} levels deep.")
        if value_count > MAX_VALUE_COUNT:
            raise UserError(
                f"the file has more than {MAX_VALUE_COUNT:,} values once `*` aliases are expanded."
            )


def _format_error(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing" and key == "timezone":
        return f"`timezone` is missing. {TIMEZONE_HINT}"
    if error["type"] == "extra_forbidden":
        matches = get_close_matches(key, _list_keys(Settings), 1)
        suggestion = f"Did you mean `{matches[0]}`?" if matches else "Correct or remove it."
        return f"`{key}` is not a setting. {suggestion}"
    return f"`{key}`: {error['msg'].removeprefix('Value error, ')}."


def _list_keys(section: Any, prefix: str = "") -> list[str]:
    return [
        key
        for name, field in getattr(section, "model_fields", {}).items()
        for key in (prefix + name, *_list_keys(field.annotation, f"{prefix}{name}."))
    ]
