"""The schema of the published files."""

from urban_assets.tables.table import INTEGER, TEXT, Column, Table

PUBLISHED_FILES = Table(
    "published_files",
    "A report or export that was written",
    {
        "file": Column(TEXT, "Its path within the home folder"),
        "bytes": Column(INTEGER, "Its size"),
    },
    rule="bytes > 0",
)
