"""Charts as plain plotly traces, each with the table of its CSV download."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape, unescape
from textwrap import wrap
from unicodedata import east_asian_width

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from urban_assets.geo.plane import FloatArray
from urban_assets.publish.page.blocks import LegendEntry, View
from urban_assets.publish.page.layers import Json
from urban_assets.publish.page.palette import GREY, PRIMARY_COLOUR, TEXT_COLOUR, YELLOW_BLUE

LABEL_WIDTH, NARROW_LABEL_WIDTH, NARROW_ROW_WIDTH = 34, 20, 52
"""In Latin characters."""
MAX_NARROW_TEXT_COLUMNS = 7
PERCENT_FORMAT = ".0%"
HOUR_AXIS: Json = {
    "tickvals": list(range(0, 25, 6)),
    "ticktext": [f"{hour:02}:00" for hour in range(0, 25, 6)],
    "tickangle": 0,
}


def escape_label(label: object) -> str:
    """Escape `label`, since Plotly interprets HTML tags such as `<a href>` in any text."""
    return escape(str(label), quote=False)


def build_axis(title: str = "", **options: object) -> Json:
    return {
        "title": {"text": escape_label(title), "standoff": 10, "font": {"size": 12.5}},
        **options,
    }


def build_label_axis(labels: Iterable[object], **options: object) -> Json:
    """Put `labels` at ticks 0, 1, 2 and so on, so that duplicate or numeric ones are preserved."""
    texts = _wrap_labels(labels, LABEL_WIDTH)
    return {"tickvals": list(range(len(texts))), "ticktext": texts, "showgrid": False, **options}


def build_bar_chart(
    values: pd.Series,
    texts: Sequence[str],
    title: str,
    colour: str | Sequence[str] = PRIMARY_COLOUR,
) -> View:
    """Draw a horizontal bar for each of `values`, from the top down, annotated with `texts`."""
    trace = {
        **{"type": "bar", "orientation": "h", "width": 0.62},
        **{"x": _round_values(values), "y": np.arange(len(values))},
        **{"text": list(map(escape_label, texts)), "textposition": "outside", "cliponaxis": False},
        **{"marker": {"color": colour}, "hoverinfo": "skip", "constraintext": "none"},
    }
    margin = np.abs(values).max() * (0.1 + 0.035 * max(map(len, texts)))
    axis_range = [values.min() - margin if values.min() < 0 else 0, max(values.max(), 0) + margin]
    x_axis = build_axis(title, showticklabels=False, showgrid=False, range=axis_range)
    view = _build_row_chart(trace, values.to_frame(title), x_axis)
    return view + View(narrow={"trace": {"width": 0.34}})


def build_interval_chart(table: pd.DataFrame, title: str, number_format: str = ",.3~r") -> View:
    """Draw each row's `value` as a dot, on a line from its `low` to its `high`."""
    value, low, high = (_round_values(table[name]) for name in ("value", "low", "high"))
    errors = {"array": (high - value).round(4), "arrayminus": (value - low).round(4)}
    trace = {
        **{"type": "scatter", "mode": "markers", "x": value, "y": np.arange(len(table))},
        "marker": {"color": PRIMARY_COLOUR, "size": 9},
        "error_x": errors | {"color": PRIMARY_COLOUR, "width": 0, "thickness": 2},
        "hovertemplate": f"%{{x:{number_format}}}<extra></extra>",
    }
    x_axis = build_axis(title, tickformat=number_format, rangemode="tozero", zeroline=True)
    return _build_row_chart(trace, table[["value", "low", "high"]], x_axis)


def build_column_chart(
    table: pd.DataFrame, colours: Mapping[str, str], x_axis: Json, y_axis: Json, mode: str = "stack"
) -> View:
    """Draw a series of vertical bars for each column of `table`, against its index."""
    traces = _build_traces(table, colours, y_axis, type="bar")
    layout = _build_layout(x_axis, y_axis, barmode=mode, bargap=0.15)
    legend = [LegendEntry(name, colours[name]) for name in table if name]
    return View(traces, layout, legend, table=_label_rows(table, x_axis))


