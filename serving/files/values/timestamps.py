"""Turns the time columns of the view `cells` into epoch milliseconds."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import DateOrder, ReadOptions, TimeUnit

TIME_FIELDS = ("timestamp", "shown_at")
STARTED = "started"  # a start time that is only used to work out the duration
RELATIVE_ORIGIN = 946_684_800_000  # 2000-01-01, for times that count from an unknown moment

# Abbreviations such as EDT take their offsets from these zones, except the ambiguous ones.
USUAL_ZONES = """America/New_York America/Chicago America/Denver America/Los_Angeles
    America/Anchorage America/Halifax America/St_Johns Pacific/Honolulu Europe/Lisbon Europe/Berlin
    Europe/Athens Europe/Moscow Africa/Lagos Africa/Maputo Africa/Nairobi Africa/Johannesburg
    Asia/Karachi Asia/Jakarta Asia/Hong_Kong Asia/Seoul Asia/Tokyo Australia/Perth
    Australia/Adelaide Australia/Sydney Pacific/Auckland"""
AMBIGUOUS_ZONES = ("AST", "BST", "CST", "IST")

# In English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
MONTHS = (
    "january januar janner janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)

MACROS = r"""
CREATE OR REPLACE MACRO tidy_time(x) AS x
    .regexp_replace('(,|\s+(at|um|à|às|om|a las))?[\s\x{a0}\x{202f}]+', ' ', 'g')
    .regexp_replace(' (\(.*\)|Uhr)$', '')
    .regexp_replace('(?i)( 12(?::\d\d)+) (da noite|de la noche)', '\1 AM')
    .regexp_replace('(?i)(:\d\d) (d(a|e la) (manh\pL+|mañana|madrugada)|vorm\.?|m\.)', '\1 AM')
    .regexp_replace('(?i)(:\d\d) (d(a|e la) (tarde|noite|noche)|nachm\.?)', '\1 PM')
    .regexp_replace('(?i)(:\d\d) p\.( [A-Z]{3}|$)', '\1 PM\2')
    .regexp_replace(' ME(S?)Z$', ' CE\1T')
    .regexp_replace('\x{2212}', '-')
    .regexp_replace('(?i)(:\d\d) ?([ap])\.? ?m\b\.?', '\1 \2M')
    .regexp_replace('(?i)( (?:00|1[3-9]|2\d)(?::\d\d)+) [ap]M', '\1')  -- Moodle's "14:05 PM"
    .regexp_replace('(:\d\d:\d\d),(\d)', '\1.\2')
    .regexp_replace('^[\p{L}-]+\.? (\d+[/.-]\d+[/.-]\d)', '\1');
CREATE OR REPLACE MACRO zone_of(x) AS
    regexp_extract(x, '^.*?\d:\d\d(?::\d\d)?(?:\.\d+)?(?: [AaPp]M\b)? ?(.*)$', 1);

CREATE OR REPLACE MACRO numeric_date(x) AS regexp_matches(x, '^\d\d?[/.-]\d\d?[/.-]\d\d');
CREATE OR REPLACE MACRO date_in(x, days) AS try_strptime(x, [
    days, days || ' %H:%M', days || ' %H:%M:%S', days || ' %H:%M:%S.%f',
    days || ' %I:%M %p', days || ' %I:%M:%S %p'
]);
CREATE OR REPLACE MACRO slashed(x) AS regexp_replace(x, '^(\d+)[.-](\d+)[.-]', '\1/\2/');
CREATE OR REPLACE MACRO ordered_date(x, order_) AS coalesce(
    date_in(slashed(x), order_ || '/%y'), date_in(slashed(x), order_ || '/%Y')
);
-- The parts of "Monday 17 March 2025 9:15", "17. März 2025" or "Mar 17th 2025".
CREATE OR REPLACE MACRO named_parts(x) AS lower(strip_accents(x))
    .regexp_replace('^(?:\pL+\.? )?(\pL+)\.?[ -](\d\d?)(?:st|nd|rd|th)?[ -](\d{4})', '\2 \1 \3')
    .regexp_extract(
        '^\D*(\d\d?)(?:\.|st|nd|rd|th|er)?[ -](?:de |of )?(\pL+)\.?[ -](?:de )?(\d.*)$',
        ['day', 'word', 'rest']
    );
