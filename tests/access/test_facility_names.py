import pytest

from urban_assets.access.facilities import match_categories
from urban_assets.settings.access import FacilitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.loading import parse_settings

CATEGORIES = [
    *("amenity=library", "Biblioteca Pública", "图书馆", "Bookstore", "shop=books"),
    *("amenity=school", "High School", "小学", "amenity=driving_school", "amenity=university"),
    *("amenity=hospital", "Veterinary Hospital", "amenity=doctors", "amenity=dentist"),
    *("leisure=park", "leisure=garden", "leisure=dog_park", "amenity=parking", "Theme Park"),
    *("Gym / Fitness Center", "leisure=fitness_centre", "shop=supermarket", "Cooling Hub", None),
]
LIBRARIES = ["amenity=library", "Biblioteca Pública", "图书馆"]


@pytest.mark.parametrize(
    ("facility", "expected"),
    [
        ("library", LIBRARIES),
        ("Public_Libraries", LIBRARIES),
        ("图书馆", LIBRARIES),
        ("school", ["amenity=school", "High School", "小学"]),
        ("high school", ["High School"]),
        ("hospital", ["amenity=hospital"]),
        ("clinic", ["amenity=doctors"]),
        ("healthcare", ["amenity=hospital", "amenity=doctors", "amenity=dentist"]),
        ("park", ["leisure=park"]),
        ("gym", ["Gym / Fitness Center", "leisure=fitness_centre"]),
        ("supermarket", ["shop=supermarket"]),
        ("cooling_hub", ["Cooling Hub"]),
        ("libary", []),
    ],
)
def test_facility_name_matches_by_meaning(facility, expected):
    matches = match_categories(facility, CATEGORIES, FacilitySettings(), CategorySettings())
    assert matches == expected


def test_settings_override_the_meaning():
    settings = FacilitySettings(categories=["*BOOK*"])
    matches = match_categories("library", CATEGORIES, settings, CategorySettings())
    assert matches == ["Bookstore", "shop=books"]
    synonyms = CategorySettings(same_as={"cooling hub": "library"})
    matches = match_categories("library", CATEGORIES, FacilitySettings(), synonyms)
    assert matches == [*LIBRARIES, "Cooling Hub"]


def test_facility_with_no_value_takes_the_defaults():
    settings = parse_settings("timezone: UTC\nfacilities:\n  library:\n  gym: {site_count: 1}")
    assert settings.facilities == {
        "library": FacilitySettings(),
        "gym": FacilitySettings(site_count=1),
    }
