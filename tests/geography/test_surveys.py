import h5py
import numpy as np
import pandas as pd
import pytest

from urban_assets.errors import UserError
from urban_assets.ingest.api import read_surveys
from urban_resources.notes import collect_notes

EXPECTED_TRIPS = {("1", "1"): 5, ("1", "2"): 1200, ("2", "1"): 30}
MATRIX = pd.DataFrame([[5, 1200], [30, 0]], [1, 2], [1, 2])


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="survey.csv", **options):
        (path := tmp_path / name).write_text(text, "utf-8")
        return read_surveys(path, **options)

    return write_and_read


def to_dict(frame, *keys):
    return frame.fillna("").set_index(list(keys)).iloc[:, -1].to_dict()


@pytest.mark.parametrize(
    "text",
    [
        "origin,destination,trips\n1,1,5\n1,2,1200\n2,1,30\n",
        "Travel survey\n\nFrom zone;To zone;Flow\n1;1;5\n1;2;1.200\n2;1;30\nTotal;;1.235\n",
        "o,d,mode,weight\n1,1,bus,2.5\n1,1,bus,2.5\n1,2,car,1200\n2,1,car,30\n",
        "otaz,dtaz,purpose,trips\n1,1,shop,5\n1,2,work,1200\n2,1,work,30\n1,2,all,1200\n",
        ",1,2\n1,5,1200\n2,30,0\n",
        'Trips a day\nO \\ D,1,2,Total\n1,5,"1,200","1,205"\n2,30,-,30\nTotal,35,"1,200","1,235"\n',
        "origin\t2\t1\n1\t1 200\t5\n2\t\t30\n",
        ",zone,1,2\n0,1,5,1200\n1,2,30,0\n",
    ],
)
def test_layouts_give_the_same_trips(read_text, text):
    trips, shares = read_text(text)
    assert to_dict(trips, "origin", "destination") == EXPECTED_TRIPS
    assert trips[["trip_purpose", "day_type", "period"]].isna().all(axis=None)
    assert shares.empty


@pytest.mark.parametrize(
    "text",
    [
        "origin,destination,purpose,day type,period,trips\n"
        "1,2,Home-based work,Weekday,AM,6\n1,2,HBSchool,Weekday,AM,1\n1,2,HBShop,Weekday,AM,2\n"
        "1,2,Non-home-based,Weekday,AM,1\n1,2,Total,Weekday,AM,10\n",
        "origin,destination,HBW_am,hbo_AM,trips nhb am,daytype\n1,2,7,2,1,workday\n",
    ],
)
def test_purposes_day_types_and_periods_are_normalised(read_text, text):
    assert to_dict(read_text(text).trips, "trip_purpose", "day_type", "period") == {
        (purpose, "weekday", "am_peak"): count
        for purpose, count in (("HBW", 7), ("HBO", 2), ("NHB", 1))
    }


def test_workbook_has_a_sheet_for_each_purpose_and_one_of_shares(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "survey_weekday.xlsx") as writer:
        pd.DataFrame({"About": ["A household survey"]}).to_excel(writer, sheet_name="Notes")
        for name, factor in {"HBW": 1, "Home-based other": 2, "Distance": 9}.items():
            (MATRIX * factor).to_excel(writer, sheet_name=name, startrow=2)
        pd.DataFrame({"purpose": ["HBW", "HBO"], "%": [25, 75]}).to_excel(
            writer, sheet_name="Shares"
        )
    trips, shares = read_surveys(path)
    assert trips.groupby(["trip_purpose", "day_type"])["trips"].sum().to_dict() == {
        ("HBO", "weekday"): 2470,
        ("HBW", "weekday"): 1235,
    }
    assert to_dict(shares, "purpose") == {"HBO": 0.75, "HBW": 0.25}
    assert read_surveys(path, layer="HBW").trips["trips"].sum() == 1235


