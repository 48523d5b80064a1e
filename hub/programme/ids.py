"""Finding a record by the first characters of its id, as the pages show it."""

from typing import Any

from sqlalchemy import ColumnElement

SHORT_ID = r"[0-9a-f]{8,32}"


def starts_with(column: Any, start: str) -> ColumnElement[bool]:
    """As a range, which an index serves under any collation. LIKE would read every row."""
    condition: ColumnElement[bool] = column.between(start.ljust(32, "0"), start.ljust(32, "f"))
    return condition
