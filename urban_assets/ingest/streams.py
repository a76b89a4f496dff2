"""Decompression and decoding of files and zip members."""

import codecs
import re
import zipfile
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from errno import EINVAL
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

import chardet

from urban_assets.errors import UserError
from urban_assets.ingest import limits
from urban_resources.inbox import JOB_PATTERNS, matches_any

BLOCK_BYTES = 8 * limits.MB
HEAD_BYTES = 2**16
CORRUPT_FILE_MESSAGE = (
    "The file is corrupt, truncated or not in the format of its name. Copy or export it again."
)

_DECOMPRESSORS: dict[str | None, Callable[..., Any]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
    "application/zstd": zstd.open,
}
_STREAM_ERRORS: tuple[type[Exception], ...] = (
    EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zstd.ZstdError,
    zipfile.BadZipFile,
)  # fmt: skip
_WIDE_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["gb18030", "cp1252", "cp932", "big5hkscs", "cp949", "cp1251"]
_LATIN_CODE_PAGES = ["cp1252", "cp1250", "cp1254"]
# In cp1252, these bytes of Central European and Turkish letters are symbols or rare letters.
_NON_WESTERN_PATTERN = (
    rb"[\x8c-\x8f\x9d\x9f\xa3\xa5\xaf\xb3\xb9\xd0\xdd\xde\xf0\xfd\xfe][a-z\xc0-\xff]"
)
_MIN_LATIN_CONFIDENCE = 0.05


