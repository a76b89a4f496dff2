"""Files in the Open Matrix format, version 0.2."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from urban_assets.geo.plane import FloatArray

BLOCK_SIZE = 256


class Matrix(NamedTuple):
    name: str
    description: str
    values: coo_array | FloatArray


def write_omx(
    path: Path, mapping_name: str, numbers: ArrayLike, matrices: Iterable[Matrix]
) -> dict[str, str]:
    """Write square `matrices` whose rows and columns have `numbers`.

    Text attributes are fixed-length bytes and the lookup is int32, which the Java and C readers
    require.

    Returns:
        The description of each matrix, by name.
    """
    import openmatrix

    lookup, descriptions = np.asarray(numbers, np.int32), {}
    shape, size = (len(lookup),) * 2, min(len(lookup), BLOCK_SIZE)
    with openmatrix.open_file(str(path), "w", shape=shape) as file:
        for name in "OMX_VERSION", "OMX_CREATED_WITH":
            file.attrs[name] = np.bytes_(file.attrs[name])
        file.lookup.create_dataset(mapping_name, data=lookup)
        for name, description, values in matrices:
            matrix = file.create_matrix(name, shape, chunks=(size, size), dtype=np.float32)
            matrix.attrs["description"] = np.bytes_(description.encode())
            descriptions[name] = description
            if not isinstance(values, coo_array):
                matrix[...] = values
                continue
            # Write only non-empty blocks, since the matrix may be large.
            rows, corners = values.tocsr(), np.array(values.coords) // size * size
            for top, left in np.unique(corners, axis=1).T:
                block = np.s_[top : top + size, left : left + size]
                matrix[block] = rows[block].toarray()
    return descriptions
