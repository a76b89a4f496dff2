"""Format numbers, dates and lists for the report's sentences, in the current language."""

from datetime import date
from itertools import groupby

import pandas as pd

from urban_assets import translation
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.translation import format_list as format_list
from urban_assets.translation import mark_message as N_
from urban_assets.translation import translate as _
from urban_assets.vocabulary import ACTIVITIES, HOLIDAY, WEEKDAY, WEEKEND

DAY_TYPE_LABELS = {WEEKDAY: N_("Weekdays"), WEEKEND: N_("Weekends"), HOLIDAY: N_("Holidays")}
SOURCE_NAMES = {"signalling": N_("Signalling"), "checkins": N_("Check-ins")}
SHORT_ACTIVITY_NAMES = dict(
    zip(
        ACTIVITIES,
        (
            N_("Home"),
            N_("Work"),
            N_("Shopping"),
            N_("Leisure"),
            N_("Sports"),
            N_("Medical"),
            N_("Other"),
        ),
        strict=True,
    )
)
MIN_PEAK_TOLERANCE = 0.05


def get_activity_name(activity_index: int) -> str:
    return _(list(ACTIVITIES.values())[activity_index])


def format_count(number: float) -> str:
    """Round `number` to three significant digits, or to two below 1,000."""
    return f"{float(f'{number:.{3 if number >= 1000 else 2}g}'):,.10g}"


def format_percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else _("under 1%")


def format_share_of(name: str, share: float) -> str:
    """Return an item for a list of shares, such as `home (40%)`."""
    return _("{name} ({share})", name=name, share=format_percent(share))


def format_date(ordinal: int) -> str:
    return translation.format_date(date.fromordinal(ordinal))


def format_zone_label(zone_id: str, neighbourhood: str) -> str:
    return f"{neighbourhood} ({zone_id})" if neighbourhood not in ("", zone_id) else zone_id


def format_chain(codes: str | list[str]) -> str:
    """Spell out a chain of activity codes, such as `HWH`."""
    names = [_(SHORT_ACTIVITY_NAMES[code]) for code in codes]
    return " → ".join(names) if len(names) > 1 else _("{activity} only", activity=names[0])


def describe_peak(people: pd.Series) -> str:
    """Return the hours that nearly tie for the maximum of `people`, which is indexed by hour.

    The tolerance is the relative sampling error of the maximum, or `MIN_PEAK_TOLERANCE`.
    """
    tolerance = max(MIN_PEAK_TOLERANCE, min(people.max() ** -0.5, 0.2))
    hours = [int(hour) for hour in people.index[people >= (1 - tolerance) * people.max()]]
    spans = []
    for _offset, run in groupby(enumerate(hours), lambda item: item[1] - item[0]):
        times = [f"{hour:02}:30" for _index, hour in run]
        if len(times) == 1:
            spans.append(_("at {time}", time=times[0]))
        else:
            spans.append(_("from {start} to {end}", start=times[0], end=times[-1]))
    return format_list(spans)


def describe_suppression(table: ProtectedTable, unit_name: str, coarsening_text: str = "") -> str:
    """Return a caption suffix with the coarsened and suppressed shares; empty if both are 0.

    `unit_name`, a plural noun, and `coarsening_text` are already translated.
    """
    values = {
        **{"units": unit_name, "coarsening": coarsening_text},
        "merged": format_percent(table.coarsened_share),
        "withheld": format_percent(table.suppressed_share),
    }
    if not (table.coarsened_share and coarsening_text):
        if not table.suppressed_share:
            return ""
        return " " + _("To protect small groups, {withheld} of {units} are withheld.", **values)
    if not table.suppressed_share:
        return " " + _("To protect small groups, {merged} of {units} are {coarsening}.", **values)
    return " " + _(
        "To protect small groups, {merged} of {units} are {coarsening} and {withheld} are "
        "withheld.",
        **values,
    )
