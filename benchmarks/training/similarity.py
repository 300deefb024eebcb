"""Item similarity: the paper's simulation, and real sets with their skills withheld."""

from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import normalize

from benchmarks.harness import report
from benchmarks.training.data import real
from tests.support.concepts import learn_concepts
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.inference.similarity import SimilarityIndex, VectorIndex
from tutortrace.training.data.split import Split, split_students
from tutortrace.training.data.stats import TrainingStats
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.fit import SimilaritySettings
from tutortrace.training.similarity.stage import ExportedSimilarity

NEAREST, ENOUGH_STUDENTS = 5, 30


def run(folder: Path) -> None:
    for students in (1, 5):
        auc, share = learn_concepts(students)
        report(f"simulation, {students} student(s): AUC", auc, least=0.99)
        report("  nearest neighbours of the true concept", share, least=0.95)
    for name in ("statics", "dbe_kt22"):
        logs = (
            Log(real(name) / file, folder / name / file, ReadOptions(), real(name) / "items.csv")
            for file in ("train.csv.gz", "test.csv.gz")
        )
        split = split_students(*logs)
        truth = split.test.log.catalogue(split.training.log.catalogue({}))
        withheld = {key: item.model_copy(update={"skills": None}) for key, item in truth.items()}
        _measure(f"{name}, skills given", split, truth, truth)
        _measure(f"{name}, skills withheld", split, withheld, truth)
        if any(item.text for item in truth.values()):
            texts = np.random.default_rng(0).permutation([item.text for item in truth.values()])
            shuffled = {
                key: item.model_copy(update={"text": text})
                for (key, item), text in zip(withheld.items(), texts.tolist(), strict=True)
            }
            _measure("  and the text shuffled", split, shuffled, truth)
            _shuffle_answers(split.training.log)
            _measure("  and the answers shuffled", split, withheld, truth)


def _shuffle_answers(log: AnswerTable) -> None:
    """Gives each row the item of another and a random outcome, so that behaviour says nothing."""
    log.db.execute(
        """UPDATE answers SET item = drawn.item, correct = hash(answers.position, 1) % 2 = 0
        FROM (SELECT item, row_number() OVER (ORDER BY hash(position)) - 1 AS row
            FROM answers) AS drawn
        WHERE answers.rowid = drawn.row"""
    )


def _measure(name: str, split: Split, known: dict[str, Item], truth: dict[str, Item]) -> None:
    """Reports the share of nearest items with a skill in common, for the whole and each part."""
    log, stats = split.training.log, TrainingStats.of(split.training, known)
    trained = ExportedSimilarity.train(split, stats, known, SimilaritySettings(), 0, Stage())
    aucs = {key: metrics.auc for key, metrics in trained.score(split.test, stats, known).items()}

    students = stats.statistics().items[stats.table["item"], 3]  # first attempts
    items = [known[log.item_ids[row]] for row in np.flatnonzero(students >= ENOUGH_STUDENTS)]
    skills = [set(truth[item.item_id].skills or ()) for item in items]
    shared = np.array([[a is not b and bool(a & b) for b in skills] for a in skills])

    def share(nearest: np.ndarray) -> float:
        return float(np.take_along_axis(shared, nearest, axis=1).mean())

    def served(index: SimilarityIndex) -> float:
        index, places = index.updated(catalogue), numbered([item.item_id for item in items])
        neighbours = (dict(index.nearest(item.item_id, NEAREST, None)) for item in items)
        hits = [
            shared[n, places[other]] for n, nearest in enumerate(neighbours) for other in nearest
        ]
        return sum(hits) / (NEAREST * len(items))

    def alone(vectors: np.ndarray) -> float:
        unit = normalize(vectors)
        return share(np.argsort(3 * np.eye(len(unit)) - unit @ unit.T)[:, :NEAREST])

    model, catalogue = trained.model, Catalogue().with_items(items)
    inputs = {key: torch.from_numpy(x) for key, x in model.lexicon.encode(items).items()}
    parts = {key: x.detach().numpy() for key, x in model.encoder.parts(inputs).items()}
    signals = {key: alone(x) for key, x in parts.items() if x.any()}
    if any(item.text or item.skills for item in items):
        signals["baseline"] = served(SimilarityIndex())
    whole = served(SimilarityIndex(VectorIndex(trained.encoder), model.text_share))
    listed = ", ".join(f"{key} {value:.3f}" for key, value in signals.items())
    shares = ", ".join(f"{key} {value:.2f}" for key, value in model.shares.items())
    report(f"{name}: neighbours", whole, f"AUC {aucs['Similarity network']:.3f}; shares: {shares}")
    goal = 0.02 if name.endswith("withheld") else None
    report("  above the best single signal", whole - max(signals.values()), listed, least=goal)
