import json

import pandas as pd
import pytest

from tests.support import run_cli, write_inbox_file, write_settings

SCRIPT_INJECTION = '</script><script>document.title="injected"</script>'


def make_records(user_ids):
    """Return records at home, except from 14:00 to 16:00 at a position 5 km away."""
    times = pd.date_range("2024-01-03", periods=72, freq="20min")
    lon = [120.05 if 14 <= time.hour < 16 else 120.0 for time in times]
    track = pd.DataFrame({"time": times, "lon": lon, "lat": 30.0})
    return pd.concat(track.assign(user_id=user_id) for user_id in user_ids)


@pytest.mark.slow
def test_labels_saved_from_browser_retrain_model(home, page):
    user_ids = [SCRIPT_INJECTION, "=1+1", *(f"{index:03}" for index in range(98))]
    write_settings(home, "xi'an")
    write_inbox_file(home, "xi'an", "signalling/day.csv", make_records(user_ids))
    venue = {"venue_id": "v", "category": SCRIPT_INJECTION, "lon": 120.05, "lat": 30.0}
    write_inbox_file(home, "xi'an", "venues/venues.csv", pd.DataFrame([venue]))
    assert "urban run" in run_cli(home, "label", fails=True)

    def run_and_get_visit_activities():
        run_cli(home, "run", "--until", "model_quality")
        query = "SELECT DISTINCT predicted FROM uaim_predictions WHERE lon > 120.02"
        return run_cli(home, "sql", query).split()[1:]

    assert run_and_get_visit_activities() == ["O"]
    page_path = home.get_city_directory("xi'an") / "labelling" / "label.html"
    output = run_cli(home, "label")
    assert str(page_path) in output and "100 people's days" in output and "fewer than 200" in output

    unexpected_events = []
    page.on("pageerror", unexpected_events.append)
    page.on(
        "console", lambda message: message.type == "error" and unexpected_events.append(message)
    )
    page.on(
        "request",
        lambda request: request.url.startswith("http") and unexpected_events.append(request),
    )
    page.goto(page_path.as_uri())
    assert page.title() == "Label stays in xi'an"
    assert page.locator("#timeline rect").count() == 3
    assert "Type your name" in page.inner_text("#notice")
    page.keyboard.type("Ana\nhsh")
    page.get_by_label("Your name").fill("team/two")
    page.keyboard.press("Enter")  # A different labeller starts with no labels.
    assert page.inner_text("#progress") == "0 of 300 stays labelled"
    assert page.is_disabled("#save")
    for key in ["h", "t", "ArrowLeft", "Backspace"]:
        page.keyboard.press(key)
    page.reload()  # Labels persist, and the first unlabelled stay is selected.
    assert page.inner_text("#progress") == "1 of 300 stays labelled"
    assert page.inner_text("#description").startswith("Stay 2, from 1")
    page.wait_for_selector("body[data-drawn]")
    map_text = page.evaluate("getElement('stay-map').map.drawSvg(1500, 1500).textContent")
    assert 'document.title="injected"' in map_text and page.title() != "injected"
    page.get_by_role("button", name="Sports").click()
    page.keyboard.type("h" + "hgh" * 99 + "m")
    assert page.inner_text("#notice") == "That was the last stay. Save your labels."
    with page.expect_download() as download:
        page.get_by_role("button", name="Save labels").click()
    labels_path = home.inbox / "xi'an" / "labels" / download.value.suggested_filename
    download.value.save_as(labels_path)
    assert not unexpected_events
    assert labels_path.name.endswith("-team-two.jsonl")
    lines = [json.loads(line) for line in labels_path.read_text("utf-8").splitlines()]
    assert {line["user_id"] for line in lines} == set(user_ids) and lines[-1]["activity"] == "H"

    assert run_and_get_visit_activities() == ["G"]
    query = "SELECT accuracy, labelled_stays, unmatched_labels FROM model_quality"
    assert run_cli(home, "sql", query).split()[1] == "1.0,300,0"
    assert run_cli(home, "sql", "SELECT DISTINCT labeller FROM labels").split()[1] == "team/two"
    assert "no chains to label" in run_cli(home, "label", fails=True)
