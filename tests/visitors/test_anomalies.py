"""Unusual hours in random counts, and outages that imitate them."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.datasets import make_dataset
from tests.mobility.factories import TIMEZONE
from urban_assets.geo.squares import Squares
from urban_assets.settings import Settings
from urban_assets.tables.indicators import POPULATION_PRESENT
from urban_assets.tables.inputs import RAW_MPS, SIGNALLING_TALLY
from urban_assets.tables.places import ZONES
from urban_assets.visitors.anomalies import AnomalyInputs, build_zone_anomalies
from urban_assets.visitors.time_spans import TimeSpan, list_like_spans

DATES = [date(2019, 4, 1) + timedelta(offset) for offset in range(14)]
WEDNESDAY, SATURDAY = 9, 12
SQUARES = Squares(1000)
CODES = SQUARES.locate_points(120 + 0.05 * np.arange(100), np.full(100, 30))


def draw_counts(seed, daily_deviation=0.0, growth=1):
    """Return counts by date, zone and hour. Zone 0 holds 200. The feed grows in week 2."""
    rng = np.random.default_rng(seed)
    means = np.append(200, rng.lognormal(4, 1.5, len(CODES) - 1))[:, None] * np.ones(24)
    means = means * rng.lognormal(0, daily_deviation, (len(DATES), *means.shape))
    means[7:] *= growth
    return rng.poisson(means)


@pytest.fixture
def detect_spans(tmp_path):
    def build_spans(counts, date_index, hourly_records=None, records=None):
        index = pd.MultiIndex.from_product(
            [DATES, SQUARES.get_names(CODES), range(24)], names=["date", "zone", "hour"]
        )
        presence = pd.DataFrame(
            {"people": counts.ravel(), "population": 2.0 * counts.ravel()}, index
        )
        tally = index.droplevel("zone").unique().to_frame(index=False).assign(outcome="kept")
        tally["rows"] = 1000 if hourly_records is None else hourly_records.ravel()
        frames = {
            POPULATION_PRESENT: presence.reset_index(),
            SIGNALLING_TALLY: tally,
            RAW_MPS: records,
            ZONES: None,
        }
        inputs = AnomalyInputs(*(make_dataset(tmp_path, *item) for item in frames.items()))
        return build_zone_anomalies(inputs, DATES[date_index], Settings(timezone=TIMEZONE))

    return build_spans


def make_site_records(counts_by_date):
    """Return records at 10:00 at four sites in zone 0, with the given counts on each date."""
    (lon,), (lat,) = SQUARES.get_centres(CODES[:1])
    return pd.DataFrame(
        {
            **{"user_id": "u", "date": day, "lon": lon - 0.004 + site * 0.0025, "lat": lat},
            "time": pd.Timestamp(f"{day} 10:00", tz=TIMEZONE),
        }
        for day, counts in counts_by_date.items()
        for site, count in enumerate(counts)
        for _record in range(count)
    )


@pytest.mark.parametrize("date_index", [WEDNESDAY, SATURDAY])
def test_event_is_found_and_does_not_taint_other_dates(detect_spans, date_index):
    counts = draw_counts(1)
    counts[date_index, 0, 19:22] += 300
    (span,) = detect_spans(counts, date_index).itertuples()
    assert (span.hour_from, span.hour_to) == (19, 22)
    assert span.observed_population - span.expected_population == pytest.approx(600, rel=0.15)
    assert detect_spans(counts, date_index + 1).empty and detect_spans(counts, date_index - 7).empty


@pytest.mark.parametrize("daily_deviation", [0, 0.1])
def test_ordinary_dates_have_at_most_one_alarm(detect_spans, daily_deviation):
    counts = draw_counts(2, daily_deviation, growth=3)
    assert (
        sum(len(detect_spans(counts, date_index)) for date_index in (2, 5, WEDNESDAY, SATURDAY))
        <= 1
    )


def test_early_arrivals_do_not_put_an_event_below_the_threshold(detect_spans):
    counts = draw_counts(1)
    counts[:, 0], counts[WEDNESDAY, 0, 18:22] = 0, [8, 300, 300, 300]
    (span,) = detect_spans(counts, WEDNESDAY).itertuples()
    assert (span.hour_from, span.people) == (18, 300)


def test_city_with_nobody_in_a_zone_has_no_anomaly(tmp_path):
    presence = pd.DataFrame({"date": DATES, "zone": "outside", "hour": 9, "people": 5})
    frames = {POPULATION_PRESENT: presence, SIGNALLING_TALLY: None, RAW_MPS: None, ZONES: None}
    inputs = AnomalyInputs(*(make_dataset(tmp_path, *item) for item in frames.items()))
    assert build_zone_anomalies(inputs, DATES[WEDNESDAY], Settings(timezone=TIMEZONE)) is None


def test_weekly_market_is_usual(detect_spans):
    counts = draw_counts(3)
    counts[[WEDNESDAY - 7, WEDNESDAY], 0, 8:13] += 300
    assert detect_spans(counts, WEDNESDAY).empty


def test_feed_outage_is_not_an_anomaly(detect_spans):
    counts, hourly_records = draw_counts(4), np.full((len(DATES), 24), 1000)
    counts[WEDNESDAY, :30, 9:12], hourly_records[WEDNESDAY, 9:12] = 0, 300
    assert detect_spans(counts, WEDNESDAY, hourly_records).empty


@pytest.mark.parametrize(("site_counts", "span_count"), [([8, 10, 7, 9], 1), ([0, 0, 0, 38], 0)])
def test_silent_towers_are_told_from_an_empty_zone(detect_spans, site_counts, span_count):
    counts = draw_counts(5)
    counts[WEDNESDAY, 0, 9:12] = 45
    records = make_site_records({DATES[WEDNESDAY - 1]: [40] * 4, DATES[WEDNESDAY]: site_counts})
    assert len(detect_spans(counts, WEDNESDAY, records=records)) == span_count


@pytest.mark.parametrize(
    ("start", "stop", "expected_days"),
    [
        ("2019-04-13 22:00", "02:00", [7, 6]),
        ("2019-04-13T11:00Z", "2019-04-13T14:00Z", [14, 7, 6]),
        ("2019-04-09", "2019-04-11", [2]),
    ],
)
def test_like_spans_have_the_same_kind_of_day(start, stop, expected_days):
    span = TimeSpan.parse(start, stop, TIMEZONE)
    like_spans = list_like_spans(span, DATES, Settings(timezone=TIMEZONE))
    assert [like_span.start.day for like_span in like_spans] == expected_days
    assert {like_span.stop - like_span.start for like_span in like_spans} == {
        span.stop - span.start
    }
