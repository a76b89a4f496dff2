"""city.yaml as typed models."""

from datetime import date
from typing import Literal

from pydantic import Field, field_validator

from urban_assets.day_types import load_holiday_calendar
from urban_assets.settings.access import Facilities
from urban_assets.settings.activity import ActivitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.culture import CultureSettings
from urban_assets.settings.geography import PopulationSettings
from urban_assets.settings.indicators import CalibrationSettings, NamedPeriods
from urban_assets.settings.mobility import AnchorSettings, StaySettings
from urban_assets.settings.publish import FlowSettings, PublishSettings
from urban_assets.settings.section import Section, TimeZone
from urban_assets.settings.sources import SourceSettings
from urban_assets.settings.travel import TripSettings
from urban_assets.settings.visitors import VisitorSettings


class ComputeSettings(Section):
    """How the work is run. Changing these recomputes nothing."""

    memory_gb: float = Field(default=4, gt=0)
    """The memory that a run, or each worker of a cluster, aims to stay within."""
    threads: int | None = Field(default=None, ge=1)
    """How many pieces of work run at once on this machine. Every core by default."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as `tcp://127.0.0.1:8786`."""
    settle_s: float = Field(default=2, ge=0)
    """How long a dropped file must be unchanged before it is read. Raise it for slow links."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the purpose model runs. `auto` takes a CUDA card if torch supports it."""


class RetentionSettings(Section):
    raw_record_days: int | None = Field(default=None, ge=1, le=36_500)
    """Records dated more than this many days before today are deleted, with their originals.
    Unset, nothing is ever deleted."""


class DeliverySettings(Section):
    max_delay_hours: float | None = Field(default=None, gt=0, le=1_000_000)
    """For a regular feed: if its latest record is older than this, the city is overdue."""


class Settings(Section):
    timezone: TimeZone
    """The city's IANA time zone, such as `Asia/Shanghai`."""
    baseline_start: date | None = None
    """The first of the 14 days that the model and the tower spacing are learned from."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The seed of every random choice."""
    holidays: list[date] | str = []
    """A country such as `CN`, a region such as `DE-BY`, or a list of dates. They are counted apart
    from weekdays and weekends."""
    periods: NamedPeriods = {}
    """Named spans of dates beside the calendar months, as `before: [2019-04-01, 2019-04-07]`."""
    language: Literal["en", "zh"] = "en"
    """The language of the pages: English or Simplified Chinese."""

    signalling: SourceSettings = SourceSettings()
    cells: SourceSettings = SourceSettings()
    landuse: SourceSettings = SourceSettings()
    checkins: SourceSettings = SourceSettings()
    venues: SourceSettings = SourceSettings()
    labels: SourceSettings = SourceSettings()
    zones: SourceSettings = SourceSettings()
    osm: SourceSettings = SourceSettings()
    streets: SourceSettings = SourceSettings()
    boundary: SourceSettings = SourceSettings()
    candidates: SourceSettings = SourceSettings()
    exclusions: SourceSettings = SourceSettings()
    surveys: SourceSettings = SourceSettings()

    categories: CategorySettings = CategorySettings()
    stays: StaySettings = StaySettings()
    anchors: AnchorSettings = AnchorSettings()
    activity: ActivitySettings = ActivitySettings()
    trips: TripSettings = TripSettings()
    visitors: VisitorSettings = VisitorSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    population: PopulationSettings = PopulationSettings()
    facilities: Facilities = {}
    """The kinds of facility to measure access to and to propose sites for, such as `library`."""
    culture: CultureSettings = CultureSettings()
    flows: FlowSettings = FlowSettings()
    publish: PublishSettings = PublishSettings()
    delivery: DeliverySettings = DeliverySettings()
    retention: RetentionSettings = RetentionSettings()
    compute: ComputeSettings = ComputeSettings()

    @field_validator("holidays", mode="before")
    @classmethod
    def _validate_holidays(cls, value: object) -> list[date] | str:
        if isinstance(value, str) and not value[:1].isdigit():
            load_holiday_calendar(value, date.today().year)
            return value.upper()
        values = value if isinstance(value, list | tuple | set) else [value]
        try:
            return sorted({date.fromisoformat(str(item)) for item in values})
        except ValueError:
            raise ValueError(
                f"{value!r} is neither a country code such as CN nor a list of dates such as "
                "[2019-04-05, 2019-05-01]"
            ) from None