@dataclass
class Stream:
    """A file or zip member, which can be read repeatedly."""

    open_raw: Callable[[], IO[bytes]]
    compressed_size: int
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)
    name: str = ""
    """The name of the zip member."""

    @classmethod
    def from_path(cls, path: Path, encoding: str | None, notes: list[str]) -> Self:
        return cls(lambda: path.open("rb"), path.stat().st_size, encoding, notes)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content."""
        with self.open_raw() as raw_file:
            decompress = _DECOMPRESSORS.get(_detect_mime_type(raw_file), nullcontext)
            with decompress(raw_file) as file:
                yield file

    def detect_mime_type(self) -> str | None:
        with self.open() as file:
            return _detect_mime_type(file)

    def iter_chunks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the decompressed bytes, in chunks that grow from `size` to `BLOCK_BYTES`."""
        size = size or BLOCK_BYTES
        with self.open() as file:
            while chunk := file.read(size) + file.readline(HEAD_BYTES):
                limits.check_compression_ratio(self.compressed_size, file.tell())
                yield chunk
                size = min(2 * size, BLOCK_BYTES)

    def iter_utf8_chunks(self, size: int | None = None) -> Iterator[bytes]:
        """Transcode the chunks to UTF-8. The first that is not ASCII determines the encoding."""
        decoder = None
        for chunk in self.iter_chunks(size):
            if not decoder and (b"\0" in chunk[:HEAD_BYTES] or not chunk.isascii()):
                encoding = detect_encoding(chunk, self.encoding)
                if not self.encoding and not encoding.startswith("utf"):
                    self.notes.append(
                        f"The file is not UTF-8 and was decoded as {encoding}. "
                        "If the text is garbled, set `encoding` in city.yaml, for example to "
                        "gbk, cp1250 (Central European), cp1252 (Western) or cp1254 (Turkish)."
                    )
                self.encoding, decoder = encoding, codecs.getincrementaldecoder(encoding)("replace")
            yield decoder.decode(chunk).encode() if decoder else chunk

    def iter_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield UTF-8 blocks of complete rows, and then an unterminated last line, if any."""
        remainder = b""
        for chunk in self.iter_utf8_chunks(size):
            if end := _find_last_row_end(chunk, remainder.count(b'"')):
                yield remainder + chunk[:end]
            remainder = chunk[end:] if end else remainder + chunk
            hint = "Check that the file is a table with one row per line."
            limits.check_bytes(len(remainder), limits.MAX_LINE_BYTES, "A line", hint)
        *lines, last_line = remainder.splitlines(keepends=True) or [b""]
        if lines and last_line.count(b'"') % 2 == 0:
            yield b"".join(lines)
            remainder = last_line
        if remainder := remainder.rstrip(b"\x1a\x00"):
            yield remainder


def list_streams(path: Path, encoding: str | None, notes: list[str]) -> list[Stream]:
    """Return the members of a zip archive in name order, or else the file itself."""
    stream = Stream.from_path(path, encoding, notes)
    if stream.detect_mime_type() != "application/zip":
        return [stream]
    with zipfile.ZipFile(path) as archive:
        if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
            return [stream]
        check_archive(archive)
        return [
            Stream(
                partial(_open_member, path, member),
                member.compress_size,
                encoding,
                notes,
                member.filename,
            )
            for member in sorted(archive.infolist(), key=lambda member: member.filename)
            if member.file_size and not _is_ignored(PurePosixPath(member.filename))
        ]


def check_archive(archive: zipfile.ZipFile) -> int:
    """Reject an encrypted or excessively compressed archive, and return its uncompressed size."""
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    limits.check_compression_ratio(Path(archive.filename or "").stat().st_size, size)
    if any(member.flag_bits & 1 for member in members):
        raise UserError("The archive is password-protected. Extract its files first.")
    return size


def detect_encoding(data: bytes, configured_encoding: str | None = None) -> str:
    """Return the codec for `data`. A byte order mark overrides `configured_encoding`."""
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    wide_encoding = b"\0" in data and _detect_among(data[:HEAD_BYTES], _WIDE_ENCODINGS)
    if encoding := wide_encoding or configured_encoding:
        return encoding
    text = data.decode("utf-8", "replace")
    if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"  # chardet rules out UTF-8 after one corrupt byte
    # Numbers and repeated values skew chardet's statistics, so it gets the distinct non-ASCII ones.
    values = dict.fromkeys(re.split(rb'[,;\t"\r\n]', data))
    sample = b"\n".join(value for value in values if not value.isascii())
    # chardet mistakes a few accented Latin letters for other scripts.
    if re.search(rb"[\x80-\xff]{3}", sample):
        encoding = _detect_among(sample, _CODE_PAGES + _LATIN_CODE_PAGES[1:])
        if encoding and encoding not in _LATIN_CODE_PAGES:
            return encoding
    min_confidence = 0 if re.search(_NON_WESTERN_PATTERN, sample) else _MIN_LATIN_CONFIDENCE
    return _detect_among(sample, _LATIN_CODE_PAGES, min_confidence) or "cp1252"


@contextmanager
def translate_read_errors(*library_errors: type[Exception]) -> Iterator[None]:
    """Raise read errors as `UserError`, without the library's message, which may quote a row."""
    read_errors = _STREAM_ERRORS + library_errors
    try:
        yield
    except PermissionError:
        raise UserError("Permission denied. Make the file readable.") from None
    except read_errors as error:
        if isinstance(error, OSError) and error.errno not in (None, EINVAL):
            raise  # a system failure, unrelated to the content
        raise UserError(CORRUPT_FILE_MESSAGE) from None


def _detect_among(data: bytes, encodings: list[str], min_confidence: float = 0) -> str | None:
    result = chardet.detect(
        data, compat_names=False, include_encodings=encodings, no_match_encoding=None
    )
    return result["encoding"] if result["confidence"] >= min_confidence else None


def _detect_mime_type(file: IO[bytes]) -> str | None:
    signature = file.read(16)
    file.seek(0)
    return chardet.detect(signature, include_encodings=["utf-8", "cp1252"])["mime_type"]


def _is_ignored(path: PurePosixPath) -> bool:
    return path.name.startswith(".") or any(matches_any(part, JOB_PATTERNS) for part in path.parts)


def _open_member(path: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # the file stays open until the member is closed
        return archive.open(member)


def _find_last_row_end(chunk: bytes, preceding_quote_count: int) -> int:
    """Return the offset after the last unquoted newline, or after the last if none is in 1 MB."""
    newline = b"\n" if b"\n" in chunk else b"\r"
    end = last_end = chunk.rfind(newline) + 1
    quote_count = preceding_quote_count + (chunk.count(b'"', 0, end) if b'"' in chunk else 0)
    while quote_count % 2 and end and last_end - end < limits.MB:
        previous_end = chunk.rfind(newline, 0, end - 1) + 1
        quote_count -= chunk.count(b'"', previous_end, end)
        end = previous_end
    return end if last_end - end < limits.MB else last_end