def build_line_chart(
    table: pd.DataFrame, colours: Mapping[str, str], x_axis: Json, y_axis: Json
) -> View:
    """Draw a line for each column of `table`, against its index."""
    mode = "lines+markers" if len(table) <= 16 else "lines"
    traces = _build_traces(table, colours, y_axis, type="scatter", mode=mode)
    legend = [LegendEntry(name, colours[name], "line") for name in table if name]
    return View(traces, _build_layout(x_axis, y_axis), legend, table=_label_rows(table, x_axis))


def build_scatter_chart(
    x: ArrayLike, y: ArrayLike, names: Iterable[str], x_axis: Json, y_axis: Json
) -> View:
    """Draw a dot for each of `names`, and the line on which `x` equals `y`."""
    table = pd.DataFrame({"name": list(names), "x": _round_values(x), "y": _round_values(y)})
    limits = [table[["x", "y"]].min(axis=None), table[["x", "y"]].max(axis=None)]
    diagonal = {"x": np.array(limits), "y": np.array(limits), "mode": "lines", "hoverinfo": "skip"}
    dots = {
        **{"x": table["x"], "y": table["y"], "mode": "markers"},
        "text": table["name"].map(escape_label),
        "marker": {"color": PRIMARY_COLOUR, "size": 7, "opacity": 0.6},
        "hovertemplate": "%{text}: %{x:,.3~r}, %{y:,.3~r}<extra></extra>",
    }
    traces = [diagonal | {"line": {"color": GREY, "width": 1, "dash": "dot"}}, dots]
    titles = {"x": _get_axis_title(x_axis) or "x", "y": _get_axis_title(y_axis) or "y"}
    return View(traces, {"xaxis": x_axis, "yaxis": y_axis}, table=table.rename(columns=titles))


def build_heatmap(
    table: pd.DataFrame, x_axis: Json, y_axis: Json, unit: str, number_format: str = ",.3~r"
) -> View:
    """Draw `table` with its columns on x and its index on y. NaN is transparent."""
    colours = ["#ffffd9", *YELLOW_BLUE]
    trace = {
        **{"type": "heatmap", "x": table.columns, "y": table.index, "z": _round_values(table)},
        **{"zmin": 0, "zmax": np.nanmax(table.to_numpy(float), initial=1e-4)},
        "colorscale": list(zip(np.linspace(0, 1, len(colours)).tolist(), colours, strict=True)),
        "colorbar": {
            **{"title": {"text": escape_label(unit), "side": "right"}, "tickformat": number_format},
            **{"thickness": 10, "outlinewidth": 0},
        },
        **{"hovertemplate": f"%{{z:{number_format}}}<extra></extra>", "hoverongaps": False},
    }
    layout = _build_layout(x_axis, {"showgrid": False} | y_axis)
    return View([trace], layout, table=_label_rows(table, y_axis))


def build_labelled_heatmap(
    table: pd.DataFrame, number_format: str, rotate_labels: bool = False
) -> View:
    """Draw a heatmap with categorical axes. Print each cell's value, where it fits."""
    x_axis = build_label_axis(table.columns, tickangle=-35 if rotate_labels else 0, ticks="")
    y_axis = build_label_axis(table.index, range=[len(table) - 0.5, -0.5], ticks="")
    view = build_heatmap(pd.DataFrame(table.to_numpy(float)), x_axis, y_axis, "", number_format)
    cell_options = {
        "texttemplate": f"%{{z:{number_format}}}",
        "textfont": {"size": 11, "color": TEXT_COLOUR},
        "colorscale": [(0, "#f1f6fa"), (1, "#4aa3df")],  # Dark text is legible on all of it.
    }
    trace = view.data[0] | cell_options | {"xgap": 2, "ygap": 2, "showscale": False}
    height = (150 if rotate_labels else 60) + len(table) * (38 if len(table) < 10 else 26)

    is_dense = len(table.columns) > MAX_NARROW_TEXT_COLUMNS
    has_long_labels = max(map(len, x_axis["ticktext"])) > 3
    narrow_x_axis: Json = {"tickangle": -90 if has_long_labels else 0, "tickfont": {"size": 10}}
    if not is_dense:
        narrow_x_axis["ticktext"] = _wrap_labels(table.columns, NARROW_LABEL_WIDTH)
    narrow_y_axis = {"ticktext": _wrap_labels(table.index, NARROW_LABEL_WIDTH)}
    colour_bar = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    narrow = {
        "layout": {
            "xaxis": narrow_x_axis,
            "yaxis": narrow_y_axis | {"tickfont": {"size": 10}},
            "height": height + (70 if has_long_labels else 0),
        },
        "trace": {"textfont": {"size": 10}, "xgap": 1, "ygap": 1}
        | ({"texttemplate": "", "showscale": True, "colorbar": colour_bar} if is_dense else {}),
    }
    layout = view.layout | {"height": height}
    return replace(view, data=[trace], layout=layout, narrow=narrow, table=_label_rows(table, {}))


