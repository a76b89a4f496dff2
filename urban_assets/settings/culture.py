"""Settings of patterns, centres, grids and sites."""

from typing import Literal, Self

from pydantic import Field, model_validator

from urban_assets.settings.section import Section


class FanSettings(Section):
    """Who counts as a cultural fan."""

    source: Literal["auto", "checkins", "signalling"] = "auto"
    """Where visits come from. `auto` takes check-ins, which name the venue, unless they give
    under 50 fans and signalling gives more."""
    min_checkins: int = Field(default=20, ge=1)
    """The check-ins at cultural venues that make a fan."""
    min_stays: int | None = Field(default=None, ge=1)
    """The same for stays from signalling. By default the number, from 3 to 20, at which the
    fans make two thirds of all such visits."""
    venue_radius_m: float = Field(default=600, gt=0)
    """How far from a leisure or sports stay its venue may be."""
    max_fans: int = Field(default=100_000, ge=1)
    """Past this many, a fixed sample of the fans stands for all of them, which bounds time and
    memory. Demand and gains are scaled up to all fans."""


class PatternSettings(Section):
    """The pattern model, TLDA."""

    min_k: int = Field(default=3, ge=1, le=15)
    """The fewest patterns to choose. Set it equal to `max_k` to fix their number. The numbers
    from 3 to 9 are then still scored."""
    max_k: int = Field(default=9, ge=1, le=15)
    """The most patterns to choose."""
    criterion: Literal["prediction", "tcv"] = "prediction"
    """What chooses the number of patterns: how well they predict a fan's other venues, or the
    highest temporal coherence, as in the paper."""
    time_weight: float = Field(default=0.75, ge=0, le=1)
    """How much a visit's time counts beside its category. At 0 the model is plain LDA."""
    sweeps: int = Field(default=100, ge=10, le=10_000)
    """Gibbs sweeps for each number of patterns."""
    alpha: float | None = Field(default=None, ge=0.001, le=1000)
    """The paper's α: the visits to each pattern that a fan is assumed to start with. By default it
    is learned for each pattern."""
    beta: float = Field(default=0.05, ge=0.001, le=1000)
    """The paper's β: the visits to each category that a pattern is assumed to start with."""
    gamma: float = Field(default=50, ge=0.001, le=1e6)
    """The paper's γ: the visits that a pattern is assumed to start with, at the times of the whole
    city. A larger value makes the patterns' times more alike."""
    tau: float = Field(default=1, ge=0.1, le=10)
    """The paper's τ: the power of each association in temporal coherence. A larger value favours
    strong associations."""
    window_size: int = Field(default=10, ge=2, le=100)
    """The consecutive visits of a fan that count as occurring together, in coherence."""

    @model_validator(mode="after")
    def _check_k_range(self) -> Self:
        if self.min_k > self.max_k:
            raise ValueError(f"min_k ({self.min_k}) exceeds max_k ({self.max_k}); set both")
        return self


class CentreSettings(Section):
    """Fans' centres of activity, by POPTICS."""

    eta: float = Field(default=0.1, gt=0, le=1)
    """The share of a fan's check-ins that a centre needs."""
    min_kept_share: float = Field(default=0.5, gt=0, le=1)
    """The least share of a fan's check-ins that their centres hold together."""
    min_radius_m: float = Field(default=400, gt=0)
    """The floor on the reachability threshold and on a centre's radius."""


class GridSettings(Section):
    """Demand, supply and their ratio."""

    cell_m: float = Field(default=400, ge=200, le=5000)
    """The side of a cell, which is also the narrowest kernel and the spacing of candidate sites."""
    min_people: float = Field(default=5, ge=0)
    """A cell whose demand rests on fewer effective fans is marked as low evidence."""


class SiteSettings(Section):
    """Proposed sites."""

    count: int = Field(default=10, ge=1, le=200)
    """Sites for each pattern."""
    min_fans: float = Field(default=3, ge=0)
    """A site whose gain rests on fewer effective fans is not proposed."""
    reach_m: float | None = Field(default=None, ge=100, le=20_000)
    """The distance at which a venue's service has faded to 61%. By default it follows how far
    each pattern's fans are from their nearest venue."""


class CultureSettings(Section):
    fans: FanSettings = FanSettings()
    patterns: PatternSettings = PatternSettings()
    centres: CentreSettings = CentreSettings()
    grid: GridSettings = GridSettings()
    sites: SiteSettings = SiteSettings()
