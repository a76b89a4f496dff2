"""Views for maps. Each has one layer and its legend, and views combine with `+`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.page.blocks import LegendEntry, View
from urban_assets.publish.page.density import Density
from urban_assets.publish.page.layers import Bounds, Geometry, Json, Layer, simplify_shapes
from urban_assets.publish.page.palette import (
    PRIMARY_COLOUR,
    TEXT_COLOUR,
    YELLOW_BLUE,
    ColourClasses,
    compute_round_breaks,
)

MAX_VERTICES = 60_000
MIN_FLOW_WIDTH, MAX_FLOW_WIDTH = 1, 9
CLOSE_UP_SPAN_M = 1500
DOT_SIZE = 8


def build_cell_view(
    lon: ArrayLike,
    lat: ArrayLike,
    values: ArrayLike,
    side_m: ArrayLike,
    classes: ColourClasses,
    unit: str,
) -> View:
    """Colour squares of `side_m`, centred on the points. Later squares are drawn on top."""
    properties = {"value": round_values(values), "side_m": np.asarray(side_m, float).round(1)}
    return _build_fill_view(Geometry.from_points(lon, lat), properties, classes, unit)


def build_polygon_view(
    shapes: ArrayLike,
    values: ArrayLike,
    classes: ColourClasses,
    unit: str,
    names: Iterable[str] = (),
) -> View:
    """Colour the shapely `shapes` by `values`."""
    geometry = Geometry.from_polygons(simplify_shapes(shapes, MAX_VERTICES))
    properties = {"value": round_values(values), **_encode_names(names)}
    if (properties["value"] < classes.edges[0]).any():
        classes = classes.add_lowest_class()
    return _build_fill_view(geometry, properties, classes, unit)


def build_density_view(
    squares: pd.DataFrame, unit: str, colours: Sequence[str] = YELLOW_BLUE
) -> View:
    """Draw contours of `value` per km², from squares with `lon`, `lat` and `side_m`."""
    density = Density.from_squares(squares)
    classes = ColourClasses.build_sequential(density.values, colours)
    bands = simplify_shapes(density.trace_bands(classes.edges), MAX_VERTICES // 3)
    properties = {"value": np.asarray(classes.edges), "is_band": True}
    view = _build_fill_view(Geometry.from_polygons(bands), properties, classes, unit)
    return view + View(table=squares[["lon", "lat", "side_m", "value"]].round(5))


def build_outline_view(shapes: ArrayLike, name: str, colour: str = TEXT_COLOUR) -> View:
    """Draw the shapely `shapes` as lines, and polygons as their boundaries."""
    lines = simplify_shapes(shapes, MAX_VERTICES)
    lines = np.where(shapely.get_dimensions(lines) == 2, shapely.boundary(lines), lines)
    layer = Layer("line", Geometry.from_lines(lines), {"colour": colour, "width": 2}, name)
    return View(layers=[layer], legend=[LegendEntry(name, colour, "line", 2)] if len(lines) else [])


def build_marker_view(
    lon: ArrayLike,
    lat: ArrayLike,
    labels: Iterable[str],
    name: str,
    colour: str = TEXT_COLOUR,
    names: Iterable[str] = (),
) -> View:
    """Draw discs with `labels` of one or two characters inside, and `names` beside them."""
    properties = {"label": list(labels), "colour": colour, **_encode_names(names)}
    layer = Layer("marker", Geometry.from_points(lon, lat), properties, name)
    return View(layers=[layer], legend=[LegendEntry(name, colour, "dot")] if np.size(lon) else [])


def build_dot_view(
    lon: ArrayLike, lat: ArrayLike, name: str, colour: str = TEXT_COLOUR, names: Iterable[str] = ()
) -> View:
    """Draw small dots, such as existing facilities. Their `names` appear when zoomed in."""
    properties = {"colour": colour, **_encode_names(names)}
    layer = Layer("dot", Geometry.from_points(lon, lat), properties, name)
    legend = [LegendEntry(name, colour, "dot", DOT_SIZE)] if np.size(lon) else []
    return View(layers=[layer], legend=legend)


def build_flow_view(
    origins: ArrayLike,
    destinations: ArrayLike,
    values: ArrayLike,
    unit: str,
    names: Iterable[str] = (),
) -> View:
    """Draw an arc between each pair of (lon, lat) rows, whose width follows `values`."""
    if not len(sizes := round_values(values)):
        return View()
    lines = shapely.linestrings(np.stack([origins, destinations], axis=1).astype(float))
    scale = MAX_FLOW_WIDTH / (sizes.max() or 1)
    widths = (sizes * scale).clip(min=MIN_FLOW_WIDTH).round(1)
    properties = {"value": sizes, "width": widths, "colour": PRIMARY_COLOUR, "is_arc": True}
    layer = Layer("line", Geometry.from_lines(lines), properties | _encode_names(names), unit)
    legend = [
        LegendEntry(f"{size:,.10g}", PRIMARY_COLOUR, "line", max(size * scale, MIN_FLOW_WIDTH))
        for size in compute_round_breaks(sizes, 3)
    ]
    return View(layers=[layer], legend=[LegendEntry(unit, "", "heading"), *legend])


def focus_on(lon: ArrayLike, lat: ArrayLike, min_span_m: float = CLOSE_UP_SPAN_M) -> View:
    """Return an empty view that opens the map on the points."""
    return View(bounds=Bounds.from_points(lon, lat, min_span_m=min_span_m))


def round_values(values: ArrayLike) -> FloatArray:
    """Round to three significant digits, or to an integer from 100 upwards."""
    exact = np.asarray(values, float)
    exponents = np.log10(np.abs(exact), out=np.zeros_like(exact), where=np.abs(exact) > 1e-9)
    scale = 10 ** np.maximum(2 - np.floor(exponents), 0)
    return np.asarray(np.round(exact * scale) / scale)


def _build_fill_view(
    geometry: Geometry, properties: Json, classes: ColourClasses, unit: str
) -> View:
    legend = map(LegendEntry, classes.labels, classes.colours, strict=False)
    return View(
        layers=[Layer("fill", geometry, properties, unit, classes)],
        legend=[LegendEntry(unit, "", "heading"), *legend],
    )


def _encode_names(names: Iterable[str]) -> Json:
    texts = pd.Series(list(names), dtype=object).fillna("").astype(str).to_numpy(object)
    return {"name": texts} if len(texts) else {}
