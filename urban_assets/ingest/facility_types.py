"""The types of facility that are narrower than their built-in kind of place."""

import re
from functools import cache
from typing import NamedTuple

from urban_assets.ingest.categories import find_kind, load_mapping, tokenise_name


class FacilityType(NamedTuple):
    """Both fields hold results of `normalise_phrase`."""

    words: list[str]
    exceptions: list[str]

    def match_phrase(self, phrase: str) -> bool:
        return any(map(phrase.count, self.words)) and not any(map(phrase.count, self.exceptions))


def normalise_phrase(text: str) -> str:
    """Return singular lower-case words between spaces, so that `in` matches whole words."""
    return f" {' '.join(tokenise_name(text))} "


@cache
def load_facility_types() -> dict[str, FacilityType]:
    def parse_phrases(text: str) -> list[str]:
        return list(map(normalise_phrase, re.findall(r"[^,]+", text)))

    return {
        name: FacilityType(parse_phrases(entry["words"]), parse_phrases(entry.get("except", "")))
        for name, entry in load_mapping("facility_types").items()
    }


@cache
def narrow_kind(kind: str, category: str) -> str:
    """Return the type of facility of `category`, such as `school`, or else its `kind`."""
    phrase = normalise_phrase(category)
    for name, facility_type in load_facility_types().items():
        if find_kind(name) == kind and facility_type.match_phrase(phrase):
            return name
    return kind
