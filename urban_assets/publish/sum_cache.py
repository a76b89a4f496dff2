"""The private report's sums for each chunk of dates, kept so that a run reads only new dates."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pydantic_core import to_json
from xxhash import xxh3_128_hexdigest

from urban_resources.atomic import replace_atomically, try_delete


class SumCache:
    """Frames by table name, stored in `directory` under their first date and their inputs' hash.

    The file names start with a dot, so that a backup does not copy them, and then the date, by
    which `erasure.delete_private_outputs` selects the expired ones.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._used_paths: set[Path] = set()

    def load_frames(
        self,
        first_date: date,
        inputs: object,
        names: list[str],
        compute: Callable[[], Mapping[str, pd.DataFrame]],
    ) -> Mapping[str, pd.DataFrame]:
        """Return the frames `names` for `inputs`. If any is missing or damaged, compute all."""
        key = f"{first_date}_{xxh3_128_hexdigest(to_json(inputs))}"
        paths = {name: self.directory / f".{key}_{name}.parquet" for name in names}
        self._used_paths |= set(paths.values())
        with suppress(OSError, pa.ArrowException):
            return {
                name: pd.read_parquet(path, page_checksum_verification=True)
                for name, path in paths.items()
            }
        frames = compute()
        for name, path in paths.items():
            with replace_atomically(path) as temporary_path:
                frames[name].to_parquet(temporary_path, index=False, write_page_checksum=True)
        return frames

    def delete_unused(self) -> None:
        """Delete the sums that no call of `load_frames` has read or written."""
        for path in set(self.directory.glob("*")) - self._used_paths:
            try_delete(path)
