"""Settings of flows and of what is published."""

from typing import Any, Literal

from pydantic import Field, model_validator

from urban_assets.settings.section import Section


class FlowSettings(Section):
    cell_m: int = Field(default=1000, ge=100, le=10_000)
    """The side of the squares that stand in for zones where `zones/` is empty."""


class TileSettings(Section):
    address: str = Field(pattern=r"^https?://[^{}]*(\{[xyz]\}[^{}]*){3}$")
    """Such as `https://tile.openstreetmap.org/{z}/{x}/{y}.png`."""
    credit: str
    """The attribution that their provider asks for."""


class PublishSettings(Section):
    min_people: int = Field(default=10, ge=2)
    """The fewest distinct people that a published figure may rest on."""
    interval: Literal["day", "week", "month", "never"] = "month"
    """How often a run makes a release, after the first. With `never`, only `urban release` does."""
    tiles: TileSettings | None = None
    """Online tiles under the maps. With them the report needs a network."""

    @model_validator(mode="before")
    @classmethod
    def _ignore_sample_rows(cls, values: Any) -> Any:
        """Accept the `sample_rows` of version 0.1. Every figure now comes from all people."""
        if isinstance(values, dict):
            return {name: value for name, value in values.items() if name != "sample_rows"}
        return values
