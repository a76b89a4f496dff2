"""The rules that classify ids as residents, commuters and devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from urban_assets.clock import HOUR_US
from urban_assets.geo.land_cover import LandCover
from urban_assets.geo.plane import FloatArray, compute_distance_m
from urban_assets.mobility.encoding import BoolArray, Int32Array, Int64Array, StructArray
from urban_assets.mobility.feed_profile import NIGHT_MASK, FeedProfile, count_by_hour, pivot_by_date
from urban_assets.mobility.home_work import DOMINANT_SHARE, RESIDENTIAL, compute_land_shares
from urban_assets.mobility.place_usage import BAND_HOURS, NIGHT, PlaceUsage
from urban_assets.mobility.places import MERGE_RADII, NO_PLACE, select_best_places
from urban_assets.mobility.stay_arrays import get_observed_hour_masks
from urban_assets.settings.mobility import AnchorSettings

PRESENCE_COLUMNS = [
    *("hours_heard", "coverage", "present_hours", "stays"),
    *("records", "hours_irregular", "overnight_hours"),
]
DAILY_BURST_COUNT = 4  # records are bursty, so a day has about this many independent trials
MIN_DETECTION_PROBABILITY = 0.5

MIN_DEVICE_DATES, MIN_DEVICE_DATE_SHARE = 6, 0.75
NOISE_RADII = 3.0  # tower noise can displace a stationary device's stays by this much
MIN_STATIONARY_SHARE, MAX_REMOTE_SHARE, MAX_NOISE_RATIO = 0.8, 0.025, 1.7
DISTANT_TOLERANCE, NEAR_TOLERANCE = 0.015, 0.1
NIGHT_SHARE = BAND_HOURS[NIGHT] / 24
MIN_RHYTHM_SCORE, MIN_COMBINED_SCORE = 2.5, 2.1
MIN_NIGHT_WORK_SHARE = 0.25
MIN_DAY_TRIP_COUNT = 3
MIN_DENSE_HOUR_COUNT = 8
MIN_SCHEDULE_RECURRENCE = 0.6

ABSENCE_HOURS = 10
MAX_ABSENCE_RATIO, MIN_EXPECTED_ABSENCE_HOURS = 0.2, 3
COMMUTE_HOURS, MIN_WORK_SHARE = 2, 0.6
MIN_DAY_OFF_SHARE = 0.1
MIN_SHIFT_HOURS, MAX_SHIFT_HOURS = 5, 11
DAYTIME = slice(7, 19)


@dataclass(frozen=True)
class Presence:
    """`PRESENCE_COLUMNS` of `user_days` as matrices, by user and by date of the window."""

    hour_masks: Int64Array
    coverage: FloatArray
    present_hours: FloatArray
    stay_counts: Int64Array
    record_counts: Int64Array
    irregular_masks: Int64Array
    overnight_hours: FloatArray

    @classmethod
    def from_user_days(
        cls, user_days: pa.Table, users: Int32Array, user_count: int, dates: Sequence[date]
    ) -> Self:
        return cls(
            *(pivot_by_date(user_days, users, user_count, dates, name) for name in PRESENCE_COLUMNS)
        )

    @cached_property
    def is_present(self) -> BoolArray:
        return np.asarray(self.record_counts + self.stay_counts > 0)

    def count_absence_days(self) -> Int64Array:
        """Return each user's longest run of dates with no row, between two dates with one."""
        indices = np.arange(self.is_present.shape[1], dtype=np.int8)
        last_seen = np.maximum.accumulate(self.is_present * indices, axis=1)
        runs = np.max(indices - last_seen, axis=1, where=_fill_gaps(self.is_present), initial=0)
        return np.asarray(runs, np.int64)

    def compute_mean(self, values: FloatArray | Int64Array) -> FloatArray:
        """Return each user's mean of `values`, which are 0 on dates without a row."""
        return np.asarray(values.sum(axis=1) / self.is_present.sum(axis=1).clip(min=1))