"""


@dataclass
class TimestampSql:
    values: dict[str, str] = field(default_factory=dict)  # SQL for each time field
    joins: str = ""  # that the SQL needs
    units: dict[str, str] = field(default_factory=dict)  # how each was read, in words
    notes: list[str] = field(default_factory=list)


def parse_timestamps(
    db: duckdb.DuckDBPyConnection, path: str, options: ReadOptions, fields: Collection[str]
) -> TimestampSql:
    """`fields` are those that the file has."""
    times, written = TimestampSql(dict.fromkeys((*TIME_FIELDS, STARTED), "NULL::BIGINT")), []
    # Most logs are in ISO 8601, which a cast reads. Other forms are read once for each text.
    offset = r"(Z|[+-]\d\d(:\d\d)?)" + ("" if options.time_zone else "?")
    iso = rf"\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?{offset}"
    for name in (name for name in times.values if name in fields):
        text = f"{name}_text"
        as_seconds = f"number * 1000 BETWEEN {clock.EARLIEST} AND {clock.latest() * 100}"
        ((least, seconds, iso_texts, others),) = db.execute(
            f"""SELECT min(number), avg(({as_seconds})::INT) >= 0.5, countif(is_iso),
                countif(number IS NULL AND NOT is_iso)
            FROM (SELECT regexp_full_match({text}, '{iso}') AS is_iso,
                if(is_iso, NULL, quantity({text})) AS number FROM cells WHERE {text} IS NOT NULL)"""
        ).fetchall()
        forms, units = [], []
        if iso_texts:
            cast = f"epoch_ms(try_cast({text} AS TIMESTAMPTZ))"
            forms.append(f"if(regexp_full_match({text}, '{iso}'), {cast}, NULL)")
        if least is not None:
            sql, unit = _numeric_times(f"quantity({text})", least, seconds, options, times.notes)
            forms.append(sql)
            units.append(unit)
        if others:
            written.append(
                f"SELECT {text} AS text FROM cells "
                f"WHERE NOT regexp_full_match({text}, '{iso}') AND quantity({text}) IS NULL"
            )
            times.joins += f" LEFT JOIN text_times AS {name}_in ON {name}_in.text = {text}"
            forms.append(f"{name}_in.ms")
        if iso_texts or others:
            units.append(f"dates, in {options.time_zone or 'UTC'} unless they give a zone")
        times.values[name] = f"coalesce({', '.join([*forms, 'NULL::BIGINT'])})"
        times.units[name] = " and ".join(units)
    if written and (order := _parse_text_times(db, " UNION ALL ".join(written), path, options)):
        words = "day first" if order is DateOrder.DAY_FIRST else "month first"
        times.units = {k: v.replace("dates,", f"dates, {words},") for k, v in times.units.items()}
    times.notes = list(dict.fromkeys(times.notes))
    return times


def _numeric_times(
    number: str, least: float, in_seconds: bool, options: ReadOptions, notes: list[str]
) -> tuple[str, str]:
    """SQL for times that are numbers, and their unit and origin in words."""
    origin = options.time_origin
    if origin is not None and not options.time_unit:
        raise TutorTraceError("--time-origin needs the unit of the times, such as --time-unit s.")
    if unit := options.time_unit:
        if origin is None and least * unit.milliseconds < clock.EARLIEST:
            origin = RELATIVE_ORIGIN
            notes.append("Times are relative, and count from 2000-01-01; --time-origin moves that.")
    else:
        unit = TimeUnit.SECONDS if in_seconds else TimeUnit.MILLISECONDS
    sql = f"try_cast({origin or 0} + {number} * {unit.milliseconds} AS BIGINT)"
    words = f"{unit.name.lower()} since {clock.to_iso(origin or 0)[:10]}"
    if unit is TimeUnit.DAYS and options.time_zone:  # a spreadsheet's day numbers are local time
        zone = options.time_zone.replace("'", "''")
        return f"try(epoch_ms(timezone('{zone}', epoch_ms({sql}))))", f"{words}, in {zone}"
    return sql, words


def _parse_text_times(
    db: duckdb.DuckDBPyConnection, texts: str, path: str, options: ReadOptions
) -> DateOrder | None:
    """Fills the table `text_times`. Returns the order of day and month, if it matters."""
    db.execute(
        f"""{MACROS}
        CREATE TABLE written AS
        SELECT text, zone_of(tidy) AS zone, trim(tidy[:length(tidy) - length(zone)]) AS local
        FROM (SELECT text, tidy_time(text) AS tidy FROM (SELECT DISTINCT text FROM ({texts})))"""
    )
    order = _date_order(db, path, options.date_order)
    named = {name for (name,) in db.execute("SELECT name FROM pg_timezone_names()").fetchall()}
    zones = {
        zone: _zone(zone, example, named, path, options)
        for zone, example in db.execute("SELECT zone, min(text) FROM written GROUP BY 1").fetchall()
    }
    months = _month_words()
    db.execute(
        f"""CREATE TABLE text_times AS
        WITH zones AS (SELECT unnest($zones::VARCHAR[]) AS zone,
                unnest($names::VARCHAR[]) AS name, unnest($offsets::BIGINT[]) AS utc_offset),
            months AS (SELECT unnest($words) AS word, unnest($months) AS month),
            parts AS (SELECT *, named_parts(local) AS part FROM written)
        SELECT text,
            if(name IS NULL, epoch_ms(wall) - utc_offset, epoch_ms(timezone(name, wall))) AS ms
        FROM (SELECT text, zone, CASE
                WHEN numeric_date(local)
                THEN ordered_date(local, '{"%m/%d" if order is DateOrder.MONTH_FIRST else "%d/%m"}')
                WHEN month IS NOT NULL
                THEN ordered_date(concat_ws('/', part.day, month, part.rest), '%d/%m')
                ELSE coalesce(
                    finite(try_cast(local AS TIMESTAMPTZ))::TIMESTAMP,
                    date_in(slashed(local), '%Y/%m/%d')
                ) END AS wall
            FROM parts LEFT JOIN months ON months.word = part.word) JOIN zones USING (zone)
        WHERE isfinite(wall)""",
        {
            "zones": list(zones),
            "names": [zone if isinstance(zone, str) else None for zone in zones.values()],
            "offsets": [zone if isinstance(zone, int) else None for zone in zones.values()],
            "words": list(months),
            "months": list(months.values()),
        },
    )
    db.execute("DROP TABLE written")
    return order


def _month_words() -> dict[str, int]:
    """Maps each month's names, and their unambiguous prefixes, to its number."""
    months = defaultdict(set)
    for number, names in enumerate(MONTHS, 1):
        for name in names.split():
            for length in range(3, len(name) + 1):
                months[name[:length]].add(number)
    return {word: min(numbers) for word, numbers in months.items() if len(numbers) == 1}


