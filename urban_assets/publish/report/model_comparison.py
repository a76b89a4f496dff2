"""The appendix with the first paper's table 3 and figure 5, for the city's own labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock
from urban_assets.publish.page.charts import PERCENT_FORMAT, build_axis
from urban_assets.publish.page.palette import PRIMARY_COLOUR
from urban_assets.publish.report.formatting import format_percent
from urban_assets.publish.report.purposes import SCORE_LABELS
from urban_assets.translation import translate as _

BIN_PERCENT = 2


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not publication.has_rows("model"):
        return
    blocks: list[Figure | TableBlock] = []
    scores = publication.get_rows("model").set_index("score")["value"].map(format_percent)
    if rows := [
        [_(label), scores[name], scores[f"markov_{name}"]]
        for name, label in SCORE_LABELS.items()
        if name in scores and f"markov_{name}" in scores
    ]:
        caption = _(
            "The Markov network is a simpler model that learns from the same labels, and is scored "
            "on the same people."
        )
        header = [_("Measure"), _("This model"), _("Markov network")]
        blocks.append(TableBlock(_("Against a simpler model"), caption, header, rows))
    if len(accuracies := publication.get_rows("shard_accuracy").get("accuracy", [])) > 1:
        blocks.append(_build_shard_figure(pd.Series(accuracies)))
    if publication.has_rows("training_curve"):
        blocks.append(_build_curve_figure(publication.get_rows("training_curve")))
    if blocks:
        yield Section(_("Checks of the purpose model"), [], blocks, order=31)


def _build_shard_figure(accuracies: pd.Series) -> Figure:
    bins = np.rint(100 * accuracies / BIN_PERCENT) * BIN_PERCENT / 100
    view = charts.build_column_chart(
        bins.value_counts().sort_index().to_frame(""),
        {"": PRIMARY_COLOUR},
        build_axis(_("Stays given the right purpose"), tickformat=PERCENT_FORMAT),
        build_axis(_("Shards")),
    )
    caption = _(
        "A shard is a group of people on one date, whose stays the model reads together. Shards "
        "with too few labelled people are left out."
    )
    return Figure(_("Accuracy by shard"), caption, {(): view})


def _build_curve_figure(curve: pd.DataFrame) -> Figure:
    view = charts.build_line_chart(
        curve.set_index("step")["accuracy"].to_frame(""),
        {"": PRIMARY_COLOUR},
        build_axis(_("Training step")),
        build_axis(_("Stays given the right purpose"), tickformat=PERCENT_FORMAT),
    )
    caption = _("Scored on labelled stays outside home and work that were left out of training.")
    return Figure(_("Accuracy during training"), caption, {(): view})
