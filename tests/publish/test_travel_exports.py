"""The files of a release, for a city of 12 numbered zones whose trips can be counted by hand."""

import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import openmatrix
import pandas as pd
import pyogrio
import pytest
import shapely

from tests.publish.factories import make_input_datasets
from tests.publish.table_factories import (
    DAY,
    WEST,
    make_commute_schedule,
    make_linked_trips,
    make_signalling_tables,
    make_zones,
)
from tests.releases.helpers import CITY, publish_frames
from urban_assets.publish.area_numbers import _number_zones
from urban_assets.publish.figures import build_publication
from urban_assets.settings import Settings
from urban_assets.tables.activity import UAIM_PREDICTIONS
from urban_assets.tables.indicators import CALIBRATION_FACTORS, CENSUS_WEIGHTS
from urban_assets.tables.inputs import USER_ATTRIBUTES
from urban_assets.tables.places import ZONES
from urban_assets.tables.travel import LINKED_TRIPS
from urban_assets.travel.flows import FlowInputs, compute_flows
from urban_resources.home import Home

FRIDAY, SATURDAY = 3, 4  # Offsets from `DAY`.
POINTS = {number: (WEST[0] + 0.01 * number, WEST[1]) for number in range(1, 13)}


def make_numbered_zones():
    """Return the zones in the order of their ids as text, which is how they are stored."""
    numbers = sorted(POINTS, key=str)
    boxes = [shapely.Point(POINTS[number]).buffer(0.005, cap_style="square") for number in numbers]
    columns = {"zone_id": list(map(str, numbers)), "geometry": shapely.to_wkb(boxes)}
    return pd.DataFrame(columns).assign(population=np.nan, zone_level=0, is_subdivided=False)


def make_days(home, work):
    """Return a commute on Friday, and a trip to the shops in zone 5 on Saturday."""
    saturday = [("H", POINTS[home], 0, 11), ("S", POINTS[5], 11.5, 24)]
    days = {FRIDAY: make_commute_schedule(POINTS[home], POINTS[work]), SATURDAY: saturday}
    return [
        (activity, point, 24 * offset + start, 24 * offset + end)
        for offset, schedule in days.items()
        for activity, point, start, end in schedule
    ]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """40 people commute from zone 2 to 10, and 5 from each of four zones to zone 10."""
    homes = [2] * 40 + [1, 3, 7, 12] * 5
    schedules = {f"user-{index}": make_days(home, 10) for index, home in enumerate(homes)}
    guests = {f"guest-{index}": [("T", POINTS[8], 96, 120)] for index in range(20)}
    frames, zones = make_signalling_tables(schedules | guests, guests), make_numbered_zones()
    stays = frames[UAIM_PREDICTIONS]
    attributes = (
        stays[["user_id", "date"]].drop_duplicates().assign(attribute="country", value="FR")
    )
    attributes = attributes[attributes["user_id"].isin(list(guests)[:10])]
    frames |= {
        ZONES: zones,
        LINKED_TRIPS: make_linked_trips(stays, zones),
        USER_ATTRIBUTES: attributes,
    }
    home = Home(tmp_path_factory.mktemp("numbered"))
    settings_text = "seed: 7\nflows: {cell_m: 2000}\nsignalling: {attributes: [country]}"
    publish_frames(home, frames, settings_text)
    return home.get_published_directory(CITY)


def read_rows(release, name, query, *columns):
    table = pd.read_csv(release / f"{name}.csv", dtype={"zone": str, "origin": str})
    return table.query(query)[list(columns)].to_numpy().tolist()


def test_omx_has_weekday_peaks_by_purpose_in_both_forms(release):
    with openmatrix.open_file(release / "od_flows.omx") as file:
        home, work = (file.mapping("area")[number] for number in (2, 10))
        assert (
            file["weekday_am_peak_HBW"][home, work] == file["weekday_pm_peak_HBW"][work, home] == 40
        )
        assert np.sum(file["weekday_am_peak_HBW"]) == 60
        assert np.sum(file["weekday_am_peak_HBO"]) == np.sum(file["weekend_HBW"]) == 0
        assert np.sum(file["weekend_midday_HBO"]) == 60
        assert file["weekday_HBW"][home, work] == 40
        assert (file["weekday_HBW_PA"][home, work], file["weekday_HBW_PA"][work, home]) == (80, 0)
    columns = "origin", "production_zone", "attraction_zone", "hour_from", "hour_to", "trips"
    rows = read_rows(release, "trip_matrix", "time_period == 'pm_peak' and trips == 40", *columns)
    assert rows == [["10", "2", "10", 16, 20, 40]]


