"""Conversions between instants and local time, all by the rules in the `tzdata` package.

The operating system, Arrow and DuckDB each have their own time zone database, which can differ
from `tzdata`. Convert with this module, `zoneinfo` or pandas, and never with Arrow or SQL.
"""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo, _zoneinfo, reset_tzpath  # type: ignore[attr-defined]

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas._libs.tslibs.timezones import dst_cache

from urban_assets.tables.table import TIMESTAMP

# With an empty search path, `zoneinfo` reads `tzdata`. Zones loaded before this import are then
# evicted: pandas caches transitions by name, which it reads with the pure-Python `ZoneInfo`.
reset_tzpath(())
ZoneInfo.clear_cache()
_zoneinfo.ZoneInfo.clear_cache()
dst_cache.clear()

EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
SECOND_US = 1_000_000
HOUR_US = 3600 * SECOND_US


def get_local_hour_starts(day: date, hours: Iterable[int], timezone: str) -> NDArray[np.int64]:
    """Return the epoch microseconds at which local time first reaches each of `hours` on `day`.

    Hour 24 is the next midnight.
    """
    midnight = datetime.combine(day, time(), ZoneInfo(timezone))
    return np.array(
        [int((midnight + timedelta(hours=hour)).timestamp()) * SECOND_US for hour in hours]
    )


def to_local_time(times: pd.Series, timezone: str) -> NDArray[np.datetime64]:
    """Convert aware `times` to naive wall-clock times in `timezone`, in microseconds."""
    local_times = times.dt.tz_convert(ZoneInfo(timezone)).dt.tz_localize(None)
    return np.asarray(local_times, "datetime64[us]")


def to_local_dates(times: pd.Series, timezone: str) -> NDArray[np.datetime64]:
    return to_local_time(times, timezone).astype("datetime64[D]")


def to_microseconds(times: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """Convert Arrow timestamps to epoch microseconds."""
    return np.asarray(times.cast(TIMESTAMP, safe=False).cast(pa.int64()).to_numpy())


def to_timestamps(times_us: NDArray[Any]) -> pa.Array:
    """Convert epoch microseconds to Arrow timestamps in UTC."""
    return pa.array(times_us, TIMESTAMP)