def _zone(
    text: str, example: str, named: set[str], path: str, options: ReadOptions
) -> str | int | None:
    """A zone's name, or the milliseconds that it is ahead of UTC, or None if it is no zone."""
    if not text:
        return options.time_zone or 0
    if text.upper() in ("Z", "UT", "UTC", "GMT"):
        return 0
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", text):
        return int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0)) * 60_000
    if not re.fullmatch("[A-Za-z]{3,4}", text):
        return text if text in named else None
    name = text.upper()
    offsets = _abbreviations([options.time_zone] if options.time_zone else [])
    if name not in AMBIGUOUS_ZONES:
        offsets = _abbreviations(USUAL_ZONES.split()) | offsets
    if name in offsets or options.time_zone:
        return offsets.get(name, options.time_zone)
    raise TutorTraceError(
        f"{path}: {text} in {example!r} does not name one time zone. "
        "Say which it is, such as with --time-zone Europe/London."
    )


def _abbreviations(zones: list[str]) -> dict[str | None, int]:
    """The offsets in milliseconds of the zones' winter and summer times."""
    seasons = [datetime(2024, month, 15, tzinfo=ZoneInfo(z)) for z in zones for month in (1, 7)]
    return {
        moment.tzname(): (moment.utcoffset() or timedelta()) // timedelta(milliseconds=1)
        for moment in seasons
    }


def _date_order(
    db: duckdb.DuckDBPyConnection, path: str, requested: DateOrder | None
) -> DateOrder | None:
    """Returns the requested order of day and month, or else the one that the dates show."""
    ((dates, day_first, month_first, example),) = db.execute(
        r"""SELECT count(*),
            bool_or(month IS NULL AND day IS NOT NULL OR regexp_matches(local, '^\d+\.')),
            bool_or(day IS NULL AND month IS NOT NULL),
            min(text) FILTER (day != month)
        FROM (SELECT *, ordered_date(local, '%d/%m') AS day, ordered_date(local, '%m/%d') AS month
            FROM written WHERE numeric_date(local))"""
    ).fetchall()
    if not dates:
        return None
    if not requested and example and day_first == month_first:
        raise TutorTraceError(
            f"{path}: the date {example!r} could have its day or its month first. "
            "Say which with --date-order dmy or --date-order mdy."
        )
    return requested or (DateOrder.MONTH_FIRST if month_first else DateOrder.DAY_FIRST)
