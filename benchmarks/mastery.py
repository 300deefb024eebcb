"""Mastery on real students whom the model has not seen, just before and after an answer."""

from pathlib import Path

import numpy as np

from benchmarks.data import development
from benchmarks.harness import report
from tutortrace.schemas.records import Answer
from tutortrace.serving.inference.metrics import measure
from tutortrace.serving.inference.network import OnnxNetwork, StudentState
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.training import pipeline
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings

SAMPLED = 5000  # answers of each set


def run(folder: Path) -> None:
    for name in ("assist09", "dbe_kt22"):
        _measure(name, folder / name)


def _measure(name: str, folder: Path) -> None:
    split = development(name, folder)
    settings = TrainSettings.resolve({"preset": "quick"}, split.training.answers)
    bundle = pipeline.train(split, settings, folder / "prepared", Run())
    assert bundle
    onnx_network, items, log = OnnxNetwork.of(bundle), bundle.items(), split.test.log
    index = CatalogueIndex.of(CatalogueSnapshot(1, items))

    def level(state: StudentState, skill: str, at: int) -> float:
        item_ids = index.ids(index.representatives([skill]).rows)
        return float(onnx_network.predict(state, item_ids, items, at=at).mean())

    random, rows = np.random.default_rng(0), []
    query = f"SELECT {', '.join(Answer._fields)} FROM answers WHERE student = ? ORDER BY rowid"
    for student in split.test.students.tolist():
        answers = [*map(Answer._make, log.db.execute(query, [student]).fetchall())]
        state, done = StudentState(), 0
        for row in np.flatnonzero(random.random(len(answers)) < SAMPLED / split.test.answers):
            answer = answers[row]
            if not (skills := items[answer.item_id].skills):
                continue
            skill, at = skills[random.integers(len(skills))], answer.timestamp or 0
            state, done = onnx_network.extend(state, answers[done:row], items), row
            past = [a.correct for a in answers[:row] if skill in (items[a.item_id].skills or ())]
            share = (sum(past) + 1) / (len(past) + 2)
            after = level(onnx_network.extend(state, [answer], items), skill, at)
            rows.append([answer.correct, share, level(state, skill, at), after])
    correct, share, before, after = np.array(rows).T
    rival = measure(correct, share).auc or 0
    detail = f"the running share: {rival:.4f}; {len(rows):,} answers"
    auc = measure(correct, before).auc or 0
    report(f"{name}: AUC of mastery for the next answer", auc, detail, least=round(rival, 4))
    for outcome, change in (("right", 1), ("wrong", -1)):
        moved = (after - before)[correct == (change > 0)]
        words = f"{'rises' if change > 0 else 'falls'} after a {outcome} answer"
        report(f"  share in which it {words}", (moved * change > 0).mean(), f"{moved.mean():+.3f}")
