"""A simulated city after `urban run`: its report in a browser, and its per-user exports."""

import gzip
import re
from base64 import b64decode
from io import StringIO

import matsim
import openmatrix
import pandas as pd
import pyogrio
import pytest
import shapely
import trackintel

from tests.browser import (
    PHONE_VIEWPORT,
    find_serious_violations,
    launch_page,
    open_page,
    read_download,
)
from tests.publish.table_factories import make_commute_schedule, make_signalling_tables
from tests.releases.helpers import publish_frames, read_published_files
from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.warehouse import open_dataset
from urban_assets.publish.figures import build_publication, list_input_tables
from urban_assets.publish.report.assemble import build_report_sections, render_report
from urban_assets.querying import query
from urban_assets.simulate.scenario import Scenario
from urban_assets.simulate.write import write_city
from urban_resources.home import Home

ISOLATED_POSITION = shapely.Point(119.2, 32.3)
MARKUP = '<a href="https://example.invalid/">x</a></script><img src=x onerror=alert(1)>'
A4_CONTENT_SIZE = {"width": 688, "height": 1009}
"""A4 within the page's margins, in CSS pixels."""
GET_PAGE_WIDTH = "document.documentElement.scrollWidth"
FIND_CLIPPED_TEXT = """(selector) => [...document.querySelectorAll(selector)].flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  return [...svg.querySelectorAll("text")].filter((text) => {
    const box = text.getBoundingClientRect();
    return box.width && (box.left < frame.left - 2 || box.right > frame.right + 2
      || box.bottom > frame.bottom + 2);
  }).filter((text) => !text.closest("[data-source]")).map((text) => text.textContent);
})"""


@pytest.fixture(scope="module")
def simulated_home(tmp_path_factory, short_training):
    """A home whose categories include markup and a formula, with one user far from all others."""
    home = Home(tmp_path_factory.mktemp("home"))
    inbox = home.inbox / "town"
    write_city(Scenario(users=400, days=3, fan_share=0.8, fan_visits_per_day=3), inbox, None)
    for path in [*inbox.glob("checkins/*"), *inbox.glob("venues/*")]:
        rows = pd.read_csv(path, dtype=str)
        rows["category"] = rows["category"].replace({"Park": MARKUP, "Movie Theater": "=1+1"})
        rows.to_csv(path, index=False)
    times = pd.date_range("2019-04-01", periods=140, freq="30min")
    records = pd.DataFrame(
        {
            "user_id": "isolated",
            "time": times,
            "lon": ISOLATED_POSITION.x,
            "lat": ISOLATED_POSITION.y,
        }
    )
    write_inbox_file(home, "town", "signalling/isolated.csv", records)
    write_inbox_file(
        home,
        "town",
        "checkins/isolated.csv",
        records[::4].assign(venue_id="private", category="Library"),
    )
    write_inbox_file(
        home,
        "town",
        "checkins/rare.csv",
        records[1::40].assign(venue_id="rare", category="Planetarium"),
    )
    settings_text = f"""
culture: {{fans: {{min_checkins: 4}}, patterns: {{min_k: 3, max_k: 4}}}}
categories: {{cultural: {{'{MARKUP}': true, '=1+1': true}}}}
"""
    write_settings(home, "town", settings_text)
    run_cli(home, "run")
    return home


def get_report_path(home):
    return home.get_published_directory("town") / "report.html"


