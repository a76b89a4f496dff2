"""Settings of visitors' trips."""

from pydantic import Field

from urban_assets.settings.section import Section


class VisitorSettings(Section):
    min_stop_minutes: float = Field(default=45, gt=0, le=1440)
    """Someone from outside whose longest stay is shorter than this only passed through."""
