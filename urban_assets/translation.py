"""The language of the pages, through gettext catalogues.

The `.po` files are read directly, so there is no compiled catalogue that could be stale.
"""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar, Token
from datetime import date
from functools import cache
from pathlib import Path
from typing import Literal

PACKAGE_DIRECTORY = Path(__file__).parent
SOURCE_LANGUAGE = "en"
LOCALES = {"en": "en_GB", "zh": "zh_Hans"}
_language = ContextVar("language", default=SOURCE_LANGUAGE)


def translate(message: str, /, **values: object) -> str:
    """Return `message` in the current language, with its `{fields}` filled from `values`."""
    text = load_catalogue(get_language()).get(message, message)
    return text.format(**values) if values else text


def mark_message(message: str) -> str:
    """Return `message` unchanged. Imported as `N_`, it marks a constant for extraction."""
    return message


def use_language(language: str) -> Token[str]:
    """Return a context manager within which `translate` uses `language`."""
    return _language.set(language)


def get_language() -> str:
    return _language.get()


def get_catalogue_path(language: str) -> Path:
    return PACKAGE_DIRECTORY / "locale" / f"{language}.po"


@cache
def load_catalogue(language: str) -> Mapping[str, str]:
    """Return the translation of each message that has one in `language`."""
    if language == SOURCE_LANGUAGE:
        return {}
    from babel.messages.pofile import read_po

    with get_catalogue_path(language).open("rb") as file:
        entries = [entry for entry in read_po(file) if entry.id and entry.string]
    return {str(entry.id): str(entry.string) for entry in entries}


@cache
def load_script_catalogue(language: str) -> Mapping[str, str]:
    """Return the entries of `load_catalogue` whose message occurs in the package's JavaScript."""
    source = "".join(path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.js"))
    catalogue = load_catalogue(language)
    return {message: text for message, text in catalogue.items() if f'"{message}"' in source}


def format_date(day: date, style: Literal["long", "full"] = "long") -> str:
    """Format `day` in the current language. The style `full` includes the day of the week."""
    from babel import dates

    return dates.format_date(day, style, LOCALES[get_language()])


def format_list(items: Iterable[str]) -> str:
    """Join `items` with the current language's separators, as in `a, b and c`."""
    from babel import lists

    return lists.format_list(list(items), locale=LOCALES[get_language()])
