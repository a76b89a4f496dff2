"""Purposes for DataFrames, computed by the same code as the assets."""

from collections.abc import Buffer, Collection, Iterator, Mapping
from datetime import date
from functools import partial
from typing import Any, Literal, cast

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from urban_assets.activity import summary
from urban_assets.activity.chains import ACTIVITY_CODES, Calendar, build_chains
from urban_assets.activity.graph import build_shard_nodes, split_into_shards
from urban_assets.activity.labels import match_labels, select_labels_on_date
from urban_assets.activity.survey import fit_priors
from urban_assets.activity.training_data import (
    build_training_data,
    query_frames,
    select_labelled_days,
    split_into_samples,
)
from urban_assets.activity.workflow import STAY_COLUMNS
from urban_assets.errors import UserError
from urban_assets.geo.land_cover import LandCover
from urban_assets.hashing import assign_buckets
from urban_assets.ingest.categories import classify_categories
from urban_assets.ingest.labels import assign_labellers, parse_activity
from urban_assets.mobility import frames
from urban_assets.mobility.api import build_land_cover, find_stay_places
from urban_assets.settings.activity import ActivitySettings
from urban_assets.settings.categories import CategorySettings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.inputs import LABELS, RAW_CHECKINS
from urban_assets.tables.places import VENUES
from urban_assets.tables.surveys import SURVEY_SHARES
from urban_assets.tables.table import TIMESTAMP
from urban_resources.notes import add_note

__all__ = ["fit_purpose_priors", "infer_purposes"]

DEFAULT_SETTINGS = ActivitySettings()
CATEGORIES = CategorySettings()


