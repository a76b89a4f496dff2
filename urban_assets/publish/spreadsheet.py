"""CSV output that is safe from formula injection."""

import pandas as pd

FORMULA_PATTERN = r"(?s)\s*[=+\-@].*|[\t\r].*"
NUMBER_PATTERN = r"[+-]?\d+(\.\d+)?"
CALL_PATTERN = r"(?s)\s*[=+\-@].*[(|!].*"
"""A formula that can call a function or a program. Ids such as `-Xa9q` and `@name` cannot."""


def format_csv(table: pd.DataFrame, header: bool = True, pattern: str = FORMULA_PATTERN) -> str:
    """Format `table` as CSV, with an apostrophe before the formulas that match `pattern`."""
    escaped_columns = {}
    for name, column in table.select_dtypes(["str", "object"]).astype("str").items():
        if (is_formula := column.str.fullmatch(pattern)).any():
            is_formula &= ~column.str.fullmatch(NUMBER_PATTERN)
            column = column.mask(is_formula, "'" + column)
        escaped_columns[name] = column
    return str(
        table.assign(**escaped_columns).to_csv(index=False, header=header, lineterminator="\r\n")
    )
