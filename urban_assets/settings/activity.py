"""Settings of the purpose model."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from urban_assets.settings.section import Section

type SurveyedComponent = Literal[
    "meeting_or_class",
    "morning_shopping",
    "afternoon_shopping",
    "lunch",
    "day_outing",
    "evening_out",
    "morning_exercise",
    "evening_exercise",
    "morning_medical",
    "afternoon_medical",
    "errand",
    "day_visit",
    "evening_visit",
    "drop_off",
]


def _require_positive_sum(frequencies: list[float]) -> list[float]:
    if not sum(frequencies):
        raise ValueError("at least one frequency must be above 0")
    return frequencies


Frequencies = Annotated[list[NonNegativeFloat], AfterValidator(_require_positive_sum)]


class ComponentPrior(Section):
    """What a survey measures of one kind of visit. An unset field keeps its built-in value."""

    shares: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """Its percentage of visits on a workday, and on a day off."""
    arrival_hour: tuple[Annotated[float, Field(ge=0, le=24)], PositiveFloat] | None = None
    """The mean local hour of arrival, and its standard deviation."""
    duration_min: tuple[PositiveFloat, PositiveFloat] | None = None
    """The median duration, and the standard deviation of its logarithm."""
    home_distance_m: tuple[PositiveFloat, PositiveFloat] | None = None
    """The same for the distance from home."""
    sequences: Annotated[Frequencies, Field(min_length=10, max_length=10)] | None = None
    """Relative frequency by the stays before and after: HH, HW, HV, WH, WW, WV, VH, VW and VV,
    where V is a visit, then any of those without W on a day that includes work."""
    detour_ratios: Annotated[Frequencies, Field(min_length=5, max_length=5)] | None = None
    """Relative frequency by the share of the way between those stays that the visit adds: under
    0.1, under 0.3, under 0.7, under 0.97, and more."""
    near_work_share: float | None = Field(None, ge=0, le=1)
    """The share that is near the workplace, for people who have one."""


class PaperSettings(Section):
    """The first paper's table 2. They apply to `activity.model: paper`."""

    hidden_size: int = Field(16, ge=1, le=1024)
    """The hidden dimension of both networks."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The dropout rate of their inputs and hidden layers."""
    iterations: int = Field(10, ge=0)
    """Rounds of expectation-maximisation."""
    epochs: PositiveInt = 200
    """Epochs of pre-training, and of each network in each round."""
    draw: Literal["max", "sample", "mean"] = "max"
    """How labels are drawn from the first network. `max` is the paper's "max-pooling"."""
    optimiser: Literal["RMSprop", "Adam", "Adagrad", "SGD"] = "RMSprop"
    """The optimiser of both networks."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    """Its learning rate."""
    weight_decay: float = Field(5e-4, ge=0, le=1)
    """The paper's "Lr decay"."""


class ActivitySettings(Section):
    model: Literal["default", "paper"] = "default"
    """`paper` has paper 1's features, networks and table 2. It needs labels, and is slow."""
    weekend: list[Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]] = ["Sat", "Sun"]
    """The days on which most people do not work."""
    priors: dict[SurveyedComponent, ComponentPrior] = {}
    """The hours, lengths and shares of each kind of visit, as `fit_purpose_priors` gives them for
    your own travel survey. By default they are those of Santiago de Chile in 2012."""
    chains_per_shard: int = Field(10_000, ge=10, le=100_000)
    """The most people's days in one graph, approximately."""
    paper: PaperSettings = PaperSettings()
