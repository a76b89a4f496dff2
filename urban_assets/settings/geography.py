"""Settings of the population surface."""

from typing import Literal

from pydantic import Field

from urban_assets.settings.section import Section


class PopulationSettings(Section):
    basis: Literal["residents", "daytime"] = "residents"
    """Whether facilities serve people where they live, or where they spend the working day."""
    total: float | None = Field(default=None, gt=0, le=1e9)
    """The city's residents, where `zones/` gives no population. Homes from signalling, or the
    estimate from buildings, are scaled to it."""
    daytime_column: str | None = None
    """The column of `zones/` with the daytime population. Usual names need no setting."""