class TestReportInBrowser:
    @pytest.fixture(scope="class")
    @staticmethod
    def report_page(simulated_home):
        with launch_page(has_webgl=False) as page:
            events = open_page(page, get_report_path(simulated_home))
            yield page
            assert events == []

    def test_renders_all_views_and_escapes_markup(self, report_page):
        assert set(report_page.locator(".figure-title").all_inner_texts()) >= {
            *("Stays by activity", "Activities by hour", "The ten commonest daily chains"),
            *("Start time against duration", "Where each activity takes place"),
            *("Trips between areas", "Home against land use", "The calendar of visits"),
            *("Shopping and catering against land use", "Coherence by number of patterns"),
            *("Categories by pattern", "Times by pattern", "Demand, supply and proposed sites"),
            *("Ranked sites", "Does a high ratio mean longer journeys?"),
            "What was merged and withheld",
        }
        for select in report_page.locator("select").all():
            select.select_option(index=select.locator("option").count() - 1)
        figure = report_page.locator("figure", has_text="Demand, supply and proposed sites")
        figure.get_by_label("Pattern", exact=True).select_option(index=0)
        figure.get_by_label("Layer").select_option("Demand")
        figure.get_by_label("Land use").check()
        legend_text = figure.locator(".legend").inner_text()
        assert "Fans per km²" in legend_text and "Residential" in legend_text
        assert report_page.locator("main a:not([href^='#']), main img").count() == 0
        assert "<a href=" in "".join(report_page.locator(".xtick, .ytick").all_text_contents())

    @pytest.mark.parametrize(("direction", "axis"), [("Trips from it", 0), ("Trips to it", 1)])
    def test_zone_flows_match_exported_matrix(self, simulated_home, report_page, direction, axis):
        figure = report_page.locator("figure", has_text="The profile and flows of one zone")
        zone = figure.get_by_label("Zone", exact=True).select_option(index=7)[0]
        figure.get_by_label("Direction").select_option(direction)
        figure.get_by_label("Time").select_option("Morning peak 06:00–10:00")
        rows = pd.read_csv(StringIO(read_download(report_page, figure.get_by_text("CSV"))))
        links = rows[rows["measure"] == direction].set_index("item")["value"][2:].astype(float)

        directory = simulated_home.get_published_directory("town")
        names = pd.read_csv(directory / "areas.csv").set_index("number")["area"]
        with openmatrix.open_file(str(directory / "zone_matrices.omx")) as file:
            zones = names[file.map_entries("zone")].to_numpy()
            matrix = pd.DataFrame(file["weekday_am_peak_all"][:], zones, zones)
        expected_links = (
            matrix.xs(zone, axis=axis).drop(zone).rename({"outside": "Outside the zones"})
        )
        assert links.index[0] == expected_links.idxmax()
        assert links.tolist() == pytest.approx(expected_links[links.index].tolist(), abs=0.06)
        assert f"1. {links.index[0]}" in figure.locator(".details").inner_text()

    def test_has_no_serious_accessibility_violation(self, report_page):
        assert find_serious_violations(report_page) == {}

    def test_print_fits_a4_with_every_option_of_a_figure(self, report_page):
        report_page.set_viewport_size(A4_CONTENT_SIZE)
        report_page.emulate_media(media="print")
        report_page.evaluate("dispatchEvent(new Event('beforeprint'))")
        choices = " ".join(report_page.locator(".printed .choices").all_inner_texts())
        assert all(layer in choices for layer in ("Demand-supply ratio", "· Demand", "· Supply"))
        assert (
            report_page.locator("figure .printed > svg").count()
            == report_page.locator("figure.figure").count()
        )
        assert report_page.evaluate(FIND_CLIPPED_TEXT, ".printed svg") == []
        heights = report_page.locator("figure, .other-views > div").evaluate_all(
            "elements => elements.map((element) => element.offsetHeight)"
        )
        summary_bottom = report_page.evaluate("summary.offsetTop + summary.offsetHeight")
        assert max(*heights, summary_bottom) <= A4_CONTENT_SIZE["height"]
        assert report_page.evaluate(GET_PAGE_WIDTH) == A4_CONTENT_SIZE["width"]

    def test_phone_has_no_horizontal_scroll_or_clipped_label(self, report_page):
        report_page.emulate_media(media="screen")
        report_page.set_viewport_size(PHONE_VIEWPORT)
        report_page.wait_for_function(
            "[...document.querySelectorAll('.plot')].every((plot) => plot.layout.width < 390)"
        )
        assert report_page.evaluate(GET_PAGE_WIDTH) == PHONE_VIEWPORT["width"]
        assert report_page.evaluate(FIND_CLIPPED_TEXT, ".plot svg.main-svg") == []


