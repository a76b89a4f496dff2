"""Stored variants: a city's tables under other settings, each in a home of its own.

A variant holds personal data. It lies within the city's warehouse directory, and erasure and
expiry delete it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel, ValidationError

from urban_assets.errors import UserError
from urban_assets.landing.fingerprint import compute_fingerprint
from urban_assets.landing.warehouse import open_store
from urban_assets.tables.publish import PUBLISHED_FILES
from urban_resources.atomic import try_delete
from urban_resources.home import Home

VARIANTS_DIRECTORY_NAME = "variants"
RECORD_FILE_NAME = "variant.json"
NAME_PATTERN = r"\w[\w-]{0,39}"
RESERVED_NAME_PATTERN = (
    r"main|temp|system|memory|information_schema|pg_catalog"  # DuckDB's schemas and databases.
    r"|con|prn|aux|nul|com\d|lpt\d"  # Windows devices.
)


class VariantRecord(BaseModel):
    """Field names are stored keys."""

    assignments: list[str]
    """Each changed setting, as `KEY=VALUE`."""
    base_fingerprint: str
    """The hash of the main results that the variant was computed beside."""


@dataclass(frozen=True)
class Variant:
    name: str
    city: str
    home: Home
    assignments: list[str]
    base_fingerprint: str


def normalise_variant_name(name: str) -> str:
    """Return `name` in lower case, since SQL and some file systems ignore case."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(
            f"{name!r} cannot name a variant. Use 1 to 40 letters, digits, `_` or `-`, as in "
            "`urban variant radius_300 stays.radius_m=300`."
        )
    if re.fullmatch(RESERVED_NAME_PATTERN, name.lower()):
        raise UserError(f"The name {name!r} is reserved. Choose another name for the variant.")
    return name.lower()


def get_variant_directory(home: Home, city: str, name: str) -> Path:
    return home.get_city_directory(city) / VARIANTS_DIRECTORY_NAME / normalise_variant_name(name)


def iterate_variants(home: Home) -> Iterator[Variant]:
    """Yield the complete variants of all cities, in order of city and name."""
    pattern = f"cities/[!.]*/{VARIANTS_DIRECTORY_NAME}/[!.]*/{RECORD_FILE_NAME}"
    for path in sorted(home.warehouse.glob(pattern)):
        with suppress(UserError):
            yield load_variant(path.parent)


def load_variant(directory: Path) -> Variant:
    try:
        record = VariantRecord.model_validate_json((directory / RECORD_FILE_NAME).read_bytes())
    except OSError, ValidationError:
        raise UserError(
            f"The variant {directory.name} is incomplete. Give its settings again, as KEY=VALUE."
        ) from None
    return Variant(directory.name, directory.parents[1].name, Home(directory), **dict(record))


def read_fingerprints(home: Home, city: str) -> dict[str, dict[date | None, str]]:
    """Return each partition's fingerprint, for the built-in tables that a variant can change."""
    store = open_store(home)
    return {
        table: {day: row.fingerprint for day, row in store.get_partitions(city, table).items()}
        for table in store.schemas
        if table != PUBLISHED_FILES.name
    }


def hash_main_results(home: Home, city: str) -> str:
    return compute_fingerprint(repr(read_fingerprints(home, city)))


def is_variant_current(home: Home, variant: Variant) -> bool:
    return variant.base_fingerprint == hash_main_results(home, variant.city)


def delete_variant(directory: Path) -> None:
    """Delete the record first, so that a partly deleted variant is not listed or queried."""
    try_delete(directory / RECORD_FILE_NAME)
    if not try_delete(directory):
        raise UserError(f"Cannot delete {directory}: a file in it is open in another program.")
