"""Writing the store's answers, items and skills to files."""

from pathlib import Path

from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.writing import exporting
from tutortrace.serving.service.part import ScopedPart


class FileService(ScopedPart):
    def export_answers(self, path: Path, accounts: list[str] | None, voided: bool = False) -> int:
        return exporting.export_answers(self.database, path, accounts, voided)

    def export_items(self, path: Path) -> int:
        return exporting.export_items(self.database, path)

    def export_skills(self, skills: list[Skill], path: Path) -> int:
        return exporting.export_skills(skills, path)
