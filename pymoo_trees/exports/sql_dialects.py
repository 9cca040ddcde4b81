"""How each database reads a cell. In the templates, {0} is a quoted column."""

from __future__ import annotations

from dataclasses import dataclass

from pymoo_trees.errors import InputError

_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
# From a date, or its text, to the days since {1}.
DAYS = {
    "sqlite": "(JULIANDAY({0}) - JULIANDAY('{1}'))",
    "duckdb": "(EPOCH(TRY_CAST({0} AS TIMESTAMP) - TIMESTAMP '{1}')/86400)",
    "postgres": "(EXTRACT(EPOCH FROM {0}::text::timestamp - TIMESTAMP '{1}')::float8/86400)",
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, '{1}', {0})/864e8)",
}


@dataclass(frozen=True)
class Dialect:
    """`number` is a cell as a double, and is used only where `is_number` holds: a cast may make 0 of text, or fail.

    An engine that `has_infinity` overflows as floats do. The others abort the query, so their arguments are bounded.
    """

    languages: tuple[str, ...]
    text: str
    number: str
    is_number: str
    has_infinity: bool
    name_mark: str = '"'
    exact_text: str = "{0}"  # of a text, for a comparison that minds case and accents
    indicator: tuple[str, str] = ("1e0", "0e0")

    def name(self, name: str) -> str:
        return _quoted(name, self.name_mark)

    def literal(self, text: str) -> str:
        if "\\" in text and "mysql" in self.languages:  # whether it is an escape there depends on the server's mode
            return f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)"
        return _quoted(text, "'")


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the text {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


DIALECTS = {
    # In double quotes, a name that the table lacks would be text.
    "sqlite": Dialect(
        ("sqlite", "sql"), "CAST({0} AS TEXT)", "CAST({0} AS REAL)", "{0} = CAST({0} AS NUMERIC)", True, "`"
    ),
    "duckdb": Dialect(
        ("duckdb", "sql"), "CAST({0} AS VARCHAR)", "TRY_CAST({0} AS DOUBLE)", "ISFINITE(TRY_CAST({0} AS DOUBLE))", True
    ),
    # A boolean has no cast to a number, so every cell goes by way of its text.
    "postgres": Dialect(
        ("postgres", "sql"),
        "{0}::text",
        "{0}::text::float8",
        f"{{0}}::text ~ '{_NUMBER}'",
        False,
        indicator=("1::float8", "0::float8"),
    ),
    "mysql": Dialect(
        ("mysql", "sql"),
        "CAST({0} AS CHAR)",
        "CAST({0} AS DOUBLE)",
        f"CAST({{0}} AS CHAR) REGEXP '{_NUMBER}'",
        False,
        "`",
        exact_text="CAST({0} AS BINARY)",
    ),
}

SHARED = Dialect(
    ("sql",),
    "CAST({0} AS VARCHAR)",  # which MySQL refuses, and so never takes a name for text
    "CAST({0} AS DOUBLE PRECISION)",
    "CASE WHEN LOWER(TRIM(CAST({0} AS VARCHAR))) NOT IN ('', 'na', 'nan', 'n/a', 'null', '?', 'inf', '-inf')"
    " THEN {0} = CAST({0} AS DOUBLE PRECISION) OR ABS(CAST({0} AS DOUBLE PRECISION)) > 9e15 END",
    True,
)
"""What SQLite and DuckDB share. Past 9e15, SQLite tells an integer from the nearest double."""
