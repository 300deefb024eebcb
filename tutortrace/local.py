"""Training and predictions in your own process, with no server and no database."""

import logging
import tempfile
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.api import PredictRequest
from tutortrace.schemas.errors import NotFoundError, TutorTraceError
from tutortrace.schemas.records import Answer, Interaction, Item, merge_items
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.features.recent import shown_moments
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.similarity import SimilarityIndex
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.model.students.state import BELIEFS_ONLY, StudentState, advance, estimate

__all__ = ["Interaction", "Item", "LocalModel", "TutorTraceError", "train"]

log = logging.getLogger("tutortrace")


class LocalModel:
    def __init__(self, folder: str | PathLike[str] | Bundle, *, items: Iterable[Item] = ()) -> None:
        """`items` add to those of the bundle, or update them."""
        self._bundle = bundle = folder if isinstance(folder, Bundle) else Bundle.read(Path(folder))
        self.manifest = bundle.manifest
        self._model = LoadedBundle.load("", bundle)
        self._items = merge_items(bundle.items(), list(items))
        self._live = LiveModel(bundle.live_prior, list(self._items.values()))

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes the bundle, which `tutortrace models add` registers."""
        self._bundle.write(Path(folder))

    def predict(
        self,
        history: Iterable[Interaction],
        item_ids: list[str],
        *,
        at: int | str | None = None,
        group_id: str | None = None,
    ) -> list[float]:
        """What `POST /v1/predict` gives if these answers are all that the store holds.

        An answer without a timestamp is untimed, as in a file.
        """
        history = sorted(history, key=lambda answer: answer.timestamp or 0)
        if len({answer.student_id for answer in history}) > 1:
            raise TutorTraceError("The history holds answers of more than one student.")
        for moment in (m for a in history for m in (a.timestamp, a.shown_at) if m is not None):
            if reason := clock.implausibility(moment):
                raise TutorTraceError(f"A time in the history {reason}.")
        request = PredictRequest.model_validate(
            {"student_id": "-", "item_ids": item_ids, "at": at, "group_id": group_id}
        )
        network, moment = self._model.onnx_network, request.at or clock.now()
        answers = [StoredAnswer.of(Answer.of(answer)) for answer in history]
        model = self._live.private_copy(
            [*(answer.item_id for answer in answers), *request.item_ids]
        )
        answers = _learn(model, answers)
        state = advance(StudentState(), answers, model, BELIEFS_ONLY)
        live, state = estimate(state, model.rows.find(request.item_ids), model, moment, group_id)
        answers, probabilities = answers[: state.answers], np.empty(len(request.item_ids))
        shown = zip(answers, shown_moments(answers), strict=True)
        answers = [
            a._replace(shown_at=None if np.isnan(at) else int(at), group_id=None) for a, at in shown
        ]
        courses = [self._course(item_id) for item_id in request.item_ids]
        for course in set(courses):
            course_answers = [
                answer for answer in answers if self._course(answer.item_id) == course
            ]
            places = [place for place, other in enumerate(courses) if other == course]
            wanted = [request.item_ids[place] for place in places]
            probabilities[places] = network.predict(
                course_answers, wanted, self._items, at=moment, live=live[places]
            )
        return probabilities.tolist()

    def _course(self, item_id: str) -> str | None:
        return self._items[item_id].course if item_id in self._items else None

    def similar(self, item_id: str, k: int = 10) -> list[tuple[str, float]]:
        """The nearest items and their scores."""
        if not self._index.knows(item_id):
            raise NotFoundError(f"Nothing is known of the item {item_id!r}.", code="unknown_item")
        return self._index.nearest(item_id, k, None)[:k]

    @cached_property
    def _index(self) -> SimilarityIndex:
        return self._model.empty_index().updated(Catalogue().with_items(self._items.values()))


def train(answers: Any, items: Any = None, **settings: Any) -> LocalModel:
    """Does as `tutortrace train`. Each table is a path, or a pandas, Polars or Arrow data frame.

    The settings are those of `--config`, such as `preset="quick"` or `time_budget="5m"`.
    """
    from tutortrace.serving.files.options import ReadOptions
    from tutortrace.training import pipeline
    from tutortrace.training.data.sources import Sources
    from tutortrace.training.runtime.run import Run
    from tutortrace.training.settings import TrainSettings, normalised

    chosen, run = normalised(settings), Run()
    TrainSettings.resolve(chosen, answers=1)  # a mistake is told before long work
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        item_file = None if items is None else _as_file(items, folder / "items.parquet")
        sources = Sources(_as_file(answers, folder / "answers.parquet"), ReadOptions(), item_file)
        logs = sources.read(None, folder, chosen, log.warning)
        trained = pipeline.train_on(logs, chosen, folder, run, say=log.warning)
    assert trained
    return LocalModel(trained.bundle)


def _as_file(table: Any, file: Path) -> Path:
    if isinstance(table, str | PathLike):
        return Path(table)
    import duckdb

    try:
        with duckdb.connect() as db:
            db.register("frame", table).table("frame").write_parquet(str(file))
    except duckdb.Error as error:
        reason = str(error).partition("\n")[0]
        raise TutorTraceError(f"Give the {file.stem} as a path or a data frame: {reason}") from None
    return file


def _learn(model: LiveModel, answers: list[StoredAnswer]) -> list[StoredAnswer]:
    """Teaches the model as a store would, and returns the answers with their estimates."""
    if not answers:
        return []
    numbers = numbered([answer.item_id for answer in answers])
    history = History.of(answers, numbers)
    replay = LearningReplay.of(model, list(numbers), [history])
    history = replay.estimated(history)
    model.set_weight_evidence(replay.evidence(history).weights)
    packed = estimates.pack(history.estimates)
    return [a._replace(estimate=e) for a, e in zip(answers, packed, strict=True)]
