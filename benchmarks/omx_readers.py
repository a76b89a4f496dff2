"""Load a release's OMX files in AequilibraE, and compare them with its CSV files.

    python benchmarks/omx_readers.py data/published/CITY

It imports nothing from this project, so it runs in any environment that has AequilibraE 2.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from aequilibrae.matrix import AequilibraeMatrix

MAPPINGS = {"od_flows.omx": "area", "zone_matrices.omx": "zone"}
MATRIX_NAME = "weekday_am_peak_HBW"
ROW_QUERY = "day_type == 'weekday' and time_period == 'am_peak' and trip_purpose == 'HBW'"


def check_file(path: Path, numbers: pd.Series, rows: pd.DataFrame) -> None:
    matrix = AequilibraeMatrix.from_omx(path, index_name=MAPPINGS[path.name])
    index, values = pd.Index(matrix.index), matrix[MATRIX_NAME]
    np.testing.assert_array_equal(index[: len(numbers)], numbers)
    np.testing.assert_allclose(values.sum(), rows["trips"].sum(), rtol=1e-3)
    rows = rows[rows[["origin", "destination"]].isin(list(numbers.index)).all(axis=1)]
    cells = (index.get_indexer(numbers[rows[end]]) for end in ("origin", "destination"))
    published = rows.groupby(["origin", "destination"])["trips"].transform("sum")
    assert np.all(values[*cells] >= published - 1e-3)
    print(
        f"{path.name}: {len(matrix)} matrices over {len(index)} areas, with the ids "
        f"{numbers.min()} to {numbers.max()} first; {MATRIX_NAME} has {values.sum():,.0f} trips"
    )


def main() -> None:
    directory = Path(sys.argv[1])
    areas = pd.read_csv(directory / "areas.csv", dtype={"area": str}).query("kind == 'zone'")
    rows = pd.read_csv(directory / "trip_matrix.csv", dtype={"origin": str, "destination": str})
    for path in sorted(directory.glob("*.omx")):
        check_file(path, areas.set_index("area")["number"], rows.query(ROW_QUERY))


if __name__ == "__main__":
    main()
