"""Tables of timed input rows, and the account of every file."""

from urban_assets.tables.table import (
    DATE,
    INTEGER,
    NUMBER,
    POSITION,
    TEXT,
    TIMESTAMP,
    USER_ID,
    VALID_POSITION_RULE,
    Column,
    Table,
)
from urban_assets.vocabulary import ACTIVITIES

FILE = {
    "source": Column(TEXT, "The input folder"),
    "file": Column(TEXT, "The file's path within that folder"),
}
TIME = {"time": Column(TIMESTAMP, "When it was recorded")}

INPUT_FILES = Table(
    "input_files",
    "A version of a file that was dropped in the inbox",
    {
        **FILE,
        "version": Column(INTEGER, "1 for the first content at this path, then 2, and so on"),
        "state": Column(TEXT, "`live`, `superseded`, `withdrawn` or `unread`"),
        "superseded_by": Column(INTEGER, "The version that replaced the last of its rows"),
        "rows": Column(INTEGER, "Rows in the file. One with an end time counts as its records"),
        "first_time": Column(TIMESTAMP, "The earliest time in it"),
        "last_time": Column(TIMESTAMP, "The latest time in it"),
    },
    rule="version >= 1 AND rows >= 0",
)

RAW_MPS = Table(
    "raw_mps",
    "A signalling record that was kept",
    {**USER_ID, **TIME, "cell_id": Column(TEXT, "The serving cell, if given"), **POSITION},
    rule=VALID_POSITION_RULE,
    date_source="signalling",
)

RAW_CHECKINS = Table(
    "raw_checkins",
    "A check-in that was kept",
    {
        **USER_ID,
        **TIME,
        "venue_id": Column(TEXT, "The venue, as spelled in the input"),
        "category": Column(TEXT, "The venue's category, as spelled in the input, if known"),
        **POSITION,
    },
    rule=VALID_POSITION_RULE,
    date_source="checkins",
)

ATTRIBUTE = {
    **USER_ID,
    "attribute": Column(TEXT, "A name from the source's `attributes` setting, such as `age_band`"),
    "value": Column(TEXT, "The value that most of the person's rows have on that date"),
}
USER_ATTRIBUTES = Table(
    "user_attributes",
    "An attribute of a person in the signalling",
    ATTRIBUTE,
    rule="value <> ''",
    date_source="signalling",
)
CHECKIN_USER_ATTRIBUTES = Table(
    "checkin_user_attributes",
    "An attribute of a person in the check-ins",
    ATTRIBUTE,
    rule="value <> ''",
    date_source="checkins",
)

LABELS = Table(
    "labels",
    "A purpose that a label file gives to a moment of a person's day",
    {
        **USER_ID,
        "time": Column(TIMESTAMP, "The moment, or the middle of the span that the file gives"),
        "activity": Column(TEXT, "The purpose"),
        "file": FILE["file"],
        "labeller": Column(TEXT, "Who gave it, in lower case: the name in the file, or the file's"),
        "revision": Column(INTEGER, "Higher for a later save by the same labeller"),
    },
    rule=f"activity IN {tuple(ACTIVITIES)}",
)

CELLS = Table(
    "cells",
    "A cell of the operator's network, at one position",
    {
        "cell_id": Column(TEXT, "The cell, as spelled in the input"),
        **POSITION,
        "cell_key": Column(TEXT, "The columns that identify it, unless `cell_id` alone does"),
        "operator": Column(TEXT, "Its operator, if given"),
        "valid_from": Column(DATE, "The first date at this position, if given"),
        "valid_to": Column(DATE, "The last date at this position, if given"),
        "azimuth": Column(NUMBER, "Its direction in degrees clockwise from north, if given"),
        "range_m": Column(NUMBER, "Its range in metres, if given"),
    },
    rule=VALID_POSITION_RULE,
)

REJECTED_ROWS = Table(
    "rejected_rows",
    "An input row that was not kept, duplicates included",
    {
        **FILE,
        "row": Column(INTEGER, "Its position among the file's data rows, from 1, where known"),
        "reason": Column(TEXT, "Why it was not kept"),
        "repeats": Column(INTEGER, "How many such rows there are; the view spells them out"),
    },
    rule="reason <> ''",
)

TALLY = {
    "file": FILE["file"],
    "hour": Column(INTEGER, "Whole hours since the local day began"),
    "outcome": Column(TEXT, "`kept`, or why the rows were rejected"),
    "rows": Column(INTEGER, "How many rows"),
}
TALLY_ROW = "A count of the rows of one file and hour that met one outcome"
SIGNALLING_TALLY = Table(
    "signalling_tally", TALLY_ROW, TALLY, "rows > 0", "signalling", sum_column="rows"
)
CHECKIN_TALLY = Table("checkin_tally", TALLY_ROW, TALLY, "rows > 0", "checkins", sum_column="rows")

DATA_QUALITY = Table(
    "data_quality",
    "A check of the input that failed, for one date or for the whole period",
    {
        "check_name": Column(TEXT, "The check"),
        "source": FILE["source"],
        "day": Column(DATE, "The local date, if the check is daily"),
        "value": Column(NUMBER, "What was measured"),
        "finding": Column(TEXT, "The same in words"),
    },
    rule="finding <> ''",
)
