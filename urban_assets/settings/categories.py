"""The user's own reading of place categories."""

from typing import Literal

from urban_assets.settings.section import Section

LandUse = Literal["R", "B", "M", "E", "T", "S", "H", "U"]
Activity = Literal["H", "W", "S", "T", "G", "M", "O"]


class CategorySettings(Section):
    """Keys are categories as spelled in the input, in any letter case, and `*` matches any text.

    A key without `*` wins over one with it, and a longer pattern over a shorter one.
    """

    same_as: dict[str, str] = {}
    """A built-in category to read it as, such as `{Biblioteca Pública: library}`. Categories
    with the same value are one category in the cultural patterns."""
    land_use: dict[str, LandUse | None] = {}
    """Its land use, such as `{"zone 4*": R}`, or `null` for none."""
    activity: dict[str, Activity | None] = {}
    """What a visitor does there, such as `{Pharmacy: S}`, or `null` for nothing."""
    cultural: dict[str, bool] = {}
    """Whether it is a cultural venue, such as `{Bookstore: true, "*gym*": false}`."""
