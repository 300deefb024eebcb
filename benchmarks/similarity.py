"""Item similarity: the paper's simulation, and real sets with their skills withheld."""

from pathlib import Path

import numpy as np

from benchmarks.data import real
from benchmarks.harness import report
from tests.support.concepts import learn_concepts
from tutortrace.serving.files.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.data.split import Split, split_students
from tutortrace.training.data.stats import TrainingStats
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.fit import SimilaritySettings
from tutortrace.training.similarity.stage import ExportedSimilarity

GOALS = {"statics": (0.35, 0.83), "dbe_kt22": (0.53, 0.812)}  # neighbours, AUC
NEAREST, ENOUGH_STUDENTS = 5, 30


def run(folder: Path) -> None:
    for students in (1, 5):
        auc, share = learn_concepts(students)
        report(f"simulation, {students} student(s): AUC", auc, least=0.99)
        report("  nearest neighbours of the true concept", share, least=0.95)
    for name, (least_share, least_auc) in GOALS.items():
        logs = (
            Log(real(name) / file, folder / name / file, ReadOptions(), real(name) / "items.csv")
            for file in ("train.csv.gz", "test.csv.gz")
        )
        split = split_students(*logs)
        share, _, auc = measure(split, withheld=True)
        report(f"{name}, skills withheld: neighbours", share, least=least_share)
        report("  AUC", auc, least=least_auc)
        share, best, auc = measure(split, withheld=False)
        detail = f"rare skills allow {best:.4f} at most; AUC {auc:.4f}"
        report(f"{name}, skills given: neighbours", share, detail)


def measure(split: Split, *, withheld: bool) -> tuple[float, float, float]:
    """The share of nearest items with a skill in common, its ceiling, and the leave-one-out AUC."""
    log = split.training.log
    truth = split.test.log.catalogue(log.catalogue({}))
    blank = {"skills": None} if withheld else {}
    known = {item_id: item.model_copy(update=blank) for item_id, item in truth.items()}
    stats = TrainingStats.of(split.training, known)
    trained = ExportedSimilarity.train(split, stats, known, SimilaritySettings(), 0, Stage())
    auc = trained.score(split.test, stats, known)["Similarity network"].auc or 0

    students = stats.statistics().items[stats.table["item"], 3]  # first attempts
    item_ids = [log.item_ids[row] for row in np.flatnonzero(students >= ENOUGH_STUDENTS)]
    vectors = trained.encoder([known[item_id] for item_id in item_ids])
    skills = [set(truth[item_id].skills or ()) for item_id in item_ids]
    shared = np.array([[a is not b and bool(a & b) for b in skills] for a in skills])
    nearest = np.argsort(2 * np.eye(len(skills)) - vectors @ vectors.T)[:, :NEAREST]
    ceiling = np.minimum(shared.sum(axis=1), NEAREST).mean() / NEAREST
    return np.take_along_axis(shared, nearest, axis=1).mean(), ceiling, auc
