"""Classification of place categories by land use, activity and whether they are cultural."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import pandas as pd
import yaml

from urban_assets.errors import UserError
from urban_assets.settings.categories import CategorySettings

type Tokens = tuple[str, ...]

FULL_MATCH = "^"
ANY_SUFFIX = "*"
MAX_PHRASE_TOKENS = 10
PHRASE_MAPPINGS = ("words", "titles", "osm", "chinese")
DTYPES = {"category": "str", "land_use": "str", "activity": "str", "cultural": bool, "kind": "str"}

# Remarks that do not describe the class: `(except Drive-Ins)`, and Urban Atlas's `(S.L. : > 80%)`.
_EXCLUSION_PATTERN = r"(?i)\((except|excluding|s\.l\.)[^)]*\)"
# The commas of an official title do not separate categories.
_TITLE_PATTERN = (
    r"(?i), (and|or) |^(manufacture|(retail |whole)?sale|repair|construction|activities) of "
    r"|^industrial, commercial|^libraries, archives"
)


def classify_categories(
    categories: Iterable[str], settings: CategorySettings, lookup_keys: Iterable[str] | None = None
) -> pd.DataFrame:
    """Return `category`, `land_use`, `activity`, `cultural` and `kind` for each of `categories`.

    `kind` is the built-in kind of place, `custom` if only `settings` maps the category, or null.
    A non-null item of `lookup_keys` is passed to `find_kind` instead of its category.
    """
    for name in settings.same_as.values():
        if not find_kind(name):
            raise UserError(
                f"categories.same_as has the value {name!r}, which is not a built-in category. "
                "Use an English name, such as library, clinic or residential."
            )
    codes, names = pd.Series(categories, dtype="str").factorize(use_na_sentinel=False)
    keys = names
    if lookup_keys is not None:
        key_codes, keys = pd.Series(lookup_keys, dtype="str").factorize(use_na_sentinel=False)
        codes, pairs = pd.factorize(codes * len(keys) + key_codes)
        names, keys = names[pairs // len(keys)], keys[pairs % len(keys)]
    rows = [
        (name, *_classify_name(text, key or text, settings))
        for name, text, key in zip(names, names.fillna(""), keys.fillna(""), strict=True)
    ]
    distinct = pd.DataFrame(rows, columns=list(DTYPES)).astype(DTYPES)
    return distinct.take(codes).reset_index(drop=True)


def merge_category_names(categories: pd.Series, settings: CategorySettings) -> pd.Series:
    """Rename each category to its value in `settings.same_as`, so that equal categories are one.

    A category that differs from one of those values only in letter case takes its spelling.
    """
    spellings = {_fold_case(name): name for name in sorted(settings.same_as.values(), reverse=True)}
    new_names = {
        name: spellings.get(_fold_case(get_override(settings.same_as, name, name)), name)
        for name in categories.dropna().unique()
    }
    return categories.map(new_names).astype(categories.dtype) if spellings else categories


@lru_cache(2**16)
def find_kind(category: str) -> str | None:
    """Return the built-in kind of a name, a path, a list, an OSM tag or a code.

    A code of a classification in `codes.yaml` has that key as its prefix, as in `corine:141`.
    Six digits without a prefix are an AMap code, or else a NAICS code.
    """
    scheme, _, scheme_code = category.partition(":")
    if scheme in load_mapping("codes"):
        return find_code_kind(scheme_code, scheme)
    primary = category.partition("|")[0].strip()  # AMap lists the primary type first
    # Spreadsheets drop AMap's leading zero. Five digits up to 50000 may be another scheme's code.
    if code := re.fullmatch(r"(\d{6}|(?!50000)[5-9]\d{4})(\.0)?", primary):
        prefixes = ((FULL_MATCH, code[1].zfill(6)[:length]) for length in (6, 4, 2))
        return _match_first(prefixes) or find_code_kind(code[1], "naics")
    key, is_tag, value = (part.strip() for part in primary.casefold().partition("="))
    if is_tag:
        value = value.partition(";")[0]
        tags = [(f"{key}={value}",), (f"{key}=*",)]
        return _match_first([*tags, *_iter_phrases(value), *_iter_phrases(key)])
    levels = reversed(re.split("[;；>:：]", re.sub(_EXCLUSION_PATTERN, "", primary)))
    return next(filter(None, map(_find_level_kind, levels)), None)


def find_code_kind(code: str, scheme: str) -> str | None:
    """Return the kind of the longest prefix of `code` that is listed for `scheme`."""
    match = re.fullmatch(load_mapping("codes")[scheme]["pattern"], code.strip().upper())
    key, kinds = re.sub("[._]", "", match[1]) if match else "", _load_code_kinds(scheme)
    return next((kinds[key[:end]] for end in range(len(key), 0, -1) if key[:end] in kinds), None)


def get_precedence(kind: str) -> int:
    """Return 0 for the most specific kind, and a higher number for a more general one."""
    return int(load_mapping("lists")["precedence"].split().index(kind))


def is_top_level(name: str) -> bool:
    """Return whether `name` is a root of a provider's taxonomy, such as `Active Life`."""
    return tokenise_name(name) in _load_top_level_names()