def test_chinese_report_has_no_english_sentence(simulated_home):
    settings = Ledger.load(simulated_home, "town").get_settings()
    datasets = {
        table.name: open_dataset(simulated_home, "town", table.name, settings.compute)
        for table in list_input_tables()
    }
    chinese_settings = settings.model_copy(update={"language": "zh"})
    publication = build_publication("town", chinese_settings, datasets, min_people=10)
    report = render_report(publication, build_report_sections(publication))
    assert '<html lang="zh">' in report and "2019年4月1日" in report and "放大" in report
    content = report[report.index("<header>") : report.index("</main>")]
    assert re.findall(r"\b(?:the|of|and|are|by|with|per) [a-z]+", content) == []


def test_report_requests_configured_tiles(home, page):
    tiles = {"address": "https://tiles.invalid/{z}/{x}/{y}.png", "credit": "The mapmakers"}
    frames = make_signalling_tables(
        {f"user-{index}": make_commute_schedule() for index in range(20)}
    )
    publish_frames(home, frames, f"publish: {{tiles: {tiles}}}")
    events = open_page(page, get_report_path(home))
    # Longitude 10.005 and latitude 50.005 lie in this Web Mercator tile.
    assert "https://tiles.invalid/14/8647/5556.png" in events
    assert "The mapmakers" in page.locator(".map .footnote").last.text_content()


def read_published_content(home):
    """Return the bytes of each published file, and the report's compressed arrays in clear."""
    arrays = re.search(rb'id="arrays".*?>(.*?)<', get_report_path(home).read_bytes())[1]
    return [*read_published_files(home).values(), gzip.decompress(b64decode(arrays))]


def test_published_files_have_no_user_id_or_count_below_threshold(simulated_home):
    user_ids = query(simulated_home, "SELECT DISTINCT user_id FROM raw_mps")["user_id"]
    id_pattern = re.compile("|".join(map(re.escape, user_ids)).encode())
    assert not any(map(id_pattern.search, read_published_content(simulated_home)))
    for path in simulated_home.get_published_directory("town").glob("*.csv"):
        assert (pd.read_csv(path).filter(["people"]) >= 10).all(axis=None)
    categories = pd.read_csv(
        simulated_home.get_published_directory("town") / "pattern_categories.csv"
    )["category"]
    assert {"'=1+1", MARKUP} <= set(categories)


def test_publish_suppresses_isolated_user(simulated_home):
    for table_name in "uaim_predictions", "dsr_grids", "supply_kernels":
        points = shapely.points(query(simulated_home, f"SELECT lon, lat FROM {table_name}"))
        assert shapely.distance(points, ISOLATED_POSITION).min() < 0.01
    layers_path = simulated_home.get_published_directory("town") / "layers.gpkg"
    for layer in "activity_grid", "areas", "dsr_grids", "site_priorities":
        geometries = pyogrio.read_dataframe(layers_path, layer=layer).geometry.dropna()
        assert shapely.distance(geometries.array, ISOLATED_POSITION).min() > 0.1
    assert "Planetarium" in set(query(simulated_home, "FROM tlda_patterns")["category"])
    assert not any(b"Planetarium" in content for content in read_published_content(simulated_home))


def test_published_trip_total_matches_private_total(simulated_home):
    private_total = query(simulated_home, "SELECT sum(trips) / 3 FROM od_flows").iloc[0, 0]
    public_total = pd.read_csv(simulated_home.get_published_directory("town") / "od_flows.csv")[
        "trips"
    ].sum()
    assert public_total == pytest.approx(private_total, rel=0.1)


