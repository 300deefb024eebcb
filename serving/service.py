"""What the service does, in the API's models, with no word of HTTP."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer, Interaction
from tutortrace.schemas.tables import state
from tutortrace.serving.baseline import Baseline, SkillIndex
from tutortrace.serving.model import Model
from tutortrace.serving.predictor import Predictor
from tutortrace.serving.settings import Settings
from tutortrace.serving.similarity import VectorIndex
from tutortrace.serving.store import histories, recording, registry
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.screening import Rejection, Sent

Serving = Baseline | Predictor


class Service:
    """One worker. All that it holds can be rebuilt from the database."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings
        self.serving: Serving = Baseline()  # a request reads this once, and so meets one version
        self._catalogue = Snapshot()
        self._erasures = 0
        self._loading, self._cataloguing, self._indexing = (threading.Lock() for _ in range(3))

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm."""
        with self._loading:
            with self.database.read() as connection:
                version = registry.current(connection)
                erasures = connection.execute(sa.select(state.c.erasures)).scalar_one()
                snapshot = self.catalogue(connection)
            if erasures != self._erasures:
                self._erasures = erasures
                self.serving.forget_students()
            if version == self.serving.version:
                return
            following: Serving = Baseline()
            if version != api.BASELINE:
                bundle, settings = registry.load(self.database, version), self.settings
                model = Model.load(version, bundle, settings.device, settings.threads)
                following = Predictor(model, settings.cached_students)
            following.index = following.index.refreshed(snapshot)
            self.serving = following

    def catalogue(self, connection: sa.Connection, revision: int | None = None) -> Snapshot:
        """The catalogue as the connection sees it, or newer."""
        if revision is None or revision > self._catalogue.revision:
            with self._cataloguing:
                self._catalogue = self._catalogue.refreshed(connection)
        return self._catalogue

    def record(self, interactions: Sequence[Interaction]) -> api.InteractionReceipt:
        batches, refused, now = defaultdict(list), [], clock.now()
        for place, interaction in enumerate(interactions):
            answer = Answer(*(getattr(interaction, name) for name in Answer._fields))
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

    def history(self, student_id: str, limit: int, cursor: str | None) -> api.InteractionPage:
        with self.database.read() as connection:
            answers, following = histories.page(connection, student_id, limit, cursor)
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
        self.serving.forget_students()
        return deleted

    def predict(self, requests: Sequence[api.PredictRequest]) -> list[api.Predictions]:
        serving = self.serving
        with self.database.read() as connection:
            return [self._predict(connection, serving, request) for request in requests]

    def _predict(
        self, connection: sa.Connection, serving: Serving, request: api.PredictRequest
    ) -> api.Predictions:
        standing = histories.standing(connection, request.student_id)
        snapshot = self.catalogue(connection, standing.catalogue_revision)
        at, item_ids = request.at or clock.now(), request.item_ids
        probabilities, length = serving.predict(
            connection, standing, snapshot, item_ids, at=at, group_id=request.group_id
        )

        def status(item_id: str) -> Literal["trained", "catalogued", "unknown"]:
            if serving.trained_on(item_id):
                return "trained"
            return "catalogued" if item_id in snapshot.items else "unknown"

        predictions = [
            api.Prediction(item_id=item_id, probability=probability, item_status=status(item_id))
            for item_id, probability in zip(item_ids, probabilities.tolist(), strict=True)
        ]
        return api.Predictions(
            model_version=serving.version, history_length=length, predictions=predictions
        )

    def index(self, serving: Serving, snapshot: Snapshot) -> SkillIndex | VectorIndex:
        if serving.index.revision < snapshot.revision:
            with self._indexing:
                if serving.index.revision < snapshot.revision:
                    serving.index = serving.index.refreshed(snapshot)
        return serving.index

    def similar(self, item_id: str, k: int) -> api.Neighbours:
        serving = self.serving
        with self.database.read() as connection:
            index = self.index(serving, self.catalogue(connection))
            if not index.knows(item_id):
                raise NotFoundError(
                    "item_id: the item is retired, or nothing is known of it to compare by.",
                    code="unknown_item",
                )
            nearest = index.nearest(item_id, k, None)
            own, *supports = serving.support(connection, [item_id, *dict(nearest)])
        items = [
            api.Neighbour(item_id=other, score=score, support=min(own, support))
            for (other, score), support in zip(nearest, supports, strict=True)
        ]
        return api.Neighbours(model_version=serving.version, items=items)

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        serving, item_ids = self.serving, list({item_id for pair in pairs for item_id in pair})
        with self.database.read() as connection:
            index = self.index(serving, self.catalogue(connection))
            support = dict(zip(item_ids, serving.support(connection, item_ids), strict=True))
        scores = [
            api.PairScore(a=a, b=b, score=index.score(a, b), support=min(support[a], support[b]))
            if index.knows(a) and index.knows(b)
            else api.PairScore(a=a, b=b, score=None, support=0)
            for a, b in pairs
        ]
        return api.PairScores(model_version=serving.version, pairs=scores)


def _wrong_clock(answer: Answer) -> str | None:
    for name, moment in (("timestamp", answer.timestamp), ("shown_at", answer.shown_at)):
        if moment is not None and (reason := clock.absurdity(moment)):
            return f"{name} {reason}"
    return None
