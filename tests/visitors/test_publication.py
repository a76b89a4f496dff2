"""Catchments, visits and unusual hours under disclosure control, on constructed people."""

from datetime import date, datetime
from types import SimpleNamespace

import pandas as pd
import pytest
import shapely

from tests.datasets import make_dataset, make_datasets
from urban_assets.errors import UserError
from urban_assets.geo.squares import Squares
from urban_assets.publish.catchment import compute_catchment
from urban_assets.publish.context import Context
from urban_assets.publish.disclosure.control import DisclosureControl
from urban_assets.publish.subjects import anomalies
from urban_assets.publish.subjects.visitors import protect_visits
from urban_assets.settings import Settings
from urban_assets.tables import activity, indicators, inputs, mobility, places, visitors
from urban_assets.visitors.time_spans import TimeSpan

TIMEZONE = "Europe/Berlin"
STADIUM, FIELD, LAKE, REMOTE = (shapely.Point(lon, 52.5) for lon in (13.3, 13.4, 13.5, 15))
TABLES = [
    *(activity.UAIM_PREDICTIONS, indicators.CENSUS_WEIGHTS, places.ZONES),
    *(inputs.SIGNALLING_TALLY, inputs.USER_ATTRIBUTES),
    *(mobility.TOWERS, mobility.USER_ANCHORS, mobility.USER_DAYS),
    *(visitors.VISITOR_TRIPS, visitors.THROUGH_TRIPS, visitors.RETURNING_RESIDENTS),
]


def make_stays(prefix, count, point, start, hours, user_group="resident"):
    """Return one stay for each of `count` people, with the columns of their anchors."""
    started_at = pd.Timestamp(f"2019-{start}", tz=TIMEZONE)
    return pd.DataFrame({"user_id": [f"{prefix}{index}" for index in range(count)]}).assign(
        **{"date": started_at.date(), "lon": point.x, "lat": point.y, "activity": "T"},
        started_at=started_at,
        finished_at=started_at + pd.Timedelta(hours=hours),
        user_group=user_group,
    )


@pytest.fixture
def build_context(tmp_path):
    def build(stay_frames, frames=()):
        stays = pd.concat(stay_frames, ignore_index=True)
        towers = pd.DataFrame({"lon": [13.3, 13.4], "lat": 52.5, "radius_m": 300.0})
        anchors = stays.drop_duplicates(["user_id", "date"])
        frames = dict(frames) | {
            activity.UAIM_PREDICTIONS: stays,
            mobility.USER_ANCHORS: anchors,
            mobility.TOWERS: towers,
        }
        settings = Settings(timezone=TIMEZONE, signalling={"attributes": ["country"]})
        datasets = make_datasets(tmp_path, TABLES, frames)
        return Context("city", settings, datasets, DisclosureControl(10))

    return build


def get_values(catchment, figure, key="group"):
    rows = catchment.rows[catchment.rows["figure"] == figure]
    return rows.set_index(["place", key])["value"].to_dict()


def test_small_empty_and_remote_places_do_not_hide_another(build_context):
    stays = [
        make_stays("a", 50, STADIUM, "04-10 19:00", 3),
        make_stays("b", 3, FIELD, "04-10 19:00", 3),
    ]
    shapes = pd.Series({"stadium": STADIUM, "field": FIELD, "lake": LAKE, "remote": REMOTE})
    context = build_context(stays)
    catchment = compute_catchment(context, shapes)
    assert get_values(catchment, "people") == {("stadium", "all"): 50, ("stadium", "resident"): 50}
    assert compute_catchment(context, shapes[["lake"]]).rows.empty


def test_few_people_with_daily_ids_are_no_group(build_context):
    stays = [
        make_stays(f"{group}{day}", count, STADIUM, f"04-{day:02} 19:00", 3, group)
        for day in range(1, 6)
        for group, count in (("resident", 27), ("commuter", 3))
    ]
    catchment = compute_catchment(build_context(stays), pd.Series({"stadium": STADIUM}))
    assert get_values(catchment, "people") == {("stadium", "all"): 30, ("stadium", "resident"): 30}


