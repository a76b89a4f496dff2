"""JSON for a page, with the large arrays stored once and compressed."""

import gzip
import json
from base64 import b64encode
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from urban_assets.publish.page.layers import Geometry
from urban_assets.publish.page.palette import OFF_SCALE, ColourClasses

MAX_INLINE_SIZE = 100
COMPRESSION_LEVEL = 4  # Level 9 saves 7%, and takes ten times as long.
JSON_OPTIONS: dict[str, Any] = {"separators": (",", ":"), "ensure_ascii": False}


class JsonEmbedder:
    """Serialises values, and collects the arrays that they refer to as `{"$array": index}`."""

    def __init__(self) -> None:
        self._array_indices: dict[str, int] = {}

    def serialise_value(self, value: object) -> Markup:
        """Return `value` as JSON that is safe inside a `<script>` element."""
        return htmlsafe_json_dumps(value, default=self._convert_value, **JSON_OPTIONS)

    def compress_arrays(self) -> str:
        """Return the arrays that were collected so far, as gzipped JSON in base64."""
        text = f"[{','.join(self._array_indices)}]"
        return b64encode(gzip.compress(text.encode(), COMPRESSION_LEVEL, mtime=0)).decode()

    def _convert_value(self, value: Any) -> object:
        if isinstance(value, Geometry):
            return value.serialise()
        if isinstance(value, ColourClasses):
            return vars(value) | {"edges": np.clip(value.edges, -OFF_SCALE, OFF_SCALE).tolist()}
        if isinstance(value, pd.DataFrame):
            return {"header": list(map(str, value)), "columns": [item[1] for item in value.items()]}
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        array = np.asarray(value)
        if array.dtype.kind == "f":  # JSON has no NaN or infinity.
            array = array.clip(-OFF_SCALE, OFF_SCALE)
        items = np.ma.array(array, mask=pd.isna(array)).tolist()
        if array.size <= MAX_INLINE_SIZE:
            return items
        text = json.dumps(items, default=str, **JSON_OPTIONS)
        return {"$array": self._array_indices.setdefault(text, len(self._array_indices))}
