"""Default QGIS styles, which a GeoPackage carries in its table `layer_styles`."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio

FILL_COLOURS = ["239,243,255", "189,215,231", "107,174,214", "49,130,189", "8,81,156"]
FILL_ALPHA, LINE_COLOUR = 200, "0,114,178,170"
LINE_WIDTHS_MM = [0.2, 0.5, 0.9, 1.5, 2.4]
POINT_SIZES_MM = [1.5, 2, 2.6, 3.3, 4]
CLASS_QUANTILES = [0, 0.4, 0.65, 0.85, 0.95, 1]


def write_layer_styles(path: Path, layers: Mapping[str, gpd.GeoDataFrame]) -> None:
    """Add a graduated style on the first column of each of `layers` to the GeoPackage `path`."""
    styles = pd.DataFrame(
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": list(layers),
            "f_geometry_column": "geom",
            "styleName": list(layers),
            "styleQML": list(map(build_graduated_style, layers.values())),
            "styleSLD": "",
            "useAsDefault": True,
            "description": [f"Classes of {layer.columns[0]}" for layer in layers.values()],
            "owner": "",
            "ui": "",
            "update_time": pd.Series([pd.NaT] * len(layers), dtype="datetime64[ms]"),
        }
    )
    pyogrio.write_dataframe(styles, path, layer="layer_styles", layer_options={"FID": "id"})


def build_graduated_style(layer: gpd.GeoDataFrame) -> str:
    """Return QML with up to five classes of the first column of `layer`, at `CLASS_QUANTILES`."""
    column = layer.columns[0]
    values = layer[column].dropna().to_numpy(float)
    edges = np.unique(
        np.quantile(values if len(values) else [0], CLASS_QUANTILES, method="nearest")
    )
    bounds = list(pairwise(edges)) or [(edges[0], edges[0])]
    dimension = (
        2
        if layer.geom_type.str.contains("Polygon").any()
        else (int(layer.geom_type.str.contains("LineString").any()))
    )
    root = Element("qgis", version="3.28.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="graduatedSymbol", attr=column)
    renderer.set("graduatedMethod", "GraduatedColor" if dimension == 2 else "GraduatedSize")
    ranges, symbols = SubElement(renderer, "ranges"), SubElement(renderer, "symbols")
    for index, (lower, upper) in enumerate(bounds, len(FILL_COLOURS) - len(bounds)):
        label, name = f"{_format_bound(lower)} – {_format_bound(upper)}", str(index)
        limits = {"lower": str(lower), "upper": str(upper)}
        SubElement(ranges, "range", limits, symbol=name, label=label, render="true")
        symbol_type, layer_class, options = _describe_symbol(dimension, index)
        symbol = SubElement(symbols, "symbol", name=name, type=symbol_type, alpha="1")
        symbol_layer = SubElement(symbol, "layer", {"class": layer_class}, enabled="1")
        option_map = SubElement(symbol_layer, "Option", type="Map")
        for key, value in options.items():
            SubElement(option_map, "Option", name=key, type="QString", value=str(value))
    SubElement(root, "layerGeometryType").text = str(dimension)
    return tostring(root, "unicode")


def _describe_symbol(dimension: int, index: int) -> tuple[str, str, dict[str, str | float]]:
    """Return the symbol's type, class and options, for points (0), lines (1) or polygons (2)."""
    if dimension == 1:
        width = LINE_WIDTHS_MM[index]
        return (
            "line",
            "SimpleLine",
            {"line_color": LINE_COLOUR, "line_width": width, "capstyle": "round"},
        )
    colour = f"{FILL_COLOURS[index]},{FILL_ALPHA}"
    if dimension == 0:
        return "marker", "SimpleMarker", {"color": colour, "size": POINT_SIZES_MM[index]}
    return "fill", "SimpleFill", {"color": colour, "outline_style": "no"}


def _format_bound(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"
