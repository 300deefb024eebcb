"""Item similarity: two simulations, and real sets with their skills withheld."""

import csv
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real, with_test_file
from tests.support.concepts import learn_concepts
from tests.support.operations import simulate
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.similarity import SimilarityIndex
from tutortrace.training.data.split import Split, split_students
from tutortrace.training.data.stats import TrainingStats
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.fit import SimilaritySettings
from tutortrace.training.similarity.stage import ExportedSimilarity

NEAREST, ENOUGH_STUDENTS = 5, 30

Truth = dict[str, set[str]]  # what each item's neighbours should have one of


def run(folder: Path) -> None:
    for students in (1, 5):
        auc, share = learn_concepts(students)
        report(f"the paper's simulation, {students} student(s): AUC", auc, least=0.99)
        report("  nearest neighbours of the true concept", share, least=0.95)
    _operations(folder)
    for name in ("statics", "dbe_kt22"):
        _real_set(name, with_test_file(name, folder / name))

    with (real("bank") / "algebra.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    bank = [Item(item_id=row["item_id"], text=row["text"]) for row in rows]
    truth = {row["item_id"]: {*row["skills"].split(";")} for row in rows}
    report("algebra, no answers: neighbours", _neighbours(SimilarityIndex(), bank, truth))


def _operations(folder: Path) -> None:
    items, students = simulate(students=1000, each=50)
    with (folder / "operations.csv").open("w") as file:
        file.write("student_id,item_id,correct\n")
        for number, student in enumerate(students):
            answers = zip(student.item, student.correct, strict=True)
            file.writelines(f"{number},{items[i].item_id},{right:.0f}\n" for i, right in answers)
    split = split_students(Log(folder / "operations.csv", folder / "operations", ReadOptions()))
    known = {item.item_id: item for item in items}
    truth = {item.item_id: {str((item.features or {})["operation"])} for item in items}
    _measure("four operations in five scenes", split, known, truth, least=0.9)


def _real_set(name: str, split: Split) -> None:
    given = split.test.log.catalogue(split.training.log.catalogue({}))
    truth = {key: set(item.skills or ()) for key, item in given.items()}
    withheld = {key: item.model_copy(update={"skills": None}) for key, item in given.items()}
    _measure(f"{name}, skills given", split, given, truth)
    _measure(f"{name}, skills withheld", split, withheld, truth)
    if any(item.text for item in given.values()):
        texts = np.random.default_rng(0).permutation([item.text for item in given.values()])
        shuffled = {
            key: item.model_copy(update={"text": text})
            for (key, item), text in zip(withheld.items(), texts.tolist(), strict=True)
        }
        _measure("  and the text shuffled", split, shuffled, truth)
    for how, key in (("for each student", "position"), ("alike for all", "item")):
        _shuffle_order(split.training.log, key)
        _measure(f"  and the order shuffled {how}", split, withheld, truth)


def _shuffle_order(log: AnswerTable, key: str) -> None:
    log.db.execute(
        f"""CREATE OR REPLACE TABLE answers AS
        FROM answers ORDER BY student, hash({key}), position"""
    )


def _measure(
    name: str, split: Split, known: dict[str, Item], truth: Truth, least: float | None = None
) -> None:
    log, stats = split.training.log, TrainingStats.of(split.training, known)
    began = time.process_time()
    trained = ExportedSimilarity.train(split, stats, known, SimilaritySettings(), 0, Stage())
    seconds = time.process_time() - began
    auc = trained.score(split.test, stats, known)["Similarity network"].auc

    students = stats.statistics().items[stats.table["item"], 3]  # first attempts
    items = [known[log.item_ids[row]] for row in np.flatnonzero(students >= ENOUGH_STUDENTS)]
    index = SimilarityIndex.trained(trained.encoder, trained.model.weights)
    whole, baseline = (_neighbours(i, items, truth) for i in (index, SimilarityIndex()))
    detail = f"baseline {baseline:.3f}, AUC {auc:.3f}, {seconds:.1f} s of CPU"
    report(f"{name}: neighbours", whole, detail, least=least)


def _neighbours(index: SimilarityIndex, items: list[Item], truth: Truth) -> float:
    """Returns the share of the items' nearest that are right. One that is missing is wrong."""
    index = index.updated(Catalogue().with_items(items))
    right = sum(
        bool(truth[item.item_id] & truth[other])
        for item in items
        for other, _ in index.nearest(item.item_id, NEAREST, None)
    )
    return right / (NEAREST * len(items))
