"""Settings of linked trips."""

from typing import Annotated

from pydantic import Field, field_validator

from urban_assets.settings.section import Section

PeriodName = Annotated[str, Field(pattern=r"^[^\W_]\w{0,39}$")]


class TripSettings(Section):
    max_wait_minutes: float = Field(default=25, ge=0, le=240)
    """The longest stop on the direct route that counts as a wait or transfer, not as a visit."""
    time_periods: dict[PeriodName, Annotated[int, Field(ge=0, le=23)]] = Field(
        default={"am_peak": 6, "midday": 10, "pm_peak": 16, "evening": 20, "night": 23},
        min_length=1,
    )
    """The periods of the day, each with the whole hour at which it starts. It runs to the next."""

    @field_validator("time_periods")
    @classmethod
    def _sort_periods(cls, periods: dict[str, int]) -> dict[str, int]:
        if len(set(periods.values())) < len(periods):
            raise ValueError(f"two periods of {periods} start at the same hour")
        return dict(sorted(periods.items(), key=lambda period: period[1]))

    def list_hour_periods(self) -> list[str]:
        """Return the name of the period of each hour from 0 to 23."""
        starts = self.time_periods
        return [min(starts, key=lambda name: (hour - starts[name]) % 24) for hour in range(24)]
