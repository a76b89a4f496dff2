"""The categories and venues that count as a kind of facility."""

from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from urban_assets.ingest.categories import classify_categories, find_kind, get_override
from urban_assets.ingest.facility_types import FacilityType, load_facility_types, normalise_phrase
from urban_assets.settings.access import FacilitySettings
from urban_assets.settings.categories import CategorySettings

UNIFORM_KINDS = {"library", "museum", "cinema", "theatre", "gym", "pool", "playground", "pharmacy"}
"""The built-in kinds whose names are all synonyms, unlike those of `shop` or `medical`."""
KIND_SYNONYMS = "health", "healthcare", "health care"


def match_categories(
    facility: str,
    categories: Iterable[str],
    settings: FacilitySettings,
    category_settings: CategorySettings,
) -> list[str]:
    """Return the distinct `categories` that count as `facility`.

    These are the ones that `settings.categories` lists, or else that mean the same as its name.
    """
    rows = classify_categories(pd.Series(categories).dropna().unique(), category_settings)
    if settings.categories is not None:
        rules = dict.fromkeys(settings.categories, True)
        return [name for name in rows.category if get_override(rules, name, False)]
    meaning = get_override(category_settings.same_as, facility, facility)
    kind, phrase = find_kind(meaning), normalise_phrase(meaning)
    facility_type = next(
        (entry for entry in load_facility_types().values() if phrase in entry.words),
        FacilityType([phrase], []),
    )
    kind_names = map(normalise_phrase, [kind or "", *KIND_SYNONYMS])
    is_whole_kind = facility_type.words == [phrase] and (
        kind in UNIFORM_KINDS or phrase in kind_names
    )

    def is_match(category: str, category_kind: str) -> bool:
        text = normalise_phrase(get_override(category_settings.same_as, category, category))
        if text == phrase:
            return True
        has_word = facility_type.match_phrase(text)
        return category_kind == kind and (is_whole_kind or has_word) if kind else has_word

    return [row.category for row in rows.itertuples() if is_match(row.category, row.kind)]


def describe_missing_venues(facility: str, venues: pd.DataFrame) -> str:
    """Return the message for a `facility` that matches none of `venues`."""
    categories = venues.category.value_counts().index.tolist()
    examples = get_close_matches(facility, categories, 3, 0.7) or categories[:5]
    advice = (
        f", or list the categories that count in facilities.{facility}.categories. The venues "
        f"have categories such as {', '.join(map(repr, examples))}"
        if categories
        else ""
    )
    return (
        f"No venue matches the facility {facility!r} in venues/ or osm/, so its results assume "
        f"that none exists. Add the existing ones to venues/{advice}."
    )
