"""Conversion of Arrow columns of any type to strings or numbers."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from urban_assets.errors import UserError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

FLOAT_SUFFIX_PATTERN = r"(\d)[.,]0+(-|$)"
"""The `.0` of an integer that was saved as a float, in an id or in a part of a joined id."""
_NULL_STRINGS = pa.array(["", "\\N", "NULL"])
_NULL_NUMBERS = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "-"])
_GROUPED_INTEGER_PATTERN = r"^(\D*|-?\d{1,3}|-?[1-9]\d{0,2}(\D\d{3})+)$"
_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def to_contiguous_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `column` as one array, without dictionary encoding."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def to_mask(column: pa.Array) -> Mask:
    """Convert a boolean array to a NumPy mask in which null is False."""
    return np.asarray(column.fill_null(False))


def find_nulls(column: pa.Array) -> Mask:
    return to_mask(column.is_null()) if column.null_count else np.zeros(len(column), bool)


def has_character(text: pa.Array, character: str) -> bool:
    """Return whether the buffer of `text`, which a slice shares, has the ASCII `character`."""
    return bool((_view_bytes(text) == ord(character)).any())


def match_pattern(text: pa.Array, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(text, pattern))


def to_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert to trimmed strings, with null for an empty value. The float 7.0 becomes `7`."""
    column = to_contiguous_array(column)
    if pa.types.is_floating(column.type):
        column = _format_floats(column)
    elif pa.types.is_decimal(column.type) and column.type.scale > 0:
        # Arrow pads a decimal to its scale, and formats zero as 0E-10.
        column = pc.replace_substring_regex(column.cast(pa.string()), r"^0E.*", "0")
        column = pc.replace_substring_regex(column, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    elif pa.types.is_timestamp(column.type) and column.type.tz:
        column = pa.array(column.to_pandas().astype("str"))  # Arrow has its own time zone rules
    elif isinstance(column.type, pa.UuidType):
        column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    elif pa.types.is_fixed_size_binary(column.type) or (
        pa.types.is_binary(column.type) and try_cast(column, pa.string()) is None
    ):
        column = pa.array([value and value.hex() for value in column.to_pylist()], pa.string())
    elif pa.types.is_nested(column.type):
        raise UserError(f"A required column has the nested type {column.type}. Export scalars.")
    text = to_contiguous_array(column.cast(pa.string()))
    if text.null_count == len(text):
        return text
    # Scanning the buffer is several times faster than trimming and searching each value.
    data = _view_bytes(text)
    if not len(data) or data.view(np.int8).min() <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    if (data == ord("N")).any() or pc.min(pc.binary_length(text)).as_py() == 0:
        text = pc.if_else(pc.is_in(text, _NULL_STRINGS), None, text)
    return text


def find_rounded_ids(ids: pa.Array) -> Mask:
    """Find ids such as 4.60001E+14, whose last digits a spreadsheet has discarded."""
    if not has_character(ids, "+"):
        return np.zeros(len(ids), bool)
    return match_pattern(ids, r"^\d([.,]\d+)?[eE]\+\d\d$")


def find_id_indices(ids: pa.Array | pa.ChunkedArray, known_ids: pa.ChunkedArray) -> pa.Array:
    """Return the index of each of `ids` in `known_ids`. Without an exact match, 7.0 equals 7."""
    indices = to_contiguous_array(pc.index_in(ids, known_ids))
    if not indices.null_count:
        return indices
    ids, known_ids = (
        pc.replace_substring_regex(texts, FLOAT_SUFFIX_PATTERN, r"\1\2")
        for texts in (ids, known_ids)
    )
    return pc.coalesce(indices, to_contiguous_array(pc.index_in(ids, known_ids)))


def normalise_id(text: str) -> str:
    """Remove what spreadsheets and typists change in an id: case, leading zeros and a `.0`."""
    text = re.sub(FLOAT_SUFFIX_PATTERN, r"\1\2", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"^0+(?=\d+$)", "", text)


def to_numbers(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Convert to floats: NaN if empty, and infinity if invalid. Decimal commas are accepted."""
    column = to_contiguous_array(column)
    if (numbers := try_cast(column, pa.float64())) is not None:
        return np.asarray(numbers)
    text = normalise_unicode(to_text(column))
    for character, replacement in ((",", "."), ("\u2212", "-")):
        if (_view_bytes(text) == character.encode()[0]).any():
            text = pc.replace_substring(text, character, replacement)
    if (_view_bytes(text) > 127).any():
        text = pc.utf8_rtrim(text, "° ")
    # Regular expressions are slow, so they are applied only to values with other characters.
    is_irregular = to_mask(pc.not_equal(pc.ascii_trim(text, "0123456789.-"), ""))
    if (numbers := try_cast(text.filter(~is_irregular), pa.float64())) is None:
        return _parse_irregular_numbers(text)
    result = np.empty(len(text))
    result[~is_irregular] = numbers
    result[is_irregular] = _parse_irregular_numbers(text.filter(is_irregular))
    return result


def parse_grouped_numbers(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Convert as `to_numbers` does, but 1,234 and 1.234 are thousands if every value agrees."""
    if "string" not in str(column.type):
        return to_numbers(column)
    text = to_text(column)
    if pc.all(pc.match_substring_regex(text, _GROUPED_INTEGER_PATTERN)).as_py():
        return to_numbers(pc.replace_substring_regex(text, r"[^-\w/]", ""))
    for separator, decimal_mark in (",.", ".,"):
        if match_pattern(text, rf"\d[{separator}]\d{{3}}[{decimal_mark}]\d").any():
            return to_numbers(pc.replace_substring(text, separator, ""))
    return to_numbers(pc.replace_substring_regex(text, r"(\d)[\pZ'’](\d{3})", r"\1\2"))


def parse_measurements(text: pa.Array) -> Floats:
    """Convert with `parse_grouped_numbers`, unless every value has a point and three decimals."""
    is_fixed_point = pc.all(pc.match_substring_regex(text, r"^(0|-?\d+\.\d{3})$")).as_py()
    return to_numbers(text) if is_fixed_point else parse_grouped_numbers(text)


def parse_counts(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert with `parse_grouped_numbers`. A negative or invalid value becomes null."""
    numbers = parse_grouped_numbers(column)
    return pa.array(numbers, mask=~(np.isfinite(numbers) & (numbers >= 0)))


def normalise_unicode(text: pa.Array) -> pa.Array:
    """Replace full-width digits and typographic spaces with their ASCII equivalents."""
    return pc.utf8_normalize(text, "NFKC") if (_view_bytes(text) > 127).any() else text


def try_cast(column: pa.Array, target_type: pa.DataType) -> pa.Array | None:
    """Cast `column`, or return None if any value cannot be cast."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        column[:16].cast(target_type)  # failing on every value of a long column is slow
        return column.cast(target_type)
    return None


def _parse_irregular_numbers(text: pa.Array) -> Floats:
    substitutes = pc.if_else(pc.is_in(pc.ascii_lower(text), _NULL_NUMBERS), "nan", "inf")
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER_PATTERN), text, substitutes)
    return np.asarray(numbers.cast(pa.float64()))


def _view_bytes(text: pa.Array) -> NDArray[np.uint8]:
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def _format_floats(column: pa.Array) -> pa.Array:
    numbers = np.asarray(column)
    is_inexact = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    is_integer = ~is_inexact & (numbers == np.floor(numbers))
    integers = pa.array(np.where(is_integer, numbers, 0).astype(np.int64)).cast(pa.string())
    text = pc.if_else(is_integer, integers, pa.array(numbers, from_pandas=True).cast(pa.string()))
    # The exponent marks an id that is too large for the mantissa as rounded.
    scientific = [f"{number:.16E}" for number in numbers[is_inexact].tolist()]
    return pc.replace_with_mask(text, pa.array(is_inexact), pa.array(scientific, pa.string()))
