"""The appendix on how well the purposes of stays are inferred."""

from collections.abc import Iterator

import numpy as np

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page import charts
from urban_assets.publish.page.basemap import Basemap
from urban_assets.publish.page.blocks import Figure, Section, TableBlock
from urban_assets.publish.page.charts import PERCENT_FORMAT, build_axis
from urban_assets.publish.page.palette import GREY, PRIMARY_COLOUR
from urban_assets.publish.report.formatting import (
    SHORT_ACTIVITY_NAMES,
    format_list,
    format_percent,
)
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.vocabulary import ACTIVITIES, LAND_USES

SCORE_LABELS = {
    "accuracy": N_("Stays given the right purpose"),
    "accuracy_without_home_work": N_("The same, without home and work"),
    "macro_f1": N_("Score in which every purpose counts alike"),
    "calibration_error": N_("Gap between confidence and accuracy"),
}
EXPECTED_LAND_USES = {"H": "R", "S": "B"}


def build_sections(publication: Publication, basemap: Basemap | None) -> Iterator[Section]:
    if not publication.has_rows("visits"):
        return
    blocks: list[Figure | TableBlock] = []
    limitations = list(_describe_limitations(publication))
    paragraphs = [
        _(
            "Phone records say where someone stopped, and not why. A model infers the purpose from "
            "the time, the place and the person's other stays."
        )
    ]
    if publication.has_rows("model"):
        scores = publication.get_rows("model").set_index("score")["value"].map(format_percent)
        finding = _(
            "The model gives the right purpose to {accuracy} of the labelled stays of people whom "
            "it never saw (95% interval: {low} to {high}).",
            accuracy=scores["accuracy"],
            low=scores["accuracy_low"],
            high=scores["accuracy_high"],
        )
        blocks.append(_build_score_table(publication))
        if publication.has_rows("confusion"):
            blocks.append(_build_confusion_figure(publication))
    else:
        finding = _(
            "The accuracy of the purposes has not been measured here, as too few people's stays "
            "are labelled."
        )
        paragraphs.append(_("Labelled stays in the folder labels/ would measure it."))
    if publication.has_rows("land_use"):
        blocks += _build_land_use_figures(publication)
    findings = [" ".join([finding, *limitations])]
    yield Section(_("The purposes of stays"), paragraphs, blocks, findings, order=30)


def _describe_limitations(publication: Publication) -> Iterator[str]:
    codes = publication.metadata.predictable_activities or "".join(ACTIVITIES)
    if codes == "HWO":
        yield _("Only home, work and other can be told apart.")
    elif names := [_(name).lower() for code, name in ACTIVITIES.items() if code not in codes]:
        yield _("These purposes count as other: {purposes}.", purposes=format_list(names))
    if any(publication.get_rows("model").get("one_sided", [])):
        yield _("The labels are one-sided, so accuracy on them says little of other stays.")


def _build_score_table(publication: Publication) -> TableBlock:
    scores = publication.get_rows("model").set_index("score")["value"]
    rows = [
        [_(name), format_percent(scores[score])]
        for score, name in SCORE_LABELS.items()
        if score in scores
    ]
    if publication.has_rows("recall"):
        recall = publication.get_rows("recall").set_index("activity")["recall"]
        rows += [
            [_("{activity}: stays found", activity=_(name)), format_percent(recall[code])]
            for code, name in ACTIVITIES.items()
            if code in recall
        ]
    caption = _(
        "Scored on labelled people who were left out of training. Home and work are most stays "
        "and the easiest, so the first figure alone flatters."
    )
    return TableBlock(_("How often the model is right"), caption, [_("Measure"), _("Score")], rows)


def _build_confusion_figure(publication: Publication) -> Figure:
    rows = publication.get_rows("confusion")
    shares = rows.pivot(index="activity", columns="predicted", values="share")
    shares = shares.reindex(list(ACTIVITIES), columns=list(ACTIVITIES)).dropna(how="all")
    names = {code: _(name) for code, name in SHORT_ACTIVITY_NAMES.items()}
    caption = _(
        "Each row is a label, and each column the model's answer. Blank cells have no one, or too "
        "few people to show."
    )
    shares = shares.rename(index=names, columns=names)
    view = charts.build_labelled_heatmap(shares, PERCENT_FORMAT, rotate_labels=True)
    return Figure(_("Which purposes it confuses"), caption, {(): view})


def _build_land_use_figures(publication: Publication) -> Iterator[Figure]:
    """Compare the land use around the stays of an activity with that around all other stays."""
    rows = publication.get_rows("land_use").dropna(subset="land_use").query("land_use >= 0")
    land_use_names = dict(enumerate(map(_, LAND_USES.values())))
    for code, land_use_code in EXPECTED_LAND_USES.items():
        name, other_label = _(ACTIVITIES[code]), _("All other stays")
        rows["stays"] = np.where(
            rows["activity"] == list(ACTIVITIES).index(code), name, other_label
        )
        stays = rows.pivot_table("value", "land_use", "stays", "sum", fill_value=0)
        if stays.shape[1] < 2:
            continue
        shares = (stays / stays.sum())[[name, other_label]].rename(index=land_use_names)
        view = charts.build_column_chart(
            shares.reset_index(drop=True),
            {name: PRIMARY_COLOUR, other_label: GREY},
            charts.build_label_axis(shares.index, tickangle=-35),
            build_axis(_("Share of stays on mapped land"), tickformat=PERCENT_FORMAT),
            "group",
        )
        land_use_name = _(LAND_USES[land_use_code])
        activity_share, other_share = shares.reindex([land_use_name], fill_value=0).iloc[0]
        caption = _(
            "Of these stays, {share} are on {land_use} land, against {other_share} of the others. "
            "Land use is also an input of the model, so this checks consistency, not accuracy.",
            share=format_percent(activity_share),
            land_use=land_use_name.lower(),
            other_share=format_percent(other_share),
        )
        yield Figure(_("{activity} against land use", activity=name), caption, {(): view})