def test_day_type_with_few_people_is_not_the_remainder_of_a_place(build_context):
    stays = [
        make_stays(prefix + start, count, point, start, 3)
        for prefix, point in (("a", STADIUM), ("b", FIELD))
        for start, count in (("04-12 19:00", 50), ("04-13 19:00", 6))
    ]
    shapes = pd.Series({"stadium": STADIUM, "field": FIELD})
    assert get_values(compute_catchment(build_context(stays), shapes), "day_type", "key") == {}


def test_event_across_midnight_is_one_visit(build_context):
    stays = [
        make_stays("a", 50, STADIUM, "04-10 22:30", 1.5),
        make_stays("a", 50, STADIUM, "04-11 00:00", 1.5),
    ]
    span = TimeSpan.parse("2019-04-10 22:00", "02:00", TIMEZONE)
    polygon = STADIUM.buffer(0.01)
    catchment = compute_catchment(build_context(stays), pd.Series({"park": polygon}), span)
    assert get_values(catchment, "duration", "key") == {("park", "2 to 4 h"): 50}
    assert get_values(catchment, "arrival_hour", "key") == {("park", "22"): 50}


@pytest.mark.parametrize(
    ("stop_text", "expected"),
    [
        *((text, datetime(2019, 4, 11)) for text in ("24:00", "2019-04-10 24:00", "2019-04-10")),
        *((text, datetime(2019, 4, 10, 22)) for text in ("2019-04-10T22", "15:00-05:00")),
    ],
)
def test_end_of_span_is_parsed(stop_text, expected):
    assert TimeSpan.parse("2019-04-10 19:00", stop_text, TIMEZONE).stop == expected


def test_year_out_of_range_is_a_user_error():
    with pytest.raises(UserError, match="Invalid time"):
        TimeSpan.parse("2019-04-10", "9999-12-31", TIMEZONE)


@pytest.fixture
def protect_overnight_visits(build_context):
    def protect(departure="03-31 10:00", known_count=20):
        """Protect 20 visits of one night. `known_count` have a lodging zone and a country."""
        stays = [make_stays("a", 20, STADIUM, f"03-{day} 01:00", 1) for day in (30, 31)]
        trips = stays[0].assign(
            arrived_at=pd.Timestamp("2019-03-30 15:00", tz=TIMEZONE),
            departed_at=pd.Timestamp(f"2019-{departure}", tz=TIMEZONE),
            **{"visit_type": "overnight", "night_count": 1, "is_complete": True, "weight": 1.0},
            lodging_zone_id=["centre"] * known_count + [None] * (20 - known_count),
        )
        frames = {
            visitors.VISITOR_TRIPS: trips,
            inputs.USER_ATTRIBUTES: stays[0][:known_count].assign(attribute="country", value="FR"),
            places.ZONES: pd.DataFrame({"zone_id": ["centre"], "geometry": STADIUM.buffer(1).wkb}),
        }
        return protect_visits(build_context(stays, frames))

    return protect


def test_night_is_dated_by_clock_time_when_dst_starts(protect_overnight_visits):
    rows = protect_overnight_visits("03-31 04:30")["visitor_dates"].rows
    assert rows.set_index("measure")["day"]["nights"] == date(2019, 3, 31).toordinal()


@pytest.mark.parametrize(("known_count", "is_published"), [(20, True), (17, False)])
def test_few_visitors_with_no_value_are_not_a_remainder(
    protect_overnight_visits, known_count, is_published
):
    tables = protect_overnight_visits(known_count=known_count)
    assert tables["visitor_attributes"].rows["group"].notna().any() == is_published
    assert tables["visitor_zones"].rows["zone"].notna().any() == is_published


def test_nearly_empty_span_is_not_counted_beside_an_event(tmp_path):
    zoning, day = Squares(1000), date(2019, 4, 10)
    codes = zoning.locate_points([13.3, 13.4], [52.5, 52.5])
    spans = pd.DataFrame({"zone_id": zoning.get_names(codes), "people": [300, 3]})
    spans = spans.assign(hour_from=19, hour_to=20)
    batch = SimpleNamespace(
        datasets={"zone_anomalies": make_dataset(tmp_path, visitors.ZONE_ANOMALIES, spans, day)},
        presence=pd.DataFrame({"zone": codes, "day": day.toordinal(), "hour": 19, "weight": 1.0}),
        **{"dates": [day], "zoning": zoning, "min_residents": 10},
    )
    assert anomalies.read_presence(batch)["zone"].tolist() == [codes[0]]
