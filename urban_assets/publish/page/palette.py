"""Colour-blind-safe palettes, and class breaks for maps."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urban_assets.translation import translate as _
from urban_assets.vocabulary import ACTIVITIES, LAND_USES

TEXT_COLOUR, GREY, PRIMARY_COLOUR, SECONDARY_COLOUR = "#1c2733", "#a9b1b8", "#0072b2", "#d55e00"
# Okabe and Ito's set, continued with two of Paul Tol's.
CATEGORICAL = (
    *(PRIMARY_COLOUR, "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *(SECONDARY_COLOUR, "#f0e442", "#332288", "#661100"),
)
ACTIVITY_COLOURS = dict(zip(ACTIVITIES, (*CATEGORICAL[:6], GREY), strict=True))
LAND_USE_COLOURS = dict(
    zip(
        LAND_USES,
        ("#efe8d8", "#f3c9b5", "#d3d0e3", "#f3ecb0", "#c3e0c6", "#bfe0e6", "#e6bfd3", "#e6e8ea"),
        strict=True,
    )
)
# ColorBrewer's YlGnBu, YlOrBr and RdBu.
YELLOW_BLUE = ("#edf8b1", "#c7e9b4", "#7fcdbb", "#41b6c4", "#1d91c0", "#225ea8", "#0c2c84")
YELLOW_BROWN = ("#fff7bc", "#fee391", "#fec44f", "#fe9929", "#ec7014", "#cc4c02", "#8c2d04")
DIVERGING = ("#2166ac", "#67a9cf", "#d1e5f0", "#f0f0f0", "#fddbc7", "#ef8a62", "#b2182b")
BREAK_LIMIT_SHARE = 0.8
MIN_CLASS_COUNT = 3
OFF_SCALE = 1e30
"""A value that has a class but no number, such as a ratio to zero. Pages show only its class."""


@dataclass(frozen=True)
class ColourClasses:
    """Class i starts at `edges[i - 1]`. Class 0, for lower values and NaN, is transparent."""

    edges: Sequence[float]
    colours: Sequence[str]
    labels: Sequence[str]

    @classmethod
    def build_sequential(cls, values: ArrayLike, colours: Sequence[str] = YELLOW_BLUE) -> Self:
        """Use breaks from the 1-2-5 series, from about the minimum of `values` to the maximum."""
        edges = compute_round_breaks(values, len(colours))
        minimum = np.nanmin(np.asarray(values, float), initial=np.inf)
        edges = edges[max(0, min(bisect_right(edges, minimum) - 1, len(edges) - MIN_CLASS_COUNT)) :]
        indices = np.linspace(0, len(colours) - 1, len(edges)).round().astype(int)
        return cls(edges, [colours[index] for index in indices], label_classes(edges, ",.10g"))

    @classmethod
    def build_linear(cls, values: ArrayLike, colours: Sequence[str] = YELLOW_BLUE) -> Self:
        """Use equal round steps, for means and shares, which vary too little for 1-2-5 breaks."""
        low, high, maximum = np.nanquantile(np.asarray(values, float), [0, 0.95, 1])
        (step,) = compute_round_breaks([3 * max(high - low, maximum / 10) / len(colours)], 1)
        edges = np.round((low // step + np.arange(len(colours))) * step, 6).tolist()
        return cls(edges, colours, label_classes(edges, ",.10g"))

    @classmethod
    def build_diverging(cls, values: ArrayLike, min_limit: float = 0) -> Self:
        """Use breaks that are symmetric about zero, with negative values red and positive blue.

        The darkest classes start at `min_limit` or beyond, so that small changes stay pale.
        """
        # 2.5 is the largest ratio in the 1-2-5 series.
        limit = 2.499 * min_limit / BREAK_LIMIT_SHARE
        breaks = compute_round_breaks(np.append(np.abs(values), limit), 5)[::2]
        edges = [-np.inf, *(-value for value in reversed(breaks)), *breaks]
        lowest_label = _("below {high}", high=f"{edges[1]:+,.10g}")
        return cls(edges, DIVERGING[::-1], [lowest_label, *label_classes(edges[1:], "+,.10g")])

    def add_lowest_class(self) -> Self:
        """Give the values below the first edge a colour, so that they differ from missing ones."""
        label = _("below {high}", high=f"{self.edges[0]:,.10g}")
        return type(self)([-np.inf, *self.edges], ["#fffff0", *self.colours], [label, *self.labels])

    def classify_values(self, values: ArrayLike) -> NDArray[np.uint8]:
        classes = np.searchsorted(self.edges, np.asarray(values), side="right")
        return np.where(np.isnan(values), 0, classes).astype(np.uint8)


def get_pattern_colour(pattern: int) -> str:
    return CATEGORICAL[(pattern - 1) % len(CATEGORICAL)]


def label_classes(edges: Sequence[float], number_format: str) -> list[str]:
    """Return a label for the class that starts at each of `edges`."""
    texts = [format(edge, number_format) for edge in edges]
    labels = [_("{low} to {high}", low=low, high=high) for low, high in pairwise(texts)]
    return [*labels, _("{low} or more", low=texts[-1])]


def compute_round_breaks(values: ArrayLike, count: int) -> list[float]:
    """Return the last `count` numbers of the 1-2-5 series that are well below the maximum."""
    upper_bound = BREAK_LIMIT_SHARE * (np.nanmax(np.asarray(values, float), initial=0) or 1)
    max_exponent = int(np.floor(np.log10(upper_bound)))
    breaks = [
        float(f"{digit}e{exponent}")
        for exponent in range(max_exponent - count, max_exponent + 1)
        for digit in (1, 2, 5)
    ]
    return [value for value in breaks if value <= upper_bound][-count:]
