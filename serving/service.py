"""What the service does, in the API's models, with no word of HTTP."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.serving.baseline import SkillIndex
from tutortrace.serving.mastery import Predict, mastery
from tutortrace.serving.predictor import Predictor
from tutortrace.serving.quality import live_quality
from tutortrace.serving.recommender import Recommender
from tutortrace.serving.settings import Settings
from tutortrace.serving.similarity import VectorIndex
from tutortrace.serving.store import histories, recording
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.screening import Rejection, Sent
from tutortrace.serving.student_cache import Student
from tutortrace.serving.worker import Serving, Worker


class Service:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.worker = database, Worker(database, settings)
        self.worker.refresh()

    def record(self, interactions: Sequence[Interaction]) -> api.InteractionReceipt:
        batches, refused, now = defaultdict(list), [], clock.now()
        for place, interaction in enumerate(interactions):
            answer = Answer.of(interaction)
            stamped = "timestamp" not in interaction.model_fields_set
            if reason := _wrong_clock(answer):
                refused.append(Rejection(place, "bad_timestamp", reason))
            else:
                answer = answer._replace(timestamp=now) if stamped else answer
                batches[interaction.student_id].append(Sent(place, answer, stamped))
        with self.database.write() as connection:
            receipt = recording.record(connection, batches)
        rejected = [
            api.Rejected(index=place, code=code, detail=detail)
            for place, code, detail in sorted(refused + receipt.rejected)
        ]
        return api.InteractionReceipt(
            stored=receipt.stored, duplicates=receipt.duplicates, rejected=rejected
        )

    def history(
        self, student_id: str, limit: int, cursor: str | None, newest_first: bool = False
    ) -> api.InteractionPage:
        with self.database.read() as connection:
            answers, following = histories.page(connection, student_id, limit, cursor, newest_first)
        interactions = [Interaction(student_id=student_id, **a._asdict()) for a in answers]
        return api.InteractionPage(interactions=interactions, next_cursor=following)

    def amend(self, amendment: api.Amendment) -> api.AmendedInteraction:
        student_id, event_id = amendment.student_id, amendment.event_id
        changes = amendment.model_dump(include={"correct", "void"}, exclude_none=True)
        changes |= amendment.model_dump(include={"score"}, exclude_unset=True)
        with self.database.write() as connection:
            answer, void = recording.amend(connection, student_id, event_id, changes)
        return api.AmendedInteraction(student_id=student_id, void=void, **answer._asdict())

    def erase(self, student_id: str) -> int:
        with self.database.write() as connection:
            deleted = recording.erase(connection, student_id)
        self.worker.forget_students()
        self.database.empty_log()
        return deleted

    def predict(self, requests: Sequence[api.PredictRequest]) -> list[api.Predictions]:
        serving = self.worker.serving
        with self.database.read() as connection:
            return [
                _predictions(serving, self.worker.student(connection, request.student_id), request)
                for request in requests
            ]

    def mastery(self, student_id: str, at: int | None = None) -> api.Mastery:
        worker, serving = self.worker, self.worker.serving
        with self.database.read() as connection:
            student = worker.student(connection, student_id)
            shelf, practice = worker.shelf(student.catalogue), worker.practice(student)
            skills = mastery(shelf, practice, _predictor(serving, student, at))
        return api.Mastery(model_version=serving.version, skills=skills)

    def recommend(self, request: api.RecommendRequest) -> api.Recommendations:
        worker, serving = self.worker, self.worker.serving
        with self.database.read() as connection:
            student = worker.student(connection, request.student_id)
            index, shelf = worker.index(serving, student.catalogue), worker.shelf(student.catalogue)
            if request.similar_to:
                _require_known(index, request.similar_to, "similar_to")
            predict = _predictor(serving, student, request.at)
            items = Recommender(student, shelf, index, predict, serving.trained_on)(request)
        return api.Recommendations(model_version=serving.version, items=items)

    def similar(
        self, item_id: str, k: int, skills: list[str] | None = None, topics: list[str] | None = None
    ) -> api.Neighbours:
        worker, serving = self.worker, self.worker.serving
        with self.database.read() as connection:
            catalogue = worker.catalogue(connection)
            index = worker.index(serving, catalogue)
            _require_known(index, item_id, "item_id")
            among = worker.shelf(catalogue).among(skills, topics) if skills or topics else None
            nearest = index.nearest(item_id, k, among)
            own, *supports = serving.support(connection, [item_id, *dict(nearest)])
        items = [
            api.Neighbour(item_id=other, score=score, support=min(own, support))
            for (other, score), support in zip(nearest, supports, strict=True)
        ]
        return api.Neighbours(model_version=serving.version, items=items)

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        serving, item_ids = (
            self.worker.serving,
            list({item_id for pair in pairs for item_id in pair}),
        )
        with self.database.read() as connection:
            index = self.worker.index(serving, self.worker.catalogue(connection))
            support = dict(zip(item_ids, serving.support(connection, item_ids), strict=True))
        scores = [
            api.PairScore(a=a, b=b, score=index.score(a, b), support=min(support[a], support[b]))
            if index.knows(a) and index.knows(b)
            else api.PairScore(a=a, b=b, score=None, support=0)
            for a, b in pairs
        ]
        return api.PairScores(model_version=serving.version, pairs=scores)

    def quality(self, days: int) -> api.Quality:
        serving = self.worker.serving
        model = serving.model if isinstance(serving, Predictor) else None
        with self.database.read() as connection:
            return live_quality(connection, model, self.worker.catalogue(connection).items, days)


def _predictions(
    serving: Serving, student: Student, request: api.PredictRequest
) -> api.Predictions:
    def status(item_id: str) -> str:
        if serving.trained_on(item_id):
            return "trained"
        return "catalogued" if item_id in student.catalogue.items else "unknown"

    at, item_ids = request.at or clock.now(), request.item_ids
    probabilities, length = serving.predict(student, item_ids, at=at, group_id=request.group_id)
    predictions = [
        {"item_id": item_id, "probability": probability, "item_status": status(item_id)}
        for item_id, probability in zip(item_ids, probabilities.tolist(), strict=True)
    ]
    return api.Predictions.model_validate(
        {"model_version": serving.version, "history_length": length, "predictions": predictions}
    )


def _predictor(serving: Serving, student: Student, at: int | None) -> Predict:
    def predict(item_ids: Sequence[str]) -> np.ndarray:
        return serving.predict(student, item_ids, at=at or clock.now())[0]

    return predict


def _require_known(index: SkillIndex | VectorIndex, item_id: str, field: str) -> None:
    if not index.knows(item_id):
        raise NotFoundError(
            f"{field}: the item is retired, or nothing is known of it to compare by.",
            code="unknown_item",
        )


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.absurdity(moment)):
            return f"{name} {reason}"
    return None