def disaggregate_blocks(
    blocks: Iterable[tuple[slice, slice, float]], valid_mask: NDArray[np.bool_]
) -> FloatArray:
    """Distribute each block's value evenly over its cells in `valid_mask` that are still empty.

    Pass the finest blocks first: a merged row excludes the records of the finer rows inside it.
    """
    cells = np.zeros(valid_mask.shape)
    for rows, columns, value in blocks:
        block, target_mask = cells[rows, columns], valid_mask[rows, columns]
        if (empty_mask := target_mask & (block == 0)).any():
            target_mask = empty_mask
        block[target_mask] += value / (target_mask.sum() or 1)
    return cells


def _wrap_labels(labels: Iterable[object], width: int) -> list[str]:
    """Escape `labels`, and wrap them at `width`. A CJK character counts as two."""
    texts = []
    for label in map(str, labels):
        wide_share = np.mean([east_asian_width(character) == "W" for character in label or " "])
        lines = wrap(label, round(width / (1 + wide_share)), max_lines=3, placeholder="…")
        texts.append("<br>".join(map(escape_label, lines)))
    return texts


def _build_layout(x_axis: Json, y_axis: Json, **options: object) -> Json:
    return {"xaxis": {"showgrid": False} | x_axis, "yaxis": y_axis, **options}


def _build_row_chart(trace: Json, table: pd.DataFrame, x_axis: Json) -> View:
    """Lay out a labelled row for each of `table`. On a phone, each label is above its row."""
    row_count = len(table)
    y_axis = build_label_axis(table.index, range=[row_count - 0.5, -0.5])
    line_count = 1 + max(text.count("<br>") for text in y_axis["ticktext"])
    height = 50 + row_count * max(48 if row_count <= 7 else 32, 16 * line_count + 4)
    texts = _wrap_labels(table.index, NARROW_ROW_WIDTH)
    position = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom"}
    narrow_layout = {
        "yaxis": {"showticklabels": False, "range": [row_count - 0.6, -0.85]},
        "height": 60 + row_count * (64 if any("<br>" in text for text in texts) else 44),
        "annotations": [
            position | {"text": text, "y": index - 0.16, "showarrow": False, "align": "left"}
            for index, text in enumerate(texts)
        ],
    }
    layout = {"xaxis": x_axis, "yaxis": y_axis, "height": height}
    return View([trace], layout, narrow={"layout": narrow_layout}, table=_label_rows(table, {}))


def _build_traces(
    table: pd.DataFrame, colours: Mapping[str, str], y_axis: Json, **trace_options: str
) -> list[Json]:
    return [
        {
            **{"x": table.index, "y": _round_values(table[name]), "name": escape_label(name)},
            "marker": {"color": colours[name]},
            "hovertemplate": f"%{{y:{y_axis.get('tickformat', ',.3~r')}}}",
            **trace_options,
        }
        for name in table
    ]


def _get_axis_title(axis: Json) -> str:
    return unescape(axis.get("title", {}).get("text", ""))


def _label_rows(table: pd.DataFrame, axis: Json) -> pd.DataFrame:
    """Move the index of `table` to a column, as the tick labels of `axis` if it has one each."""
    labels = table.index.tolist()
    if labels == axis.get("tickvals"):
        labels = [unescape(text.replace("<br>", " ")) for text in axis["ticktext"]]
    rows = pd.DataFrame(_round_values(table), columns=[str(name) or "value" for name in table])
    title = _get_axis_title(axis) or table.index.name or "label"
    rows.insert(0, title, labels, allow_duplicates=True)
    return rows


def _round_values(values: ArrayLike) -> FloatArray:
    return np.round(np.asarray(values, float), 4)
