"""PNG previews of the report's figures, for viewers that cannot run JavaScript."""

import warnings
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from urban_assets.geo.plane import METRES_PER_DEGREE
from urban_assets.publish.page.blocks import Figure, Section
from urban_assets.publish.page.layers import Bounds, Json, Layer

FONT_FAMILIES = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC")
SQUARE_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def render_previews(sections: Sequence[Section]) -> dict[str, bytes]:
    """Return a PNG by title for the first view of each figure that has `preview` set."""
    figures = [
        block for section in sections for block in section.blocks if isinstance(block, Figure)
    ]
    return {figure.title: _render_png(figure) for figure in figures if figure.preview}


def _render_png(figure: Figure) -> bytes:
    choices, view = next(iter(figure.views.items()))
    canvas = MatplotlibFigure(figsize=(7, 3.2), dpi=80)
    axes = canvas.add_axes((0.09, 0.08, 0.58, 0.9))
    if figure.basemap:
        _draw_map(axes, view.layers, view.bounds or figure.basemap["bounds"])
    else:
        _draw_stacked_chart(axes, view.data)
    headings = [entry.label for entry in view.legend if entry.shape == "heading"]
    entries = [entry for entry in view.legend if entry.shape != "heading"]
    families = [name for name in FONT_FAMILIES if name in font_manager.get_font_names()]
    legend = canvas.legend(
        handles=[Patch(color=entry.colour, label=entry.label) for entry in entries],
        loc="center right",
        title="\n".join([*(choice[:40] for choice in choices[:1]), *headings[:1]]),
        prop={"family": families, "size": 8},
        title_fontproperties={"family": families, "size": 7},
        frameon=False,
    )
    for text in legend.get_title(), *legend.get_texts():
        text.set_parse_math(False)  # The text may be user input.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # For missing glyphs.
        canvas.savefig(png := BytesIO(), format="png")
    return png.getvalue()


def _draw_stacked_chart(axes: Axes, traces: Sequence[Json]) -> None:
    colours = [trace["marker"]["color"] for trace in traces]
    axes.stackplot(traces[0]["x"], *(trace["y"] for trace in traces), colors=colours, step="mid")


def _draw_map(axes: Axes, layers: Sequence[Layer], bounds: Bounds) -> None:
    aspect = 1 / np.cos(np.radians(bounds.south))
    for layer in layers:
        if layer.kind == "fill":
            _draw_fill_layer(axes, layer, aspect)
        elif layer.kind == "marker":
            colour = layer.properties["colour"]
            axes.plot(*layer.geometry.coordinates.T, "o", color=colour, markersize=4)
    limits = {"xlim": (bounds.west, bounds.east), "ylim": (bounds.south, bounds.north)}
    axes.set(xticks=[], yticks=[], aspect=aspect, **limits)


def _draw_fill_layer(axes: Axes, layer: Layer, aspect: float) -> None:
    assert layer.classes
    class_indices = layer.classes.classify_values(layer.properties["value"])
    colours = np.array(["none", *layer.classes.colours])[class_indices]
    points = layer.geometry.coordinates
    if "side_m" in layer.properties:
        sides = np.reshape(layer.properties["side_m"], (-1, 1, 1)) / METRES_PER_DEGREE
        squares = points[:, None] + sides * SQUARE_CORNERS * [aspect, 1]
        axes.add_collection(PolyCollection(squares, facecolors=colours, antialiased=False))
        return
    ring_lengths, ring_counts, polygon_counts = layer.geometry.lengths
    ring_colours = colours.repeat(polygon_counts).repeat(ring_counts)
    rings = np.split(points, ring_lengths.cumsum()[:-1])
    for colour in set(ring_colours):
        paths = [
            Path(rings[index], closed=True) for index in np.flatnonzero(ring_colours == colour)
        ]
        axes.add_artist(PathPatch(Path.make_compound_path(*paths), facecolor=colour, linewidth=0))
