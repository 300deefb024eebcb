"""Writing the store's answers and items to files."""

from pathlib import Path

from tutortrace.serving.files import exporting
from tutortrace.serving.service.part import ServicePart


class FileService(ServicePart):
    def export_answers(self, path: Path, student_id: str | None = None) -> int:
        return exporting.export_answers(self.database, path, student_id)

    def export_items(self, path: Path) -> int:
        return exporting.export_items(self.database, path)