@pytest.mark.parametrize("name, mapping", [("od_flows", "area"), ("zone_matrices", "zone")])
def test_omx_follows_its_specification_with_the_users_ids(release, name, mapping):
    with openmatrix.open_file(release / f"{name}.omx") as file:
        assert file.list_mappings() == [mapping]
        lookup = file.lookup[mapping]
        assert lookup.dtype == np.int32 and lookup[:12].tolist() == list(range(1, 13))
        assert len(set(lookup)) == len(lookup)
        assert (
            file.attrs["SHAPE"].dtype == np.int32 and list(file.attrs["SHAPE"]) == [len(lookup)] * 2
        )
        assert file.attrs["OMX_VERSION"] == b"0.2"
        for attribute in "OMX_VERSION", "OMX_CREATED_WITH":
            assert not file.attrs.get_id(attribute).get_type().is_variable_str()


@pytest.mark.parametrize(
    "zone_ids, expected",
    [
        (["10", "007", "2.0"], {2: 2, 1: 7, 0: 10}),
        (["b", "1"], {0: 1, 1: 2}),
        (["01", "1"], {0: 1, 1: 2}),
        (["36061000200", "9"], {1: 1, 0: 2}),
    ],
)
def test_zones_are_numbered_by_id_only_if_all_ids_fit(zone_ids, expected):
    assert list(_number_zones(pd.Series(zone_ids)).items()) == list(expected.items())


def test_estimated_matrix_keeps_published_cells_and_totals(release):
    with openmatrix.open_file(release / "zone_matrices.omx") as file:
        matrix = file["weekday_am_peak_HBW"][:]
        assert b"Estimated" in file["weekday_am_peak_HBW"].attrs["description"]
    assert matrix.shape == (12, 12) and matrix[2 - 1, 10 - 1] == 40
    assert matrix.sum() == pytest.approx(60, abs=0.01)
    # The 20 merged trips follow the published arrivals, which are all in zone 10.
    assert matrix[:, 10 - 1].sum() == pytest.approx(60, abs=0.5)


def test_zone_totals_are_whole_where_the_finer_rows_are_merged(release):
    query = "zone == '10' and direction == 'arrivals'"
    columns = "day_type", "hour_from", "hour_to", "trips", "is_partial"
    assert read_rows(release, "zone_trips", query, *columns) == [["weekday", 6, 10, 60, False]]
    assert read_rows(release, "zone_trips_by_hour", query, *columns) == [
        ["weekday", 9, 10, 60, False]
    ]
    query = "day_type == 'weekday' and hour == 11"
    ((zone, low, population, high, is_partial),) = read_rows(
        release, "zone_population", query, "zone", "low", "population", "high", "is_partial"
    )
    assert (zone, population, is_partial) == ("10", 60, False) and 40 < low < 60 < high < 80
    assert all(np.ravel(read_rows(release, "population_present", "hour == 3", "is_partial")))


def test_dated_tables_have_city_date_day_type_and_group(release):
    columns = "city", "date", "day_type", "user_group", "population"
    assert read_rows(release, "daily_people", "population > 0", *columns) == [
        [CITY, "2024-03-08", "weekday", "resident", 60],
        [CITY, "2024-03-09", "weekend", "resident", 60],
        [CITY, "2024-03-09", "weekend", "visitor", 20],
    ]
    expected = [[CITY, "2024-03-09", "weekend", "visitor", 20]]
    assert (
        read_rows(release, "daily_population", "zone == '8' and hour == 20", *columns) == expected
    )
    query, columns = "user_group == 'visitor'", ["attribute_value", "population"]
    rows = read_rows(release, "daily_people_by_attribute", query, *columns)
    assert rows == [["FR", 10], ["unknown", 10]]


