"""Writes what the API would reply for every student, a few students at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tutortrace.schemas import limits
from tutortrace.schemas.api import Prediction, PredictRequest
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tutoring import SkillMastery, StudentSummary
from tutortrace.serving.files.writing.exporting import write_table
from tutortrace.serving.service import Service
from tutortrace.serving.store.sql import in_chunks

PAGE = 200  # students
DECIMALS = 7  # as many as the network's float32 has; a workbook would keep 17 only as text

Record = tuple[StudentSummary, str, SkillMastery | Prediction]  # with the model's version


@dataclass
class PredictionExport:
    service: Service
    class_id: str | None
    at: int  # one moment for all, however long the file takes
    students: int = 0  # so far
    unknown_items: set[str] = field(default_factory=set)

    def write_mastery(self, path: Path) -> int:
        """Returns the number of rows, as the next one does."""
        return self._write(path, list(SkillMastery.model_fields), self._masteries())

    def write_predictions(self, path: Path, item_ids: Sequence[str]) -> int:
        return self._write(path, list(Prediction.model_fields), self._predictions(item_ids))

    def _write(self, path: Path, fields: list[str], records: Iterator[Record]) -> int:
        who = ["student_id", "name"] if self.class_id else ["student_id"]

        def row(student: StudentSummary, version: str, reply: Any) -> list[Any]:
            values = map(reply.model_dump(mode="json").get, fields)
            rounded = (round(v, DECIMALS) if isinstance(v, float) else v for v in values)
            return [*(getattr(student, name) for name in who), *rounded, version]

        return write_table(path, [*who, *fields, "model_version"], (row(*r) for r in records))

    def _pages(self) -> Iterator[list[StudentSummary]]:
        page = self.service.students.page(PAGE, None, None, self.class_id)
        if not page.students:
            whose = f"The class {self.class_id!r}" if self.class_id else "The store"
            raise TutorTraceError(f"{whose} has no students. `tutortrace import` adds them.")
        while True:
            self.students += len(page.students)
            yield page.students
            if not page.next_cursor:
                return
            page = self.service.students.page(PAGE, page.next_cursor, None, self.class_id)

    def _masteries(self) -> Iterator[Record]:
        has_skills = False
        for page in self._pages():
            for student in page:
                reply = self.service.tutoring.mastery(student.student_id, self.at)
                has_skills |= bool(reply.skills)
                yield from ((student, reply.model_version, skill) for skill in reply.skills)
        if not has_skills:
            raise TutorTraceError(
                "No item has a skill, so there is no mastery. Give --items FILE to predict items."
            )

    def _predictions(self, item_ids: Sequence[str]) -> Iterator[Record]:
        """Each call is of a size that the API allows."""
        parts = list(in_chunks(item_ids, limits.CANDIDATES))
        for page in self._pages():
            asked = [(student, part) for student in page for part in parts]
            for batch in in_chunks(asked, limits.CANDIDATES // len(parts[0])):
                requests = [
                    PredictRequest(student_id=student.student_id, item_ids=list(part), at=self.at)
                    for student, part in batch
                ]
                replies = self.service.predictions.predict(requests)
                for (student, _), reply in zip(batch, replies, strict=True):
                    for prediction in reply.predictions:
                        if prediction.item_status == "unknown":
                            self.unknown_items.add(prediction.item_id)
                        yield student, reply.model_version, prediction
