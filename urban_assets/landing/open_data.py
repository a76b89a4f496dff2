"""The current results that use no personal data. They are published without a release."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from urban_resources.atomic import compute_checksum, create_directory, try_delete, write_text
from urban_resources.home import Home

OPEN_REPORT_NAME = "open_data_report.html"
INDEX_NAME = "index.json"


class OpenData(BaseModel):
    """The index of the files. Replacing it commits them. Field names are keys on disk."""

    fingerprint: str = ""
    """The hash of their content's inputs."""
    directory_name: str = ""
    checksums: dict[str, str | None] = {}
    """The checksum of each file by name, or None for an earlier file that must be deleted."""

    @classmethod
    def load(cls, home: Home, city: str) -> Self:
        with suppress(FileNotFoundError, ValidationError):
            return cls.model_validate_json((_get_root(home, city) / INDEX_NAME).read_bytes())
        return cls()

    def get_path(self, home: Home, city: str, name: str) -> Path:
        return _get_root(home, city) / self.directory_name / name


def update_open_data(
    home: Home, city: str, fingerprint: str, write_files: Callable[[Path], None]
) -> None:
    """Replace the files by those of `write_files`, unless they are intact with this `fingerprint`.

    Hold the write lock, and call `sync_published` afterwards.
    """
    index, root = OpenData.load(home, city), _get_root(home, city)
    paths = {index.get_path(home, city, name): value for name, value in index.checksums.items()}
    if index.fingerprint == fingerprint and all(
        path.is_file() and compute_checksum(path) == checksum
        for path, checksum in paths.items()
        if checksum
    ):
        return
    create_directory(directory := root / uuid4().hex)
    write_files(directory)
    checksums = {path.name: compute_checksum(path) for path in sorted(directory.iterdir())}
    index = OpenData(
        fingerprint=fingerprint,
        directory_name=directory.name,
        checksums=dict.fromkeys(index.checksums) | checksums,
    )
    write_text(root / INDEX_NAME, index.model_dump_json())
    for path in set(root.glob("*/")) - {directory}:
        try_delete(path)


def _get_root(home: Home, city: str) -> Path:
    return home.get_city_directory(city) / "open_data"