def test_run_restores_deleted_export(simulated_home):
    (simulated_home.get_published_directory("town") / "od_flows.omx").unlink()
    run_cli(simulated_home, "run")
    assert (simulated_home.get_published_directory("town") / "od_flows.omx").exists()


def test_matsim_export_is_readable_by_matsim_tools(simulated_home, tmp_path):
    output_path = tmp_path / "plans.xml.gz"
    run_cli(simulated_home, "export", "matsim", "--date", "2019-04-02", "--out", output_path)
    stays = query(
        simulated_home, "FROM uaim_predictions WHERE date = '2019-04-02' ORDER BY started_at"
    )
    plans = {
        person.attrib["id"]: [dict(step.attrib) for step in plan]
        for person, plan in matsim.plan_reader(str(output_path))
    }
    assert set(plans) == set(stays["user_id"])
    user_stays = stays[stays["user_id"] == stays["user_id"].mode()[0]]
    plan = plans[user_stays["user_id"].iloc[0]]
    end_times = user_stays["finished_at"].dt.tz_convert("Asia/Shanghai").dt.strftime("%X")
    assert [step.get("end_time") for step in plan[::2]] == [*end_times[:-1], None]
    assert [step["type"] == "home" for step in plan[::2]] == (
        user_stays["activity"] == "H"
    ).tolist()
    assert plan[1::2] == [{"mode": "car"}] * (len(user_stays) - 1)
    # Nanjing, in UTM zone 50.
    assert b"EPSG:32650" in gzip.decompress(output_path.read_bytes())
    assert (float(plan[0]["x"]), float(plan[0]["y"])) == pytest.approx((670e3, 3547e3), abs=15e3)
    assert output_path.stat().st_mode & 0o077 == 0


def test_trackintel_export_merges_stays_split_at_midnight(simulated_home, tmp_path):
    run_cli(simulated_home, "export", "trackintel", "--out", tmp_path / "stays.csv")
    staypoints = trackintel.read_staypoints_csv(
        tmp_path / "stays.csv", index_col="id", crs="EPSG:4326"
    )
    stays = query(simulated_home, "FROM uaim_predictions").set_index("stay_id")
    durations = [rows["finished_at"] - rows["started_at"] for rows in (staypoints, stays)]
    assert durations[0].sum() == durations[1].sum()
    assert durations[0].max() > pd.Timedelta(days=1)
    assert staypoints.geometry.x.tolist() == pytest.approx(
        stays["lon"][staypoints.index].tolist(), abs=1e-6
    )


@pytest.mark.parametrize(
    "path",
    ["published/town/stays.csv", "published/new/stays.csv", "link/stays.csv", "inbox/town/a.csv"],
)
def test_export_refuses_published_and_inbox_paths(simulated_home, path):
    if not (simulated_home.root / "link").exists():
        (simulated_home.root / "link").symlink_to(simulated_home.get_published_directory("town"))
    message = run_cli(
        simulated_home, "export", "trackintel", "--out", simulated_home.root / path, fails=True
    )
    assert "cannot go into" in message
    assert (
        run_cli(
            simulated_home, "sql", "FROM trips", "--out", simulated_home.root / path, fails=True
        )
        == message
    )
    assert not (simulated_home.root / path).exists()


def test_export_refuses_published_directory_of_another_home(simulated_home, tmp_path):
    (tmp_path / "warehouse").mkdir()
    output_path = tmp_path / "published" / "town" / "stays.csv"
    assert "cannot go into" in run_cli(
        simulated_home, "export", "trackintel", "--out", output_path, fails=True
    )


def test_export_refuses_date_without_stays(simulated_home, tmp_path):
    message = run_cli(
        simulated_home,
        "export",
        "matsim",
        "--date",
        "2001-01-01",
        "--out",
        tmp_path / "x",
        fails=True,
    )
    assert "2019-04-01 to 2019-04-03" in message
