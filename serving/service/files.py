"""Writing the store's answers and items to files, and storing the items of files."""

from collections.abc import Sequence
from pathlib import Path

from tutortrace.schemas.records import Item
from tutortrace.serving.files.writing import exporting
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks

TRANSACTION = 5000  # items; few enough that a live service's writes hardly wait


class FileService(ServicePart):
    def export_answers(self, path: Path, student_id: str | None = None) -> int:
        return exporting.export_answers(
            self.database, path, student_id and self.stored_id(student_id)
        )

    def export_items(self, path: Path) -> int:
        return exporting.export_items(self.database, path)

    def store_items(self, updates: Sequence[Item] = (), defaults: Sequence[Item] = ()) -> None:
        """`defaults` fill only the fields that the catalogue was never told about."""
        for write, items in ((catalogue.update, updates), (catalogue.fill, defaults)):
            for chunk in in_chunks(items, TRANSACTION):
                with self.database.write() as connection:
                    write(connection, chunk)