def infer_purposes(
    stays: pd.DataFrame,
    anchors: pd.DataFrame,
    timezone: str,
    *,
    land_use: pd.DataFrame | None = None,
    venues: pd.DataFrame | None = None,
    labels: pd.DataFrame | None = None,
    checkins: pd.DataFrame | None = None,
    shares: Mapping[str, float] | None = None,
    holidays: str | Collection[date] = (),
    settings: ActivitySettings | Mapping[str, Any] = DEFAULT_SETTINGS,
    seed: int = 0,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> pd.DataFrame:
    """Infer the purpose of every stay: home, work, shopping, leisure, sports, medical or other.

    Each call trains a model on up to about 150,000 of the stays, from all their dates, and on the
    labelled ones. Without any of `land_use`, `venues`, `checkins` and `labels`, the only purposes
    are home, work and other.

    Args:
        stays: The result of `find_stays`, or other stays in any order with `user_id`,
            `started_at`, `finished_at`, `lon` and `lat`. `radius_m` defaults to 500.
        anchors: The result of `find_anchors` for those stays.
        timezone: The city's IANA time zone, which defines dates and applies to naive times.
        land_use: A GeoDataFrame in any CRS, or a frame with WKB in degrees as `geometry`. Its
            `land_use` or `category` column has the codes R B M E T S H U, or names such as "park".
        venues: A GeoDataFrame in any CRS, or a frame with `lon` and `lat` in degrees. It has either
            a `category` such as "clinic", or the `activity` of a visit there, and optionally
            a `capacity`.
        labels: Known purposes, with `user_id`, a `time` within the stay, and an `activity`: one of
            H W S T G M O, or a word such as "gym". `labeller` and `saved_at` are optional.
        checkins: Check-ins with `user_id`, `time`, `category`, `lon` and `lat`. They add venues,
            and inform the hours of each purpose. Their users need not be those of `stays`.
        shares: A survey's trips by purpose, such as `{"S": 30, "T": 15, "M": 5, "O": 50}`, in any
            unit. Visits are split between those purposes in the same proportions.
        holidays: Dates that count as days off, or a country code such as "CN".
        settings: The `activity` section of `city.yaml`, such as `{"priors": priors}` with the
            result of `fit_purpose_priors`.
        seed: The seed of every random choice.
        device: Where the model runs. "auto" takes a CUDA device if torch can run on it.

    Returns:
        The stays cut at local midnight and sorted by person and time, with their other columns and
        those of `uaim_predictions`: `activity` (the label, else the prediction), `confidence`,
        `labelled`, `predicted`, and a probability of each purpose from `p_h` to `p_o`. As in that
        table, `lon` and `lat` are those of the stay's place, estimated from all its visits.
        The stays of ids whose `user_group` is "device" are omitted.

    Raises:
        UserError: A column is missing or has invalid values, or `device` is unusable.

    Example:
        >>> import pandas as pd
        >>> from urban_assets.mobility.api import find_anchors
        >>> midnight = pd.Timestamp("2024-05-06")
        >>> stays = pd.DataFrame({"user_id": 1, "lon": [120.1, 120.2, 120.15], "lat": 30.2})
        >>> stays["started_at"] = midnight + pd.to_timedelta([0, 9, 18], unit="h")
        >>> stays["finished_at"] = midnight + pd.to_timedelta([8, 17, 19], unit="h")
        >>> anchors = find_anchors(stays, timezone="Asia/Shanghai")
        >>> venues = pd.DataFrame({"category": ["gym"], "lon": 120.15, "lat": 30.2})
        >>> infer_purposes(stays, anchors, "Asia/Shanghai", venues=venues)["activity"].tolist()
        ['H', 'W', 'G']
    """
    from urban_assets.activity.device import preserve_numeric_settings
    from urban_assets.activity.model import PurposeModel

    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"`device` must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    settings = ActivitySettings.model_validate(settings)
    calendar = Calendar(timezone, settings.weekend, holidays)
    places = find_stay_places(stays, anchors, timezone)
    places["user_id"] = _format_user_ids(places)
    labels, cover = _parse_labels(labels, timezone), _parse_land_use(land_use)
    venues, checkins = _parse_venues(venues), _parse_checkins(checkins, timezone)
    if places.empty:
        empty_predictions = UAIM_PREDICTIONS.schema.empty_table().to_pandas()
        return _join_stays(
            stays, places, empty_predictions.drop(columns=[*STAY_COLUMNS, "zone_id"])
        )
    if unmatched_count := len(labels) - len(match_labels(labels, places)):
        add_note(f"Ignored {unmatched_count:,} labels whose `user_id` has no stay at their `time`.")
    numbered_places = places.assign(stay_id=places.index)  # The caller's ids need not be unique.
    shards = list(_iterate_shards(numbered_places, calendar, settings.chains_per_shard))
    data = build_training_data(
        _sample_stays(numbered_places, labels, timezone),
        pd.concat(nodes for _, nodes in shards),
        labels,
        cover,
        venues,
        partial(query_frames, raw_checkins=checkins),
        _parse_shares(shares or {}),
        calendar,
        CATEGORIES,
    )
    purposes = []
    with preserve_numeric_settings():
        model, _ = PurposeModel.fit(data, settings, seed, device)
        for chains, nodes in shards:
            day_labels = select_labels_on_date(labels, chains["epoch_day"][0], timezone)
            columns = model.predict_purposes(chains, nodes, cover, day_labels)
            purposes.append(pa.table(columns).to_pandas().set_axis(chains["stay_id"].to_numpy()))
    for sentence in summary.describe_unsupported_classes(model.supported_codes):
        add_note(f"{sentence} The others need `land_use`, `venues`, `checkins` or `labels`.")
    return _join_stays(stays, places, pd.concat(purposes))


def fit_purpose_priors(
    diaries: pd.DataFrame, timezone: str, *, weekend: Collection[str] = ("Sat", "Sun")
) -> dict[str, dict[str, Any]]:
    """Estimate the hours, lengths, sequences and shares of each kind of visit from a travel survey.

    Args:
        diaries: A row for each reported stay, home and work included, with `user_id`,
            `started_at`, `finished_at`, `lon` and `lat` in degrees, and an `activity`: one of
            H W S T G M O, or a word such as "gym". `weight` is optional. A day's first stay starts
            at midnight, and a stay with no `finished_at` ends at the next.
        timezone: The survey's IANA time zone, which applies to naive times.
        weekend: The days on which most people do not work.

    Returns:
        The value of the setting `activity.priors`: plain numbers by kind of visit and field, with
        no row of the survey. Kinds whose purpose is never reported are omitted, so they keep their
        built-in values.

    Raises:
        UserError: A column is missing or has invalid values, or there are under 50 visits.

    Example:
        >>> import pandas as pd
        >>> day = pd.DataFrame({"activity": list("HSH"), "lon": [120, 120.02, 120], "lat": 30})
        >>> midnight = pd.Timestamp("2024-05-06")
        >>> day["started_at"] = midnight + pd.to_timedelta([0, 9, 11], unit="h")
        >>> day["finished_at"] = midnight + pd.to_timedelta([8.5, 10.5, 24], unit="h")
        >>> diaries = pd.concat(day.assign(user_id=person) for person in range(500))
        >>> priors = fit_purpose_priors(diaries, "Asia/Shanghai")
        >>> round(priors["morning_shopping"]["arrival_hour"][0])
        9
    """
    frames.validate_timezone(timezone)
    weekend = ActivitySettings.model_validate({"weekend": weekend}).weekend
    frames.require_columns(diaries, ["user_id", "started_at", "finished_at", "activity"], "diaries")
    diaries = frames.parse_positions(diaries, "diaries")
    started_at, finished_at = (
        frames.parse_times(times, timezone).cast(TIMESTAMP, safe=False).to_pandas()
        for times in (diaries["started_at"], diaries["finished_at"].fillna(diaries["started_at"]))
    )
    weights = (
        frames.parse_numbers(diaries["weight"]) if "weight" in diaries else np.ones(len(diaries))
    )
    if (finished_at < started_at).any() or not (np.isfinite(weights) & (weights > 0)).all():
        raise UserError(
            "Each row of `diaries` needs `finished_at` >= `started_at`, and a `weight` above 0."
        )
    parsed = diaries[["lon", "lat"]].assign(
        user_id=_format_user_ids(diaries),
        started_at=started_at,
        finished_at=finished_at.mask(
            diaries["finished_at"].isna(), started_at + pd.Timedelta(days=1)
        ),
        activity=_parse_activities(diaries["activity"].astype("str").fillna(""), "diaries"),
        weight=weights,
    )
    return fit_priors(parsed, Calendar(timezone, weekend))


def _sample_stays(places: pd.DataFrame, labels: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Select the first random sample of users, and the labelled chains."""
    days = select_labelled_days(labels, places["date"].unique(), timezone)
    keys = pd.MultiIndex.from_arrays([places["user_id"], pd.to_datetime(places["date"])])
    is_sampled = assign_buckets(places["user_id"]) < split_into_samples(len(places))[0].stop
    return places[is_sampled | keys.isin(pd.MultiIndex.from_frame(days))]


def _iterate_shards(
    places: pd.DataFrame, calendar: Calendar, chains_per_shard: int
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each shard's chains, and its rows of `graph_shards`."""
    for _, day_stays in places.groupby("date"):
        ranges = split_into_shards(day_stays["user_id"].nunique(), chains_per_shard)
        ends = [buckets.stop for buckets in ranges]
        for index, shard in day_stays.groupby(
            np.digitize(assign_buckets(day_stays["user_id"]), ends)
        ):
            chains = build_chains(shard, calendar)
            yield chains, build_shard_nodes(chains, cast(int, index))


def _join_stays(stays: pd.DataFrame, places: pd.DataFrame, purposes: pd.DataFrame) -> pd.DataFrame:
    """Return `places` with `purposes`, and with the ids and extra columns of the input `stays`."""
    source_rows = pd.DataFrame(stays).iloc[places["source_row"]].reset_index(drop=True)
    result = places[STAY_COLUMNS].assign(user_id=source_rows["user_id"]).join(purposes)
    return result.join(source_rows.drop(columns=result.columns, errors="ignore"))


def _format_user_ids(frame: pd.DataFrame) -> pd.Series:
    """Return `user_id` as text, as it is stored, so that its hash is the same."""
    user_ids = frames.parse_user_ids(frame["user_id"]).cast(pa.large_string())
    return user_ids.to_pandas().set_axis(frame.index)


def _parse_events(frame: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return `frame` with `user_id` as text and `time` in UTC."""
    frame = pd.DataFrame(frame).reset_index(drop=True)
    times = frames.parse_times(frame["time"], timezone).cast(TIMESTAMP, safe=False)
    return frame.assign(user_id=_format_user_ids(frame), time=times.to_pandas())


def _parse_labels(labels: pd.DataFrame | None, timezone: str) -> pd.DataFrame:
    if labels is None or not len(labels):
        return LABELS.schema.empty_table().to_pandas()
    frames.require_columns(labels, ["user_id", "time", "activity"], "labels")
    labels = _parse_events(labels, timezone)
    labels["activity"] = _parse_activities(labels["activity"].astype("str").fillna(""), "labels")
    optional = labels.reindex(columns=["file", "labeller", "saved_at"]).astype("str")
    optional = optional.fillna({"file": "labels"})
    parsed = assign_labellers(labels[["user_id", "time", "activity"]].join(optional))
    # Rows of the `labels` table have `revision` instead of `saved_at`.
    return parsed.assign(revision=labels.get("revision", parsed["revision"]))


def _parse_activities(values: pd.Series, frame_name: str) -> pd.Series:
    codes = values.map({value: parse_activity(value) for value in values.dropna().unique()})
    if len(unknown_values := values[codes.isna() & values.notna()]):
        raise UserError(
            f"`activity` is unknown in {len(unknown_values):,} rows of `{frame_name}`, such as "
            f"{unknown_values.iloc[0]!r}. Use one of {' '.join(ACTIVITY_CODES)}."
        )
    return codes.astype("str")


def _parse_shares(shares: Mapping[str, float]) -> pd.DataFrame:
    """Return `shares` as rows of `survey_shares`."""
    values = pd.Series(dict(shares), dtype=float)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise UserError(
            f"Each value of `shares` must be a number of at least 0, not {dict(shares)}."
        )
    values = values.groupby(
        _parse_activities(values.index.to_series().astype("str"), "shares")
    ).sum()
    rows = pd.DataFrame({"kind": "activity", "purpose": values.index, "share": values.to_numpy()})
    return rows.reindex(columns=SURVEY_SHARES.schema.names).astype({"day_type": "str"})


def _parse_land_use(land_use: pd.DataFrame | None) -> LandCover:
    if land_use is not None and not isinstance(land_use, gpd.GeoDataFrame):
        frames.require_columns(land_use, ["geometry"], "land_use")
        geometries = land_use["geometry"].map(_parse_geometry, na_action="ignore")
        land_use = gpd.GeoDataFrame(land_use.assign(geometry=geometries), geometry="geometry")
    return build_land_cover(land_use)


def _parse_geometry(value: object) -> shapely.Geometry:
    geometry = shapely.from_wkb(bytes(value), "ignore") if isinstance(value, Buffer) else value
    if not isinstance(geometry, shapely.Geometry):
        raise UserError("`geometry` of `land_use` must hold WKB or Shapely geometries.")
    return geometry


def _parse_venues(venues: pd.DataFrame | None) -> pd.DataFrame:
    if venues is None or not len(venues):
        return VENUES.schema.empty_table().to_pandas()
    has_activity = "activity" in venues
    frames.require_columns(venues, [] if has_activity else ["category"], "venues")
    venues = frames.parse_positions(venues, "venues")
    venues = venues.reindex(columns=["venue_id", "category", "activity", "capacity", "lon", "lat"])
    venues["capacity"] = frames.parse_numbers(venues["capacity"])
    classified = classify_categories(venues["category"], CATEGORIES)
    venues["kind"] = classified["kind"]
    if has_activity:
        venues["activity"] = _parse_activities(venues["activity"].astype("str"), "venues")
    else:
        venues["activity"] = classified["activity"]
    return venues.drop_duplicates()


def _parse_checkins(checkins: pd.DataFrame | None, timezone: str) -> pd.DataFrame:
    if checkins is None or not len(checkins):
        return RAW_CHECKINS.schema.empty_table().to_pandas()
    frames.require_columns(checkins, ["user_id", "time", "category"], "checkins")
    checkins = _parse_events(frames.parse_positions(checkins, "checkins"), timezone)
    checkins = checkins.reindex(columns=RAW_CHECKINS.schema.names)
    return checkins.astype({"venue_id": "str", "category": "str"}).drop_duplicates()
