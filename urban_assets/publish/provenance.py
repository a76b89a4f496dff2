"""The version and the settings that a publication was made with."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any, TypedDict

from urban_assets.settings import Settings
from urban_assets.settings.sources import SourceSettings

OPERATIONAL_SETTINGS = ["compute", "retention", "delivery"]
PUBLISHED_SETTINGS = [
    name
    for name, field in Settings.model_fields.items()
    if name not in OPERATIONAL_SETTINGS and not isinstance(field.default, SourceSettings)
]
"""The settings that shape results. Those of a source are left out, as they can name its files."""


class Provenance(TypedDict):
    version: str
    seed: int
    settings: dict[str, Any]
    """The values that differ from their defaults, by dotted name."""


def describe_provenance(settings: Settings) -> Provenance:
    values = settings.model_dump(
        mode="json",
        include=set(PUBLISHED_SETTINGS),
        # A tile address may hold a key, and a category may be one that is suppressed.
        exclude={"publish": {"tiles", "interval"}, "seed": True, "categories": True},
        exclude_defaults=True,
    )
    if settings.calibration.survey:  # No input file's name is published.
        values["calibration"]["survey"] = True
    return {
        "version": version("urban-assets"),
        "seed": settings.seed,
        "settings": dict(_flatten_settings(values)),
    }


def _flatten_settings(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
