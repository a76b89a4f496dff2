"""The survey tables, built from the kept rows of all files in `surveys/`."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

from urban_assets.ingest.surveys import MAX_EXAMPLES, SURVEY_SCHEMA
from urban_assets.ingest.values import normalise_id
from urban_assets.tables.surveys import SURVEY_SHARES, SURVEY_TRIPS
from urban_assets.tables.table import TEXT
from urban_assets.tables.travel import TRIP_PURPOSES
from urban_resources.notes import add_note

ZONE_COLUMNS = ["origin", "destination"]


def build_survey_tables(rows: pa.Table, zones: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Return `survey_trips` and `survey_shares`. If `zones` is None, ids are kept as they are."""
    no_rows = SURVEY_SCHEMA.append(pa.field("file", TEXT)).empty_table()
    frame = pa.concat_tables([no_rows, rows], promote_options="permissive").to_pandas()
    trips = frame[frame["origin"].notna()]
    if zones is not None:
        files = (_match_zones(str(file), group, zones) for file, group in trips.groupby("file"))
        trips = pd.concat([trips[:0], *files])
    return {
        SURVEY_TRIPS.name: _sum_trips(trips),
        SURVEY_SHARES.name: _compute_shares(frame[frame["origin"].isna()]),
    }


def _match_zones(file: str, trips: pd.DataFrame, zones: pd.DataFrame) -> pd.DataFrame:
    """Respell the ids as `zone_id`. They may be that column, or any other that identifies zones."""
    ids = pd.Index(pd.unique(trips[ZONE_COLUMNS].to_numpy().ravel()))
    zone_ids = zones["zone_id"]
    attributes = pd.DataFrame(
        map(json.loads, zones["attributes"].fillna("{}")), zones.index, dtype=object
    )

    def match_column(values: pd.Series) -> pd.Series:
        keys = values.dropna().astype("str").map(normalise_id).drop_duplicates(keep=False)
        return pd.Series(ids.map(normalise_id), ids).map(zone_ids[keys.index].set_axis(keys))

    matches = match_column(zone_ids).mask(ids.isin(zone_ids), ids)
    for name, values in attributes.items():
        # A column of counts may match a few ids by chance.
        if (others := match_column(values)).count() > max(matches.count(), 0.9 * len(ids)):
            matches = others
            add_note(f"surveys/{file}: Its zones were matched by the zones' column {name}.")
    unknown = ids[matches.isna()]
    examples = ", ".join(unknown[:MAX_EXAMPLES])
    if len(unknown) == len(ids):
        known_examples = f"such as {', '.join(zone_ids[:3])}" if len(zones) else "which is empty"
        add_note(
            f"surveys/{file}: None of its zone ids ({examples}) matches an id in zones/, "
            f"{known_examples}, so its trips are not used. Put the survey's own zones in zones/."
        )
        return trips[:0]
    if len(unknown):
        is_unknown = trips[ZONE_COLUMNS].isin(unknown).any(axis=1)
        add_note(
            f"surveys/{file}: {len(unknown):,} of its {len(ids):,} zone ids are not in zones/ "
            f"({examples}). They have {trips['value'][is_unknown].sum():,.0f} of its "
            f"{trips['value'].sum():,.0f} trips."
        )
    return trips.assign(**{key: trips[key].map(matches).fillna(trips[key]) for key in ZONE_COLUMNS})


def _sum_trips(trips: pd.DataFrame) -> pd.DataFrame:
    """Sum equal keys. A total is dropped where every purpose is also given."""
    trips = trips.rename(columns={"purpose": "trip_purpose", "value": "trips"})
    purposes = trips.groupby(["file", "day_type", "period"], dropna=False)["trip_purpose"]
    is_redundant = trips["trip_purpose"].isna() & (
        purposes.transform("nunique") == len(TRIP_PURPOSES)
    )
    keys = SURVEY_TRIPS.schema.names[:-1]
    return trips[~is_redundant].groupby(keys, dropna=False, as_index=False)["trips"].sum()


def _compute_shares(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(
        kind=np.where(rows["purpose"].isin(TRIP_PURPOSES), "trip_purpose", "activity")
    )
    keys = ["file", "kind", "day_type"]
    # Where a whole day is given, its periods are left out.
    has_whole_day = rows["period"].isna().groupby([rows[key] for key in keys], dropna=False)
    rows = rows[rows["period"].isna() | ~has_whole_day.transform("any")]
    shares = rows.groupby([*keys, "purpose"], dropna=False, as_index=False)["value"].sum()
    totals = shares.groupby(keys, dropna=False)["value"].transform("sum")
    is_partial = (totals > 0) & (totals < 97) & ~totals.between(0.97, 1.03)
    for file, total in totals[is_partial].groupby(shares["file"]).min().items():
        add_note(
            f"surveys/{file}: Its shares sum to {total:g}, and were scaled to sum to 1. If "
            "purposes are missing, add them."
        )
    return shares.assign(share=shares["value"] / totals)[totals > 0][SURVEY_SHARES.schema.names]
