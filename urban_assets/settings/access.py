"""Settings of access to facilities."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from urban_assets.settings.section import Section

TravelMode = Literal["walk", "bike", "drive"]
Objective = Literal["coverage", "travel", "worst_served"]


class FacilitySettings(Section):
    site_count: int = Field(default=5, ge=0, le=200)
    """The new sites to propose. At 0, only access is measured."""
    max_travel_minutes: float = Field(default=15, gt=0, le=240)
    """The target: a resident is served if the nearest one is within this time."""
    travel_mode: TravelMode = "walk"
    """How people get there."""
    speed_kmh: float | None = Field(default=None, ge=1, le=200)
    """The top speed of that mode. By default 4.8 on foot, 15 by bike, and the limit by car."""
    objective: Objective = "coverage"
    """`coverage` brings the most people within the target, `travel` saves the most minutes, and
    `worst_served` helps those farthest beyond the target first."""
    categories: list[str] | None = None
    """The categories of existing venues that count, in which `*` matches any text. By default,
    those that mean the same as the facility's name."""
    demand: Literal["residents", "users"] = "residents"
    """Whom the sites are chosen for. `users` weights residents by how much their neighbours are
    seen to use this kind of facility, in check-ins or signalling."""


Facilities = dict[
    Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], FacilitySettings
]
