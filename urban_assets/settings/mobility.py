"""Settings of stays and anchors."""

from typing import Literal

from pydantic import Field

from urban_assets.settings.section import Section


class StaySettings(Section):
    active_areas: Literal["adaptive", "paper"] = "adaptive"
    """`adaptive` radii follow tower spacing; `paper` has 250 m in town and 500 m outside."""
    radius_m: float | None = Field(default=None, ge=10, le=10_000)
    """One fixed radius for every tower's area, in place of those of `active_areas`."""
    min_minutes: float = Field(default=10, gt=0)
    """The shortest stop that counts as a stay."""
    max_silence_hours: float = Field(default=24, gt=0, le=24)
    """The longest silence between two records at one place that a stay carries across."""


class AnchorSettings(Section):
    resident_share_of_days: float = Field(default=0.7, ge=0, le=1)
    """The share of the window that a resident's visits span; less is asked of sparse tracks."""
    resident_hours_a_day: float = Field(default=2, ge=0, le=24)
    """How long a resident is present, on average, on the dates when they are seen."""
    min_home_hours: float = Field(default=2, gt=0)
    """The evening and night hours at one place, over the window, below which home is unknown."""
    min_work_hours_a_visit: float = Field(default=2.25, gt=0)
    """The mean hours a day at a workplace that is often visited. Rare visits must be longer."""
    min_work_share_of_days: float = Field(default=0.2, ge=0, le=1)
    """The share of a person's dates on which they go to a workplace."""
