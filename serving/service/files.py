"""Writing the store's answers, items and skills to files."""

from pathlib import Path

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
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

    def export_vectors(self, path: Path) -> int:
        """Writes those of the active items that the promoted model has learned."""
        predictor = self.scope.view().predictor
        if not predictor.is_trained:
            raise TutorTraceError("Only a trained model has vectors. Run train --promote first.")
        learned = predictor.similarity().behaviour
        item_ids = sorted(learned.catalogue.ids(np.flatnonzero(learned.spaces)))
        vectors = learned.vectors[learned.catalogue.rows.find(item_ids)]
        return exporting.export_vectors(path, item_ids, vectors)