def test_geopackage_has_styled_population_and_flow_layers(release):
    path = release / "layers.gpkg"
    population = pyogrio.read_dataframe(path, layer="population_map").set_index("zone")
    assert (population.loc["10", "day_population"], population.loc["2", "night_population"]) == (
        60,
        40,
    )
    flows = pyogrio.read_dataframe(path, layer="flow_map").query("origin == '2'")
    assert flows.geometry.iloc[0].equals_exact(shapely.LineString([POINTS[2], POINTS[10]]), 1e-6)
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"
        styles = dict(database.execute(query))
    for layer, symbol_type in ("population_map", "fill"), ("flow_map", "line"):
        renderer = ElementTree.fromstring(styles[layer]).find("renderer-v2")
        values = pyogrio.read_dataframe(path, layer=layer)[renderer.get("attr")]
        ranges, symbols = renderer.findall("ranges/range"), renderer.findall("symbols/symbol")
        assert [item.get("symbol") for item in ranges] == [item.get("name") for item in symbols]
        assert {item.get("type") for item in symbols} == {symbol_type}
        bounds = float(ranges[0].get("lower")), float(ranges[-1].get("upper"))
        assert bounds == (values.min(), values.max())


def test_dictionary_describes_every_file_layer_and_column(release):
    dictionary = pd.read_csv(release / "data_dictionary.csv", keep_default_na=False)
    assert dictionary["description"].str.len().min() > 0
    assert set(dictionary["file"]) == {path.name for path in release.glob("*.*")}
    for name, entries in dictionary.groupby("file"):
        columns, layers = ({*entries[key]} - {""} for key in ("column", "layer"))
        if name.endswith((".csv", ".parquet")):
            read_table = pd.read_csv if name.endswith(".csv") else pd.read_parquet
            assert columns == set(read_table(release / name))
        elif name.endswith(".gpkg"):
            assert layers == set(pyogrio.list_layers(release / name)[:, 0])
        elif name.endswith(".omx"):
            with openmatrix.open_file(release / name) as file:
                assert layers == set(file.list_matrices())


def test_statement_gives_sources_settings_version_and_quality(release):
    text = (release / "statement.md").read_text("utf-8")
    for expected in (
        "from 2024-03-08 to 2024-03-09",
        "Mobile phone signalling: about 80 user ids",
        "with the seed 7",
        "`flows.cell_m: 2000`",
        "weekdays 1, weekend days 1, holidays 0",
        "at least 10 people",
        "| `trip_matrix` | 33% | 0% |",
    ):
        assert expected in text
    assert "signalling.attributes" not in text


def test_private_trips_equal_the_warehouse_tables(tmp_path):
    """The one resident of `east` has a weight that a release would cap."""
    zones = make_zones(40, 1000)
    schedules = {f"user-{index}": make_commute_schedule() for index in range(20)}
    frames = make_signalling_tables(
        schedules | {"heavy": make_commute_schedule((10.055, 50.005), WEST)}
    )
    frames[ZONES], frames[LINKED_TRIPS] = zones, make_linked_trips(frames[UAIM_PREDICTIONS], zones)
    weights = {"residents": [20, 1], "panel_size": [20, 1], "weight": [2, 1000], "date": DAY}
    frames[CENSUS_WEIGHTS] = zones[:2].assign(**weights)
    factors = dict.fromkeys(["origin_factor", "destination_factor", "within_zone_factor"], 1.0)
    frames[CALIBRATION_FACTORS] = pd.DataFrame(
        {"trip_purpose": ["HBW"], "purpose_factor": 1.5} | factors
    )
    datasets, settings = make_input_datasets(tmp_path, frames), Settings(timezone="UTC")
    publication = build_publication("city", settings, datasets, min_people=1)
    inputs = FlowInputs(*(datasets[name] for name in FlowInputs._fields))
    stored_trips = compute_flows(inputs, DAY, settings)["od_flows"].groupby("origin")["trips"].sum()
    assert publication.get_rows("flows")["value"].sum() == stored_trips.sum() == 2080
    assert sorted(publication.get_rows("linked_flows")["value"]) == [60, 60, 1500, 1500]
