"""Door-to-door trips: matrices by period and purpose, and each zone's departures and arrivals."""

from functools import partial

import numpy as np
import pandas as pd
import shapely

from urban_assets.clock import to_local_time
from urban_assets.geo.zoning import OUTSIDE
from urban_assets.publish.batches import Batch
from urban_assets.publish.declarations import (
    DAY_TYPE_COLUMN,
    ESTIMATE_COLUMNS,
    Counts,
    Export,
    FileExport,
    LayerStyle,
    Subject,
)
from urban_assets.publish.disclosure.hierarchy import Areas, Hierarchy, get_finest_area
from urban_assets.publish.disclosure.mobility import MERGED_LABEL, decode_key
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.export_columns import (
    ENDPOINT_COLUMNS,
    PERIOD_COLUMNS,
    PURPOSE_COLUMN,
    ZONE_COLUMN,
    label_periods,
)
from urban_assets.publish.matrices import (
    CLASS_KEYS,
    DIRECTIONS,
    write_estimated_matrices,
    write_published_matrices,
)
from urban_assets.publish.zone_errors import estimate_pair_errors, estimate_trip_errors
from urban_assets.tables.indicators import CALIBRATION_FACTORS
from urban_assets.tables.travel import LINKED_TRIPS, TRIP_PURPOSES
from urban_assets.travel.flows import ENDPOINTS

LINKED_FLOWS = Hierarchy(
    ["day_type", "time_period", CLASS_KEYS, Areas(*ENDPOINTS)],
    known_totals=["day_type", "time_period", "trip_purpose"],
    known_sums=[[*CLASS_KEYS, end] for end in ENDPOINTS],  # They are in `zone_trips`.
    shard_key="trip_purpose",
)
END_KEYS = ["direction", "day_type", "time_period"]
ZONE_TRIPS = Hierarchy([*END_KEYS, Areas("zone")], known_totals=END_KEYS, shard_key="zone_2")
ZONE_HOURLY_TRIPS = Hierarchy(
    [*END_KEYS, "hour", Areas("zone")],
    known_totals=[*END_KEYS, "hour"],
    known_sums=[["hour"]],  # They are in `zone_trips`.
    shard_key="zone_2",
)
END_COLUMNS = {
    **DAY_TYPE_COLUMN,
    **ZONE_COLUMN,
    "direction": "`departures`, by the time of leaving, or `arrivals`, by the time of arriving",
    **PERIOD_COLUMNS,
    "trips": "Door-to-door trips, including those within the area",
    **ESTIMATE_COLUMNS,
    "is_partial": "False for a zone, whose row has all its trips in those hours. True for a "
    "merged area, which holds only its zones that have no row",
}
MAX_MAP_LINKS = 20_000


def read_linked_trips(batch: Batch) -> pd.DataFrame:
    return batch.linked_trips


def read_trip_ends(batch: Batch) -> pd.DataFrame:
    """Return a departure and an arrival for each trip, each at its own zone and hour."""
    trips, settings = batch.linked_trips, batch.settings
    arrival_times = to_local_time(trips["finished_at"], settings.timezone)
    hours = trips["hour"], pd.DatetimeIndex(arrival_times).hour
    ends = pd.concat(
        trips[["person", "weight", "day_type"]].assign(direction=index, zone=trips[end], hour=hour)
        for index, (end, hour) in enumerate(zip(ENDPOINTS, hours, strict=True))
    )
    periods = pd.array(settings.trips.list_hour_periods(), "str")
    return ends.assign(time_period=periods.take(ends["hour"]))


def build_trip_matrix(publication: Publication) -> pd.DataFrame:
    rows = publication.get_day_type_rows("linked_flows")
    origin, destination = (publication.get_area_names(rows, end) for end in ENDPOINTS)
    is_to_home = rows["is_to_home"].fillna(0).astype(bool)
    return label_periods(rows, publication).assign(
        trip_purpose=rows["trip_purpose"].fillna(MERGED_LABEL),
        origin=origin,
        destination=destination,
        production_zone=origin.mask(is_to_home, destination),
        attraction_zone=destination.mask(is_to_home, origin),
        trips=rows["value"],
    )