@dataclass(frozen=True)
class Movement:
    """Each user's stays away from their main place."""

    is_stationary: BoolArray
    """Whether tower noise explains them. It takes the same share of night and day."""
    night_away_shares: FloatArray
    outing_scores: FloatArray
    """Evidence of outings by day: the binomial z-score of the arrivals at distant places that the
    night lacks, or the day's excess of time away on a similar scale."""

    @classmethod
    def from_stays(cls, stays: StructArray, midnights_us: Int64Array, usage: PlaceUsage) -> Self:
        places, user_count = usage.places, len(usage.user_day_counts)
        users, hours, night_hours = places["user"], usage.hours.sum(axis=1), usage.hours[:, NIGHT]
        main_places = select_best_places(places, hours, hours > 0, user_count)[users]
        indices = np.arange(len(places))
        distances = _compute_distance_radii(places, indices, main_places)
        is_distant = distances > NOISE_RADII

        def compute_shares(place_hours: FloatArray, is_selected: BoolArray) -> FloatArray:
            totals = np.bincount(users, place_hours, user_count).clip(min=1e-9)
            return np.asarray(np.bincount(users, place_hours * is_selected, user_count) / totals)

        is_stationary = compute_shares(hours, ~is_distant) >= MIN_STATIONARY_SHARE
        is_stationary &= compute_shares(hours, distances > 2 * NOISE_RADII) <= MAX_REMOTE_SHARE
        is_away = main_places != indices
        for is_selected, tolerance in ((is_distant, DISTANT_TOLERANCE), (is_away, NEAR_TOLERANCE)):
            shares = [
                compute_shares(hour_counts, is_selected)
                for hour_counts in (night_hours, hours - night_hours)
            ]
            is_stationary &= (
                np.maximum(*shares) <= MAX_NOISE_RATIO * np.minimum(*shares) + tolerance
            )

        arrivals = stays[(is_distant & is_stationary[users])[usage.stay_places]]
        days = np.searchsorted(midnights_us, arrivals["start_us"], side="right") - 1
        arrival_hours = (arrivals["start_us"] - midnights_us[days]) / HOUR_US
        is_arrival = arrival_hours > 0  # A stay that starts at midnight continues an earlier one.
        counts, night_counts = (
            np.bincount(arrivals["user"][is_selected], minlength=user_count)
            for is_selected in (is_arrival, is_arrival & (arrival_hours < BAND_HOURS[NIGHT]))
        )
        is_stationary &= (counts < MIN_DAY_TRIP_COUNT) | (night_counts > 0)
        variances = counts.clip(min=1) * NIGHT_SHARE * (1 - NIGHT_SHARE)
        scores = (counts * NIGHT_SHARE - night_counts) / np.sqrt(variances)
        night_shares, day_shares = (
            compute_shares(hour_counts, is_away)
            for hour_counts in (night_hours, hours - night_hours)
        )
        excess_scores = (day_shares - 1.3 * night_shares) / (NEAR_TOLERANCE / 2)
        return cls(is_stationary, night_shares, np.maximum(scores, excess_scores.clip(max=2)))


def classify_residents(
    presence: Presence, date_weights: FloatArray, settings: AnchorSettings
) -> BoolArray:
    """Return whether each user is present as long as a resident is (section 2.2, rule 1).

    The paper counts days of appearance. Here they must span most of the observable dates and fill
    half of that, because a visit is contiguous and a resident's missing days are scattered.
    `date_weights` is by user and date, sums to 1 for each user, and is 0 on unobservable dates.
    """
    detection_probability = 1 - (1 - presence.compute_mean(presence.coverage)) ** DAILY_BURST_COUNT
    detection_probability = np.maximum(detection_probability, MIN_DETECTION_PROBABILITY)
    min_span = settings.resident_share_of_days * detection_probability - 1e-9
    return np.asarray(
        (date_weights.sum(axis=1, where=_fill_gaps(presence.is_present)) >= min_span)
        & (date_weights.sum(axis=1, where=presence.is_present) >= min_span / 2)
        & (presence.compute_mean(presence.present_hours) >= settings.resident_hours_a_day)
        & presence.stay_counts.any(axis=1)
    )


