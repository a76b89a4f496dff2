"""Conversion of nested dataclasses of arrays to a flat mapping, as an `.npz` archive stores."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_origin, get_type_hints


def flatten_arrays(value: Any, key: str) -> dict[str, Any]:
    """Return the arrays and numbers in `value`, under `key` followed by their dotted paths."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if not isinstance(value, Mapping):
        return {key: value}
    children = (flatten_arrays(child, f"{key}.{name}") for name, child in value.items())
    return {path: array for arrays in children for path, array in arrays.items()}


def restore_arrays(value_type: Any, arrays: Mapping[str, Any], key: str) -> Any:
    """Rebuild the `value_type` that `flatten_arrays` stored under `key`."""
    if is_dataclass(value_type) and isinstance(value_type, type):
        return value_type(
            **{
                name: restore_arrays(field_type, arrays, f"{key}.{name}")
                for name, field_type in get_type_hints(value_type).items()
            }
        )
    if get_origin(value_type) is dict:
        paths = [path for path in arrays if path.startswith(f"{key}.")]
        return {path.removeprefix(f"{key}."): arrays[path] for path in paths}
    return float(arrays[key]) if value_type is float else arrays[key]