def build_end_table(publication: Publication, name: str) -> pd.DataFrame:
    rows = publication.get_day_type_rows(name)
    return label_periods(rows, publication).assign(
        zone=publication.get_area_names(rows, "zone"),
        direction=decode_key(rows["direction"], DIRECTIONS),
        trips=rows["value"],
        is_partial=rows["zone"].isna(),
    )


def build_flow_map(publication: Publication) -> pd.DataFrame:
    """Return the busiest directed links between areas, in ascending order, which is draw order."""
    metadata, rows = publication.metadata, publication.get_day_type_rows("linked_flows")
    rows = rows.assign(**{end: get_finest_area(rows, end) for end in ENDPOINTS})
    rows = rows[rows["day_type"] == metadata.main_day_type].dropna(subset=ENDPOINTS)
    is_link = (rows["origin"] != rows["destination"]) & rows[ENDPOINTS].ne(OUTSIDE).all(axis=1)
    links = rows[is_link].pivot_table("value", ENDPOINTS, "trip_purpose", "sum", fill_value=0)
    links = links.reindex(columns=TRIP_PURPOSES, fill_value=0.0)
    links = links.assign(trips=links.sum(axis=1)).sort_values("trips", kind="stable")
    links = links[-MAX_MAP_LINKS:].reset_index()
    areas, index = np.unique(links[ENDPOINTS].to_numpy(np.int64), return_inverse=True)
    centres = np.column_stack(metadata.zoning.get_centres(areas))
    return links.assign(
        **{end: metadata.zoning.get_names(links[end]) for end in ENDPOINTS},
        day_type=metadata.main_day_type,
        geometry=shapely.linestrings(centres[index.reshape(-1, 2)]),
    )


SUBJECT = Subject(
    tables=[LINKED_TRIPS, CALIBRATION_FACTORS],
    counts=[
        Counts(
            "linked_flows", read_linked_trips, LINKED_FLOWS, estimate_errors=estimate_pair_errors
        ),
        Counts("zone_trips", read_trip_ends, ZONE_TRIPS, estimate_errors=estimate_trip_errors),
        Counts(
            "zone_hourly_trips",
            read_trip_ends,
            ZONE_HOURLY_TRIPS,
            estimate_errors=estimate_trip_errors,
        ),
    ],
    exports=[
        Export(
            "trip_matrix",
            "The door-to-door trips of one purpose between two areas, in a period of an average "
            "date of one type",
            {
                **DAY_TYPE_COLUMN,
                **PERIOD_COLUMNS,
                **PURPOSE_COLUMN,
                **ENDPOINT_COLUMNS,
                "production_zone": "The end at home, or the origin of an `NHB` trip",
                "attraction_zone": "The other end",
                "trips": "Trips that leave in the period, without those in finer rows",
                **ESTIMATE_COLUMNS,
            },
            ["linked_flows"],
            build_trip_matrix,
        ),
        Export(
            "zone_trips",
            "A zone's departures or arrivals in a period of an average date of one type",
            END_COLUMNS,
            ["zone_trips"],
            partial(build_end_table, name="zone_trips"),
        ),
        Export(
            "zone_trips_by_hour",
            "The same as `zone_trips`, for one hour",
            END_COLUMNS,
            ["zone_hourly_trips"],
            partial(build_end_table, name="zone_hourly_trips"),
        ),
        Export(
            "flow_map",
            f"One of the {MAX_MAP_LINKS:,} busiest links of `trip_matrix`, over a whole date of "
            "the release's commonest type",
            {
                **ENDPOINT_COLUMNS,
                **DAY_TYPE_COLUMN,
                "trips": "Trips in this direction, without those in coarser or finer rows",
                **{name: f"Those whose purpose is `{name}`" for name in TRIP_PURPOSES},
            },
            ["linked_flows"],
            build_flow_map,
            style=LayerStyle("trips"),
        ),
        FileExport(
            "od_flows.omx",
            "`od_flows` and `trip_matrix` as matrices over `areas`, merged ones included. The "
            "mapping `area` holds their `number`",
            ["flows", "linked_flows"],
            write_published_matrices,
        ),
        FileExport(
            "zone_matrices.omx",
            "Estimates for every pair of zones: the merged rows of `trip_matrix` are spread over "
            "their zones by distance and by `zone_trips`. The mapping `zone` holds `number` from "
            "`areas`",
            ["linked_flows"],
            write_estimated_matrices,
        ),
    ],
)