@pytest.mark.parametrize("names", [["trips"], ["car", "bus", "total", "travel_time"]])
def test_omx_uses_its_zone_mapping_and_its_total(tmp_path, names):
    with h5py.File(path := tmp_path / "od.omx", "w") as file:
        for name in names:
            file[f"data/{name}"] = MATRIX.to_numpy()[::-1, ::-1] * (name in ("trips", "total") or 7)
        file["lookup/district"], file["lookup/taz"] = np.int32([9, 9]), np.int32([2, 1])
    assert to_dict(read_surveys(path).trips, "origin", "destination") == EXPECTED_TRIPS
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(UserError, match="corrupt"):
        read_surveys(path)


@pytest.mark.parametrize(
    ("text", "expected_purposes"),
    [
        ("purpose,share\nHBW,0.25\nHBO,0.6\nNHB,0.15\n", "HBW HBO NHB"),
        (
            "Trip purpose;Percent\nCommute;25,0 %\nHBO;60,0 %\nNHB;15,0 %\nAll;100 %\n",
            "HBW HBO NHB",
        ),
        ("HBW,HBO,NHB\n250,600,150\n", "HBW HBO NHB"),
        ("activity,trips\nWork,200\nEducation,50\nShopping,600\nWorship,150\n", "W S O"),
        ("Reason,% of trips\nCommuting,25\nShopping,60\nLeisure,15\n", "W S T"),
        ("Work,Shopping,Leisure\n25%,60%,15%\n", "W S T"),
    ],
)
def test_shares_are_fractions_whatever_their_unit(read_text, text, expected_purposes):
    trips, shares = read_text(text)
    expected = dict(zip(expected_purposes.split(), [0.25, 0.6, 0.15], strict=True))
    assert to_dict(shares, "purpose") == pytest.approx(expected)
    assert set(shares["kind"]) == {"trip_purpose" if "HBW" in expected else "activity"}
    assert trips.empty


def test_shares_by_day_type_are_scaled_separately(read_text):
    with collect_notes() as notes:
        shares = read_text("purpose,Weekday,Weekend\nHBW,0.4,0.1\nHBO,0.6,0.4\n").shares
    assert to_dict(shares[shares["purpose"] == "HBW"], "day_type") == {
        "weekday": 0.4,
        "weekend": 0.2,
    }
    assert "sum to 0.5" in notes[0]


def test_zone_ids_are_matched_or_reported(read_text):
    zones = pd.DataFrame(
        {"zone_id": ["007", "B"], "attributes": ['{"name": "Port"}', '{"name": "Hill"}']}
    )
    header = "origin,destination,trips\n"
    with collect_notes() as notes:
        trips = read_text(f"{header}7.0,b,4\n7,99,1\n", zones=zones).trips
        assert to_dict(trips, "origin", "destination") == {("007", "B"): 4, ("007", "99"): 1}
        trips = read_text(f"{header}Port,Hill,4\n", zones=zones).trips
        assert to_dict(trips, "origin", "destination") == {("007", "B"): 4}
        assert read_text(f"{header}X1,X2,4\n", zones=zones).trips.empty
    assert "1 of its 4 zone ids are not in zones/ (99). They have 1 of its 5 trips" in notes[0]
    assert "None of its zone ids (X1, X2) matches an id in zones/, such as 007, B" in notes[2]


def test_invalid_rows_are_rejected_and_unknown_columns_refused(read_text):
    with collect_notes() as notes:
        read_text("origin,destination,trips\n1,2,3\n1,2,-4\n1,2,many\n1,,5\n1,2,\n1,2,3,4\n")
    assert "2 as bad_value, 1 as no_destination, 1 as no_value, 1 as too_many_fields" in notes[0]
    text = "home,work\nA1,B1\nA1,B1\n"
    with pytest.raises(UserError, match=r"origin: home\n    destination: work\n.*constant: 1"):
        read_text(text)
    columns = {"origin": "home", "destination": "work", "trips": {"constant": 1}}
    assert read_text(text, columns=columns).trips["trips"].tolist() == [2]
    with pytest.raises(UserError, match="purposes A, B are unknown"):
        read_text("purpose,share\nA,1\nB,2\n")
    with pytest.raises(UserError, match="share of HBO is not a number"):
        read_text("purpose,share\nHBW,1\nHBO,#REF!\n")
