"""Applying `KEY=VALUE` assignments from the command line to the text of city.yaml."""

from collections.abc import Iterable
from typing import Any

import yaml

from urban_assets.errors import UserError
from urban_assets.settings.loading import parse_settings

EXAMPLE = "such as `stays.radius_m=300` or `holidays=[2019-04-05]`"


def apply_assignments(settings_text: str, assignments: Iterable[str]) -> str:
    """Return YAML in which each dotted KEY has its VALUE, which is YAML too.

    An empty VALUE restores the default. An invalid assignment raises `UserError`.
    """
    values = yaml.load(settings_text, yaml.BaseLoader)
    for assignment in assignments:
        key, has_value, value_text = assignment.partition("=")
        if not has_value or not all(path := key.strip().split(".")):
            raise UserError(f"Expected KEY=VALUE, {EXAMPLE}, but got {assignment!r}.")
        try:
            values = _replace_value(values, path, _load_value(value_text))
            settings_text = yaml.safe_dump(values, allow_unicode=True, sort_keys=False)
        except yaml.YAMLError, RecursionError:
            raise UserError(
                f"The value of `{key}` is not valid YAML. Write it as in city.yaml, {EXAMPLE}, and "
                "quote any text that starts with * or contains a colon."
            ) from None
    parse_settings(settings_text)
    return settings_text


def _replace_value(section: Any, path: list[str], value: Any) -> Any:
    """Copy each section along `path`, since a YAML alias may share it with another key."""
    if not path:
        return value
    section = section if isinstance(section, dict) else {}
    return section | {path[0]: _replace_value(section.get(path[0]), path[1:], value)}


def _load_value(text: str) -> Any:
    """Load scalars as strings, as `parse_settings` does."""
    value = yaml.load(text, yaml.BaseLoader)
    return "" if value is None else value