def classify_devices(
    presence: Presence, has_absence: BoolArray, movement: Movement, feed: FeedProfile
) -> BoolArray:
    """Return whether each id is stationary, and as active by night as by day."""
    is_present, masks = presence.is_present, presence.hour_masks
    date_counts = is_present.sum(axis=1)
    min_date_counts = MIN_DEVICE_DATE_SHARE * _fill_gaps(is_present).sum(axis=1)
    is_continuous = date_counts >= np.maximum(min_date_counts, MIN_DEVICE_DATES)

    # A one-sample t-test across dates, of the irregular hours that the night lacks.
    deficits = np.bitwise_count(presence.irregular_masks) * NIGHT_SHARE
    deficits -= np.bitwise_count(presence.irregular_masks & NIGHT_MASK)
    mean_deficits = presence.compute_mean(deficits)
    variances = (presence.compute_mean(deficits**2) - mean_deficits**2).clip(min=1e-9)
    rhythm_scores = mean_deficits / np.sqrt(variances / (date_counts - 1).clip(min=1))
    combined_scores = (rhythm_scores + movement.outing_scores) / np.sqrt(2)  # Stouffer's method
    has_rhythm = np.maximum(rhythm_scores, movement.outing_scores) > MIN_RHYTHM_SCORE
    has_rhythm |= combined_scores > MIN_COMBINED_SCORE
    hour_counts, night_hour_counts = (
        np.bitwise_count(hour_masks) for hour_masks in (masks, masks & NIGHT_MASK)
    )
    has_rhythm |= night_hour_counts.sum(axis=1) < NIGHT_SHARE / 2 * hour_counts.sum(axis=1)
    is_night_worker = (rhythm_scores < -MIN_RHYTHM_SCORE) & (
        movement.night_away_shares > MIN_NIGHT_WORK_SHARE
    )

    # A sparse track hides a person's rhythm and outings. It needs a daily schedule, unless most
    # phones in the feed are dense. The schedule's phase explains a deficit of under 1 hour.
    is_dense = presence.compute_mean(hour_counts) >= MIN_DENSE_HOUR_COUNT
    is_dense |= feed.has_idle_updates and feed.median_hour_count >= MIN_DENSE_HOUR_COUNT
    recurring_counts = np.bitwise_count(masks[:, 1:] & masks[:, :-1]).sum(axis=1)
    is_scheduled = recurring_counts >= MIN_SCHEDULE_RECURRENCE * hour_counts[:, 1:].sum(axis=1)
    is_contiguous = np.bitwise_count(masks & masks >> 1).sum(axis=1) > hour_counts.sum(axis=1) / 2
    is_machine = (is_dense & ~has_rhythm) | (is_scheduled & ~is_contiguous & (mean_deficits < 1))
    works_shifts = is_night_worker | (is_contiguous & has_absence)
    return np.asarray(is_continuous & is_machine & movement.is_stationary & ~works_shifts)


