"""The trip purposes, day types and periods that a survey names in its cells, headers and titles."""

import re

from urban_assets.ingest.raw_table import normalise_name
from urban_assets.tables.travel import HBO, HBW, NHB
from urban_assets.vocabulary import HOLIDAY, WEEKDAY, WEEKEND

TOTAL_PATTERN = (
    "(grand|row|col|column)?totals?|totale?s|sum|all(purposes?|trips|days?)?|any|daily|24h(ours?)?"
    "|wholeday|gesamt|summe|合计|总计|全天|全部"
)
TERM_PATTERNS = {
    "purpose": {
        NHB: "(nhb|nonhome).*|非家.*",
        # As in the activity chains, work includes study.
        HBW: "(hb|homebased)(w|work|sch|school|e|ed|edu|education|u|university)|commut(e|ing)|通勤",
        HBO: "hb(?!w$)[a-z]{1,12}|homebased.+",
    },
    "day_type": {
        WEEKDAY: "(average|typical)?(weekday|work(ing)?day)s?|mon(day)?fri(day)?|laborable|工作日",
        WEEKEND: "weekends?|周末",
        HOLIDAY: "(public|bank)?holidays?|节假日",
    },
    "period": {
        "am_peak": "am|(am|morning)peak|早高峰",
        "midday": "md|midday|interpeak",
        "pm_peak": "pm|(pm|evening|afternoon)peak|晚高峰",
        "evening": "ev|evening",
        "night": "nt|night",
    },
}
"""For each dimension, the pattern of each value's normalised names."""


def is_total(text: str) -> bool:
    return bool(re.fullmatch(TOTAL_PATTERN, normalise_name(text)))


def parse_term(text: str, dimension: str) -> str | None:
    """Return the value of `dimension` that all of `text` names, if any."""
    name = normalise_name(re.sub(r"(?<=\w)\s*\(.*\)$", "", text))
    patterns = TERM_PATTERNS[dimension].items()
    return next((value for value, pattern in patterns if re.fullmatch(pattern, name)), None)


def find_terms(title: str) -> dict[str, str]:
    """Return each dimension of which `title`, such as `od_hbw_am`, names exactly one value."""
    phrase = r"(?i)(?:non[\W_]?)?home[\W_]?based(?:[\W_]?[a-z]+)?|[a-z]+[\W_]peak|[^\W\d_]+"
    words = re.findall(phrase, title)
    matches = {
        dimension: {parse_term(word, dimension) for word in words} - {None}
        for dimension in TERM_PATTERNS
    }
    return {dimension: str(*values) for dimension, values in matches.items() if len(values) == 1}
