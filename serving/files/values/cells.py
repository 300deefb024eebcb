"""SQL macros that turn a cell's text into a value and back. Each gives NULL where it cannot."""

import os
import re
from pathlib import Path

import duckdb

from tutortrace.schemas import limits
from tutortrace.serving.files.memory import spare_bytes
from tutortrace.serving.files.values.names import PREFIX_LENGTH

# A spreadsheet would run text that starts with = + - or @, and a reader would trim outer spaces.
# Such text is written behind an apostrophe, which `cell_text` takes off again.
NEEDS_GUARD = "^'*[-=+@ \t\n\r\xa0]|[ \t\n\r\xa0]$"

# Spreadsheets in other languages translate TRUE and FALSE.
RIGHT = ["1", "true", "t", "yes", "y", "correct", "right", "✓", "✔"]
RIGHT += ["wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
WRONG = ["0", "false", "f", "no", "n", "incorrect", "wrong", "✗", "✘"]
WRONG += ["falsch", "faux", "falso", "onwaar"]
MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "-"]
# A name is missing only in these exact spellings, since Na and null can be real skills.
NO_NAME = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "None", "-"]
# Full-width digits, point and minus, as East Asian keyboards type them.
WIDE_DIGITS = "".join(chr(ord(sign) + 0xFEE0) for sign in "0123456789.-")

MACROS = r"""
CREATE MACRO guarded(x) AS CASE WHEN needs_guard(x) THEN '''' || x ELSE x END;
CREATE MACRO cell_text(x) AS CASE
    WHEN x BETWEEN '(' AND '~' AND right(x, 1) BETWEEN '!' AND '~' THEN x  -- the usual, and quick
    WHEN starts_with(x, '''') AND needs_guard(x[2:]) THEN x[2:]
    ELSE nullif(trim(x, ' ' || chr(9) || chr(10) || chr(13) || chr(160)), '') END;

-- A long IN becomes a join, which runs even where its column is not asked for.
CREATE MACRO cell_value(x) AS CASE
    WHEN NOT list_contains(missing_words(), lower(cell_text(x))) THEN cell_text(x) END;
CREATE MACRO cell_name(x) AS CASE
    WHEN NOT list_contains(no_name_words(), cell_text(x)) THEN cell_text(x) END;
CREATE MACRO unquoted(x) AS CASE
    WHEN x LIKE '"%"' THEN replace(x[2:-2], '""', '"') ELSE x END;
CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE MACRO ascii_digits(x) AS translate(x, wide_digits(), '0123456789.-');
CREATE MACRO number(x) AS coalesce(
    finite(try_cast(x AS DOUBLE)),
    finite(try_cast(ascii_digits(replace(rtrim(x, '% '), ',', '.')) AS DOUBLE))
        / if(ends_with(x, '%'), 100, 1)
);
CREATE MACRO truth(x) AS CASE
    WHEN list_contains(right_words(), lower(x)) THEN 1
    WHEN list_contains(wrong_words(), lower(x)) THEN 0
    ELSE number(x) END;
CREATE MACRO yes_or_no(x) AS CASE truth(x) WHEN 1 THEN true WHEN 0 THEN false END;

-- In whole milliseconds, three digits after a comma or a space are thousands.
CREATE MACRO quantity(x) AS if(
    isfinite(try_cast(x AS DOUBLE)),
    try_cast(x AS DOUBLE),
    number(CASE
        WHEN regexp_full_match(x, '\d{1,3}([,'' \x{a0}\x{202f}]\d{3})+(\.\d+)?')
            THEN regexp_replace(x, '[^\d.]', '', 'g')
        WHEN regexp_full_match(x, '\d{1,3}(\.\d{3})+(,\d+)?') THEN replace(x, '.', '')
        ELSE x END)
);

-- 1:30 could be minutes or hours, so it is no duration.
CREATE MACRO written_duration(x) AS CASE WHEN NOT regexp_full_match(x, '\d+:\d+')
    THEN epoch_ms(try_cast(regexp_replace(x, '^PT', '') AS INTERVAL)) END;
CREATE MACRO iso_date(ms) AS strftime(epoch_ms(ms), '%Y-%m-%dT%H:%M:%S.%gZ');
"""


MEMORY_MB, THREAD_MB = 1500, 375  # a thread that sorts or joins needs a share of this size


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    """A scratch database that spills into `folder`, with the macros above."""
    folder.mkdir(parents=True, exist_ok=True)
    connection = duckdb.connect(  # a thread for each core would count against a memory limit
        folder / "scratch.duckdb", config={"autoinstall_known_extensions": False, "threads": 1}
    )
    # DuckDB's own limit is most of the machine's or the container's memory, which it must share.
    limit_query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
    megabytes = min(MEMORY_MB, connection.execute(limit_query).fetchall()[0][0] // 2_000_000)
    megabytes = min(megabytes, spare_bytes() // 2_000_000)  # DuckDB does not see that limit
    threads = max(1, min(os.cpu_count() or 1, megabytes // THREAD_MB))
    connection.execute(f"SET memory_limit = '{megabytes}MB'; SET threads = {threads}")
    pattern = NEEDS_GUARD.replace("'", "''")
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;"
        f"""CREATE MACRO needs_guard(x) AS regexp_matches(x, '{pattern}');
        CREATE MACRO right_words() AS {RIGHT}; CREATE MACRO wrong_words() AS {WRONG};
        CREATE MACRO missing_words() AS {MISSING}; CREATE MACRO no_name_words() AS {NO_NAME};
        CREATE MACRO wide_digits() AS '{WIDE_DIGITS}';
        CREATE MACRO shortened(x) AS
            if(length(x) > {limits.ID_LENGTH}, x[:{PREFIX_LENGTH}] || '~' || sha256(x)[:12], x);
        {MACROS}"""
    )
    return connection


def guarded(text: str) -> str:
    """The `guarded` macro, for files that Python writes."""
    return f"'{text}" if re.search(NEEDS_GUARD, text) else text
