import re
from datetime import date

import pytest

from tests.catalogue import LANGUAGES, extract_messages
from urban_assets import translation
from urban_assets.translation import load_catalogue, load_script_catalogue, translate, use_language


@pytest.fixture(scope="module")
def message_paths():
    return extract_messages()


@pytest.mark.parametrize("language", LANGUAGES)
def test_catalogue_translates_exactly_the_messages_in_use(message_paths, language):
    """`python -m tests.catalogue` adds the missing entries and removes the unused ones."""
    assert sorted(message_paths.keys() ^ load_catalogue(language).keys()) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_translation_has_the_fields_of_its_message(language):
    for message, text in load_catalogue(language).items():
        assert set(re.findall(r"\{.*?\}", text)) == set(re.findall(r"\{.*?\}", message)), message


def test_script_catalogue_has_every_message_of_the_scripts(message_paths):
    expected_messages = {
        message
        for message, paths in message_paths.items()
        if any(path.endswith(".js") for path in paths)
    }
    assert "Zoom in" in expected_messages
    assert expected_messages <= load_script_catalogue("zh").keys()


def test_language_applies_within_block_only():
    def format_examples():
        day = translation.format_date(date(2019, 4, 1))
        return translate("zone {zone}", zone="{7}"), day, translation.format_list("ABC")

    with use_language("zh"):
        assert format_examples() == ("分区 {7}", "2019年4月1日", "A、B和C")
    assert format_examples() == ("zone {7}", "1 April 2019", "A, B and C")
