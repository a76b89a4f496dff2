"""The offline HTML page for labelling a sample of chains. It is private: it shows individuals."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from urban_assets.publish.labelling.stays import describe_stays, list_nearby_venues
from urban_assets.publish.page.basemap import BASEMAP_TABLES, Basemap
from urban_assets.publish.page.palette import ACTIVITY_COLOURS
from urban_assets.publish.page.render import render_map_assets
from urban_assets.settings import Settings
from urban_assets.translation import translate as _
from urban_assets.translation import use_language
from urban_assets.vocabulary import ACTIVITIES
from urban_resources.atomic import write_text
from urban_resources.dataset import Dataset

LAYER_TABLES = [name for name in BASEMAP_TABLES if name != "venues"]
"""The page draws the venues near each stay itself, coloured by activity."""
SAVED_FIELDS = ["user_id", "time"]
DATA_PATTERN = re.compile(r"^<script>const data = (.*);</script>$", re.MULTILINE)


def write_labelling_page(
    page_path: Path,
    city: str,
    sample: pd.DataFrame,
    venues: pd.DataFrame,
    datasets: Mapping[str, Dataset],
    settings: Settings,
) -> None:
    """Write the page for `sample`. It omits the model's predictions, which would bias a labeller.

    A browser stores labels by sample and stay index. The page that is replaced passes on the stays
    of its samples, so that the new one can still save their labels.

    Args:
        sample: Rows of `stay_places` with `chain_index`, in the order in which to show them.
        venues: Rows of `lon`, `lat`, `category` and `activity`.
        datasets: `stay_places` and `LAYER_TABLES`, by name.
    """
    sample = sample.reset_index(drop=True)
    frames = {name: datasets[name].to_pandas() for name in LAYER_TABLES}
    basemap = Basemap.from_frames(sample["lon"], sample["lat"], frames=frames)
    midpoints = sample["started_at"] + (sample["finished_at"] - sample["started_at"]) / 2
    saved_rows = sample.assign(
        time=midpoints.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    )
    sample_id = hashlib.sha256(sample["stay_id"].to_numpy().tobytes()).hexdigest()[:8]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    with use_language(settings.language):
        stays = describe_stays(sample, datasets["stay_places"], basemap, settings.timezone)
        data = {
            "sampleId": sample_id,
            "samples": _read_samples(page_path)
            | {sample_id: saved_rows[SAVED_FIELDS].to_dict("records")},
            "stays": stays.to_dict("records"),
            "venues": list_nearby_venues(sample, venues),
            "activityColours": ACTIVITY_COLOURS,
        }
        html = environment.get_template("label.html").render(
            _=_,
            language=settings.language,
            city=city,
            data=data,
            activities=ACTIVITIES,
            has_streets=len(frames["streets"]) > 0,
            land_use_legend=basemap.spec["land_use_legend"],
            map_assets=render_map_assets(basemap),
        )
    write_text(page_path, html)


def _read_samples(page_path: Path) -> dict[str, Any]:
    """Return the saved fields of each stay of the page at `page_path`, by sample id."""
    with suppress(FileNotFoundError, ValueError):
        if match := DATA_PATTERN.search(page_path.read_text("utf-8")):
            data = json.loads(match[1])
            # A page of version 0.1 has one sample, and its id is under `id`.
            sample_id = data.get("id") or data["sampleId"]
            return data.get("samples") or {
                sample_id: pd.DataFrame(data["stays"])[SAVED_FIELDS].to_dict("records")
            }
    return {}
