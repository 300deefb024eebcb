"""A file of xAPI statements: one, an array, a record store's result, or one on each line."""

from collections.abc import Iterator
from datetime import UTC
from zoneinfo import ZoneInfo

import duckdb

from tutortrace.schemas import clock
from tutortrace.schemas.records import Interaction, Item
from tutortrace.serving.files.formats.converted import AnswerRow, Entries, convert
from tutortrace.serving.files.formats.layout import Layout, format_error, has_columns
from tutortrace.serving.files.options import Blanks, Format, ReadOptions
from tutortrace.serving.files.statements import Statement, StatementReader
from tutortrace.serving.files.tables.json_sheet import JsonSheet
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.cells import guarded

NAMES = {"actor", "verb", "object"}
ORIGINS = {
    "student_id": "the actor's account or address",
    "item_id": "the object's id",
    "correct": "the result's success, or else its score",
    "timestamp": "the statement's timestamp, where it has one",
    "elapsed_ms": "the result's duration",
    "group_id": "the attempt or the whole problem",
    "event_id": "the statement's id, or else a hash of its answer",
    "response": "the result's response, where the question has options",
}


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    wrapped = "statement" in sheet.objects or sheet.header[:1] == ["statements"]
    return isinstance(sheet, JsonSheet) and (has_columns(sheet, NAMES) or wrapped)


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    if not isinstance(sheet, JsonSheet):
        raise format_error(sheet, Format.XAPI, "suffix .json or .jsonl")

    def statements() -> Iterator[tuple[int, Statement]]:
        zone = ZoneInfo(options.time_zone) if options.time_zone else UTC
        reader = StatementReader(options.stored_id or str, options.pass_mark, zone)
        for number, value in sheet.values():
            if isinstance(value, dict) and "verb" not in value:  # as record stores export them
                value = value.get("statements", value.get("statement", value))
            for statement in value if isinstance(value, list) else [value]:
                yield number, reader.read(statement)

    voided: set[str] = set()
    items: dict[str, Item] = {}
    for _, statement in statements():
        if statement.voids:
            voided.add(statement.voids)
        elif statement.item:
            items.setdefault(statement.item.item_id, statement.item)

    def entries() -> Entries:
        for number, statement in statements():
            if statement.problem:
                yield number, AnswerRow(problem=statement.problem)
            elif statement.answer is None:
                yield number, "statements that are no marked answer"
            elif statement.answer.event_id in voided:
                yield number, "answers that the file voids"
            else:
                yield (
                    number,
                    _row(statement.answer)._replace(unanswered="1" if statement.is_blank else ""),
                )

    return convert(
        db,
        sheet,
        entries,
        ORIGINS,
        [],
        item_defaults=list(items.values()),
        voided=sorted(voided),
        blanks=Blanks.WRONG,
    )


def _row(answer: Interaction) -> AnswerRow:
    fields = answer.model_dump(exclude_none=True)
    if answer.timestamp is not None:
        fields["timestamp"] = clock.to_iso(answer.timestamp)
    return AnswerRow(**{name: guarded(str(value)) for name, value in fields.items()})
