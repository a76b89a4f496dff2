"""Extract the pages' messages. `python -m tests.catalogue` updates each catalogue with them.

It removes unused entries, adds an empty one for each new message, and lists the untranslated ones.
"""

import ast
import re

from babel.messages.catalog import Catalog
from babel.messages.pofile import write_po

from urban_assets.culture.pattern_tables import MONTH_NAMES, TIMES_OF_DAY
from urban_assets.publish.report.patterns import NAME_SUFFIXES
from urban_assets.translation import (
    LOCALES,
    PACKAGE_DIRECTORY,
    SOURCE_LANGUAGE,
    get_catalogue_path,
    load_catalogue,
)
from urban_assets.vocabulary import ACTIVITIES, LAND_USES, WEEKDAYS

LANGUAGES = [language for language in LOCALES if language != SOURCE_LANGUAGE]
TEMPLATE_CALL = re.compile(r"""\b_\(\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
"""A call of `_` in JavaScript or Jinja."""
VOCABULARY = [
    *(*ACTIVITIES.values(), *LAND_USES.values(), *WEEKDAYS),
    *(*MONTH_NAMES, *TIMES_OF_DAY, *NAME_SUFFIXES),
]
"""Messages that are stored in tables, and so occur in no call of `_`."""
HEADER_COMMENT = "# The pages of urban-assets. Translated by a language model."


def find_messages(source):
    """Yield the message of each call of `_` or `N_` in Python `source`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Name("_" | "N_"), [ast.Constant(str(message))]):
                yield message


def extract_messages():
    """Return the files that use each message."""
    paths = {message: {"vocabulary.py"} for message in VOCABULARY}
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.*")):
        if path.suffix not in (".py", ".js", ".html") or "_(" not in (
            source := path.read_text("utf-8")
        ):
            continue
        if path.suffix == ".py":
            messages = list(find_messages(source))
        else:
            messages = [ast.literal_eval(literal) for literal in TEMPLATE_CALL.findall(source)]
        for message in messages:
            paths.setdefault(message, set()).add(path.relative_to(PACKAGE_DIRECTORY).as_posix())
    return paths


def update_catalogue(language, translations):
    """Rewrite the catalogue of `language`, and return the messages that `translations` lacks."""
    catalogue = Catalog(LOCALES[language], fuzzy=False)
    for message, paths in extract_messages().items():
        locations = [(path, None) for path in sorted(paths)]
        catalogue.add(message, translations.get(message, ""), locations)
    with get_catalogue_path(language).open("wb") as file:
        header = f'"Language: {catalogue.locale}\\n"\n"Content-Type: text/plain; charset=utf-8\\n"'
        file.write(f'{HEADER_COMMENT}\nmsgid ""\nmsgstr ""\n{header}\n\n'.encode())
        write_po(file, catalogue, width=0, omit_header=True, include_lineno=False)
    return [entry.id for entry in catalogue if entry.id and not entry.string]


if __name__ == "__main__":
    for language in LANGUAGES:
        for message in update_catalogue(language, load_catalogue(language)):
            print(f"{language}: {message}")