def find_commuter_workplaces(
    presence: Presence,
    has_absence: BoolArray,
    date_weights: FloatArray,
    stays: StructArray,
    midnights_us: Int64Array,
    usage: PlaceUsage,
    land_cover: LandCover,
    settings: AnchorSettings,
) -> Int64Array:
    """Return the workplace of each user who is observed only around work, or `NO_PLACE`.

    Only hours with a record count, since a stay at work may continue through a night with none.
    """
    masks, user_count = presence.hour_masks, len(presence.hour_masks)
    rows = np.flatnonzero(has_absence[stays["user"]])
    users, places = stays["user"][rows], usage.stay_places[rows]
    days, stay_masks = get_observed_hour_masks(stays[rows], masks, midnights_us)
    place_hours = np.bincount(places, np.bitwise_count(stay_masks), len(usage.places))
    workplaces = select_best_places(usage.places, place_hours, place_hours > 0, user_count)

    work_masks = np.zeros_like(masks)
    is_at_work = _compute_distance_radii(usage.places, places, workplaces[users]) <= MERGE_RADII
    np.bitwise_or.at(work_masks, (users[is_at_work], days[is_at_work]), stay_masks[is_at_work])
    candidates = np.flatnonzero(workplaces != NO_PLACE)
    masks, work_masks, weights = masks[candidates], work_masks[candidates], date_weights[candidates]
    tour_masks = work_masks
    for _ in range(COMMUTE_HOURS):
        tour_masks = tour_masks | tour_masks << 1 | tour_masks >> 1
    tour_hours, total_hours = (
        np.bitwise_count(hour_masks).sum(axis=1) for hour_masks in (masks & tour_masks, masks)
    )
    is_work_date = work_masks != 0
    work_hours = np.log2(work_masks.clip(min=1) / (work_masks & -work_masks).clip(min=1))
    is_regular = (
        (tour_hours >= MIN_WORK_SHARE * total_hours)
        & (work_hours.sum(axis=1) >= settings.min_work_hours_a_visit * is_work_date.sum(axis=1))
        & (weights.sum(axis=1, where=is_work_date) >= settings.min_work_share_of_days)
        & (
            weights.sum(axis=1, where=_fill_gaps(is_work_date))
            >= settings.resident_share_of_days / 2
        )
    )

    # A resident who is observed only at home, by day or by night, has the same absences.
    land_shares = compute_land_shares(usage.places[workplaces[candidates]], land_cover)
    residential_shares = land_shares[:, RESIDENTIAL]
    is_non_residential = land_shares.sum(axis=1) - residential_shares >= DOMINANT_SHARE
    has_days_off = weights.sum(axis=1, where=masks == 0) >= MIN_DAY_OFF_SHARE
    hour_counts = count_by_hour(work_masks)
    shift_hours = hour_counts.sum(axis=1) / is_work_date.sum(axis=1)
    is_day_work = hour_counts[:, DAYTIME].sum(axis=1) >= hour_counts.sum(axis=1) / 2
    is_day_work &= has_days_off | (residential_shares < DOMINANT_SHARE)
    is_shift_work = (shift_hours >= MIN_SHIFT_HOURS) & (shift_hours <= MAX_SHIFT_HOURS)
    is_shift_work &= has_days_off | (land_shares.sum(axis=1) > 1.5 * residential_shares)
    is_commuter = is_regular & (is_day_work | is_shift_work | (is_non_residential & has_days_off))
    workplaces[candidates[~is_commuter]] = NO_PLACE
    return workplaces


def detect_weekend_absence(is_present: BoolArray, weekend_weights: FloatArray) -> BoolArray:
    """Return whether each user is absent on most of 2 or more observable weekend dates."""
    present_weights = weekend_weights.sum(axis=1, where=is_present)
    is_absent = present_weights <= MAX_ABSENCE_RATIO * weekend_weights.sum(axis=1)
    return np.asarray(is_absent & (np.count_nonzero(weekend_weights, axis=1) >= 2))


def detect_daily_absence(hour_masks: Int64Array, feed: FeedProfile) -> BoolArray:
    """Return whether each user is absent for the same `ABSENCE_HOURS` of most days.

    The user's observed hours in that interval are compared with the feed's hourly distribution.
    """
    intervals = (np.arange(24)[:, None] - np.arange(24)) % 24 < ABSENCE_HOURS
    hour_counts = count_by_hour(hour_masks).astype(np.float32)
    observed = hour_counts @ intervals.astype(np.float32)
    expected = np.outer(hour_counts.sum(axis=1), feed.hour_shares @ intervals)
    is_absent = (observed <= MAX_ABSENCE_RATIO * expected) & (
        expected >= MIN_EXPECTED_ABSENCE_HOURS
    )
    return np.asarray(is_absent.any(axis=1))


def _compute_distance_radii(
    places: StructArray, indices: Int64Array, centre_indices: Int64Array
) -> FloatArray:
    """Return the distance between each pair of places, in radii of the one at `centre_indices`."""
    points, centres = places[indices], places[centre_indices]
    distances_m = compute_distance_m(points["lon"], points["lat"], centres["lon"], centres["lat"])
    return np.asarray(distances_m / centres["radius_m"])


def _fill_gaps(is_present: BoolArray) -> BoolArray:
    """Return `is_present` with every date set between each row's first and last."""
    accumulate = np.logical_or.accumulate
    return np.asarray(
        accumulate(is_present, axis=1) & accumulate(is_present[:, ::-1], axis=1)[:, ::-1]
    )