@cache
def load_mapping(name: str) -> Any:
    return yaml.safe_load((files(__package__) / "mappings" / f"{name}.yaml").read_bytes())


def _find_level_kind(level: str) -> str | None:
    """Return the kind of one level of a path. Of a comma-separated list, the most specific."""
    items = re.split("[,，]", level)
    is_title = re.search(_TITLE_PATTERN, level) or (
        (FULL_MATCH, *tokenise_name(level)) in _load_phrase_kinds()
    )
    if len(items) == 1 or is_title:
        return _match_first(_iter_phrases(level))
    kinds = [(is_top_level(item), kind) for item in items if (kind := _find_level_kind(item))]
    return min(kinds, key=lambda pair: (pair[0], get_precedence(pair[1])))[1] if kinds else None


def _classify_name(name: str, lookup_key: str, settings: CategorySettings) -> tuple[Any, ...]:
    kind = find_kind(get_override(settings.same_as, name, lookup_key))
    land_use, activity, cultural = load_mapping("kinds")[kind or "nothing"]
    land_use = get_override(settings.land_use, name, land_use)
    if land_use and not activity:
        activity = load_mapping("kinds")[find_kind(land_use)][1]
    activity = get_override(settings.activity, name, activity)
    attributes = land_use, activity, get_override(settings.cultural, name, cultural)
    return *attributes, kind or ("custom" if any(attributes) else None)


def get_override[Value](rules: Mapping[str, Value], name: str, default: Value) -> Value:
    # Only * is a wildcard, so that a category may contain brackets or a question mark.
    escapes = str.maketrans({"[": "[[]", "?": "[?]"})
    keys = [k for k in rules if fnmatchcase(_fold_case(name), _fold_case(k).translate(escapes))]
    return rules[max(keys, key=lambda key: ("*" not in key, len(key)))] if keys else default


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKD", name.casefold()).strip()


def tokenise_name(name: str) -> Tokens:
    """Split into words without plural suffixes. Each Chinese character is one token."""
    unaccented = re.sub("[\u0300-\u036f'’]", "", _fold_case(name))
    tokens = re.findall(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+", unaccented)
    return tuple(re.sub(r"(?<=...)(s|y|ies?)$", "", token) for token in tokens if token != "and")


def _iter_phrases(name: str) -> Iterator[Tokens]:
    """Yield the full name, its prefixes, then its n-grams from the end, where the head noun is."""
    tokens = tokenise_name(name)
    if not "".join(tokens).isdigit():  # a short number is a local code, not an AMap code
        yield (FULL_MATCH, *tokens)
    for end in range(min(len(tokens), MAX_PHRASE_TOKENS), 0, -1):
        yield (FULL_MATCH, *tokens[:end], ANY_SUFFIX)
    for end in range(len(tokens), 0, -1):
        for start in range(max(0, end - MAX_PHRASE_TOKENS), end):
            yield tokens[start:end]


def _match_first(phrases: Iterable[Tokens]) -> str | None:
    return next(filter(None, map(_load_phrase_kinds().get, phrases)), None)


@cache
def _load_phrase_kinds() -> dict[Tokens, str]:
    return {
        _parse_entry(entry.strip()): kind
        for name in PHRASE_MAPPINGS
        for kind, entries in load_mapping(name).items()
        for entry in entries.split(",")
    }


@cache
def _load_code_kinds(scheme: str) -> dict[str, str]:
    kinds = load_mapping("codes")[scheme]["kinds"]
    return {code: kind for kind, codes in kinds.items() for code in codes.split()}


@cache
def _load_top_level_names() -> set[Tokens]:
    return set(map(tokenise_name, load_mapping("lists")["top_level"].split(",")))


def _parse_entry(entry: str) -> Tokens:
    if "=" in entry:
        return (entry,)
    tokens = tokenise_name(entry)
    if entry.endswith(ANY_SUFFIX):
        return (FULL_MATCH, *tokens, ANY_SUFFIX)
    return (FULL_MATCH, *tokens) if entry.startswith(FULL_MATCH) or entry.isdigit() else tokens
