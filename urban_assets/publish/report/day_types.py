"""The day types that the average day covers, and the table that compares them."""

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.page.blocks import TableBlock
from urban_assets.publish.report.formatting import DAY_TYPE_LABELS, format_count, format_list
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.vocabulary import HOLIDAY, WEEKDAY, WEEKEND

DATE_COUNT_TEXTS = {
    WEEKDAY: (N_("{count} weekday"), N_("{count} weekdays")),
    WEEKEND: (N_("{count} weekend day"), N_("{count} weekend days")),
    HOLIDAY: (N_("{count} holiday"), N_("{count} holidays")),
}
"""The singular and the plural."""
UNWEIGHTED_DATE_TEXTS = (
    N_(
        "It leaves out {count} date that could not be scaled to the census, as no home was found "
        "in any zone with a population."
    ),
    N_(
        "It leaves out {count} dates that could not be scaled to the census, as no home was found "
        "in any zone with a population."
    ),
)
COMPARED_HOURS = (3, 11)


def describe_average_day(publication: Publication) -> str:
    metadata = publication.metadata
    counts = [
        _(DATE_COUNT_TEXTS[day_type][count > 1], count=count)
        for day_type, count in metadata.date_counts.items()
    ]
    text = _("The average covers {dates}.", dates=format_list(counts))
    if count := metadata.unweighted_date_count:
        text += " " + _(UNWEIGHTED_DATE_TEXTS[count > 1], count=count)
    return text


def build_day_type_table(publication: Publication) -> TableBlock | None:
    """Compare the day types' trips and population; None if there is only one type."""
    date_counts = publication.metadata.date_counts
    if len(date_counts) < 2:
        return None
    presence = publication.get_day_type_rows("presence")
    selections = {_("Trips a day"): publication.get_day_type_rows("flows")} | {
        _("People at {time}", time=f"{hour:02}:30"): presence[presence["hour"] == hour]
        for hour in COMPARED_HOURS
    }
    totals = [rows.groupby("day_type")["value"].sum() for rows in selections.values()]
    rows = [
        [
            _(DAY_TYPE_LABELS[day_type]),
            str(count),
            *(format_count(values[day_type]) if day_type in values else "" for values in totals),
        ]
        for day_type, count in date_counts.items()
    ]
    caption = _("An average date of each type. A blank cell has no one, or too few people to show.")
    header = [_("Days"), _("Dates"), *selections]
    return TableBlock(_("Types of day"), caption, header, rows, wide=True)
