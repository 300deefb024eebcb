"""Tables of answers that need no checking: the store's, and copies of other tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.tables import NEVER, UNTIMED
from tutortrace.serving.files.logs.answer_table import SQL_TYPES, AnswerTable
from tutortrace.serving.store.answers import snapshots
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.items import catalogue

_TYPES = {"sequence": "BIGINT", "position": "BIGINT"}
_TYPES |= {name: SQL_TYPES.get(name, "VARCHAR") for name in ("student_id", *Answer._fields)}
ANSWERS_FILE, ITEMS_FILE = "answers.parquet", "items.jsonl"


class Snapshot(AnswerTable):
    """It has no `event_id` or `response`, which no model reads."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.db.execute(f"CREATE TEMP TABLE parsed ({', '.join(map(' '.join, _TYPES.items()))})")

    @classmethod
    def of_store(
        cls, database: Database, folder: Path, since: int | None = None, as_of: int | None = None
    ) -> Self:
        snapshot = cls(folder)
        columns = (f"unnest(from_json(?, '[\"{_TYPES[n]}\"]')) AS {n}" for n in snapshots.COLUMNS)
        insert = f"INSERT INTO parsed BY NAME SELECT {', '.join(columns)}"
        with database.read() as connection:
            for piece in snapshots.pieces(connection, since, as_of):
                snapshot.db.execute(insert, piece)
            return snapshot._finished(catalogue.everything(connection).values())

    @classmethod
    def of_copy(
        cls, copy: Path, folder: Path, since: int | None = None, as_of: int | None = None
    ) -> Self:
        """Reads what `save_copy` has written."""
        snapshot = cls(folder)
        snapshot.db.execute(
            f"""INSERT INTO parsed BY NAME FROM read_parquet(?, hive_partitioning = false)
            WHERE coalesce(timestamp, {UNTIMED}) BETWEEN ? AND ?""",
            [str(copy / ANSWERS_FILE), since or UNTIMED, as_of or NEVER],
        )
        return snapshot._finished(copied_items(copy))

    def _finished(self, items: Iterable[Item]) -> Self:
        self._index()
        self.item_updates = list(items)
        described = {item.item_id for item in self.item_updates}
        self.item_updates += [Item(item_id=one) for one in self.item_ids if one not in described]
        return self


def save_copy(log: AnswerTable, copy: Path) -> None:
    copy.mkdir(parents=True, exist_ok=True)
    columns = ", ".join(["answers.rowid AS sequence", *list(snapshots.COLUMNS)[1:]])
    answers = log.db.sql(f"SELECT {columns} FROM answers JOIN students USING (student)")
    answers.write_parquet(str(copy / ANSWERS_FILE))
    items = log.catalogue({}).values()
    lines = (item.model_dump_json(exclude_unset=True).encode() for item in items)
    (copy / ITEMS_FILE).write_bytes(b"\n".join(lines))


def copied_items(copy: Path) -> list[Item]:
    return [*map(Item.model_validate_json, (copy / ITEMS_FILE).read_bytes().splitlines())]
