"""The matrices of an Open Matrix file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.errors import UserError
from urban_assets.ingest import limits
from urban_assets.ingest.streams import translate_read_errors
from urban_assets.ingest.values import to_text

HDF5_SIGNATURE = b"\x89HDF"


def is_omx_file(path: Path) -> bool:
    with translate_read_errors(), path.open("rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE


def list_matrix_names(path: Path) -> list[str]:
    import h5py

    with translate_read_errors(KeyError, RuntimeError), h5py.File(path) as file:
        if not (names := list(file.get("data", ()))):
            raise UserError("The file is HDF5, but has no Open Matrix `data` group with a matrix.")
        return names


def iter_matrix_cells(path: Path, names: list[str], notes: list[str]) -> Iterator[pd.DataFrame]:
    """Yield `origin`, `destination` and `value` for the non-zero cells of each of `names`."""
    import h5py

    with translate_read_errors(KeyError, RuntimeError), h5py.File(path) as file:
        shapes: set[tuple[int, ...]] = {getattr(file["data"][name], "shape", ()) for name in names}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
            raise UserError("The file's matrices must be square, and all of one size.")
        cell_count = len(names) * shape[0] ** 2
        limits.check_count(cell_count, limits.MAX_SHEET_CELLS, "cells", "Export fewer matrices.")
        lookups = (
            lookup[:] for lookup in file.get("lookup", {}).values() if lookup.shape == shape[:1]
        )
        # Other lookups map zones to districts, and repeat their values.
        ids = next((values for values in lookups if len(set(values)) == len(values)), None)
        if ids is None:
            notes.append(f"The file has no zone mapping, so its zones are 1 to {shape[0]:,}.")
            ids = np.arange(1, shape[0] + 1)
        texts = to_text(pa.array(ids.tolist()))
        for name in names:
            matrix = np.nan_to_num(np.asarray(file["data"][name], float), posinf=np.inf)
            origins, destinations = np.nonzero(matrix)
            columns = {"origin": texts.take(origins), "destination": texts.take(destinations)}
            yield pa.table(columns | {"value": matrix[origins, destinations]}).to_pandas()
