"""Reading the labelling page that version 0.1.0 wrote."""

import json

from urban_assets.publish.labelling import _read_samples


def test_sample_of_released_page_is_kept(tmp_path):
    saved_fields = {"user_id": "007", "time": "2024-01-01T00:00:00Z"}
    data = {"id": "1a2b3c4d", "stays": [saved_fields | {"chain": 0}], "shapes": {}, "venues": {}}
    page_path = tmp_path / "label.html"
    page_path.write_text(f"<main></main>\n<script>const data = {json.dumps(data)};</script>\n")
    assert _read_samples(page_path) == {"1a2b3c4d": [saved_fields]}
