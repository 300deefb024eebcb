"""Writing the store's answers and items to files."""

from pathlib import Path

from tutortrace.serving.files.writing import exporting
from tutortrace.serving.service.part import ScopedPart


class FileService(ScopedPart):
    def export_answers(self, path: Path, student_id: str | None, voided: bool = False) -> int:
        stored_id = student_id and self.scope.stored_id(student_id)
        return exporting.export_answers(self.database, path, stored_id, voided)

    def export_items(self, path: Path) -> int:
        return exporting.export_items(self.database, path)
