"""Hours in which a zone was unusually full or empty."""

import numpy as np
import pandas as pd

from urban_assets.geo.zoning import Zoning
from urban_assets.publish.batches import Batch
from urban_assets.publish.context import Context
from urban_assets.publish.declarations import (
    ESTIMATE_COLUMNS,
    Counts,
    Export,
    Subject,
    describe_columns,
)
from urban_assets.publish.disclosure.control import ProtectedTable
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.tables.visitors import ZONE_ANOMALIES
from urban_resources.dataset import Dataset

SPAN_KEYS = ["day", "zone", "hour_from", "hour_to"]


def read_presence(batch: Batch) -> pd.DataFrame:
    """Return the people in each span, so that their number is rounded as every other count is."""
    spans = _read_spans(batch.datasets[ZONE_ANOMALIES.name].select_dates(batch.dates), batch.zoning)
    # No total over spans is known, so a nearly empty one must not cause secondary suppression.
    spans = spans[spans["people"] >= batch.min_residents]
    if spans.empty:
        return spans
    rows = batch.presence.merge(spans[SPAN_KEYS])
    rows = rows[(rows["hour"] >= rows["hour_from"]) & (rows["hour"] < rows["hour_to"])]
    return rows.assign(weight=rows["weight"] / (rows["hour_to"] - rows["hour_from"]))


def protect_spans(context: Context) -> dict[str, ProtectedTable]:
    """Keep the spans that hold enough people, on the date or else on like days."""
    dataset = context.datasets[ZONE_ANOMALIES.name].select_dates(context.average_dates)
    spans, control = _read_spans(dataset, context.zoning), context.get_control("signalling")
    is_expected_safe = spans["expected_people"] >= control.min_ids
    rows = spans[[*SPAN_KEYS, "zone_id"]].assign(
        direction=np.where(spans["score"] > 0, "full", "empty"),
        expected_population=spans["expected_population"].where(is_expected_safe),
        people=spans[["people", "expected_people"]].max(axis=1),
    )
    return {"anomaly_spans": control.protect_statistics(rows)}


def build_anomaly_table(publication: Publication) -> pd.DataFrame:
    """Return the spans. A population that rests on too few people is missing."""
    counts = publication.get_rows("anomaly_counts").reindex(
        columns=[*SPAN_KEYS, "value", *ESTIMATE_COLUMNS]
    )
    spans = publication.get_rows("anomaly_spans").drop(columns="people", errors="ignore")
    return spans.merge(counts, "left", SPAN_KEYS).rename(columns={"value": "observed_population"})


def _read_spans(zone_anomalies: Dataset, zoning: Zoning) -> pd.DataFrame:
    spans = zone_anomalies.to_pandas(["date", *ZONE_ANOMALIES.columns])
    days = np.array([day.toordinal() for day in spans["date"]], np.int64)
    return spans.assign(day=days, zone=zoning.get_codes(spans["zone_id"]))


SUBJECT = Subject(
    tables=[ZONE_ANOMALIES],
    counts=[Counts("anomaly_counts", read_presence, Hierarchy([SPAN_KEYS]))],
    protect=protect_spans,
    exports=[
        Export(
            "zone_anomalies",
            ZONE_ANOMALIES.row_description,
            {
                **describe_columns(ZONE_ANOMALIES, "zone_id", "hour_from", "hour_to"),
                "direction": "`full` or `empty`",
                "observed_population": "The people present, on average; empty if they are too few",
                "expected_population": "The same on like days",
                **ESTIMATE_COLUMNS,
            },
            ["anomaly_spans"],
            build_anomaly_table,
            is_dated=True,
        )
    ],
)
