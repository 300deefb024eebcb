"""The live model: its first day, partial credit, and one student's influence (real data)."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions, TimeUnit
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.live.evidence import WeightEvidence
from tutortrace.serving.model.live.kernels.evidence import WEIGHTS
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.model.live.replay import FrozenReplay, LearningReplay
from tutortrace.serving.model.live.weight_prior import FLAT_PRIOR, first_day_prior
from tutortrace.training.data import simulation

LOGS = {
    **dict.fromkeys(("assist09", "statics", "ednet", "dbe_kt22"), "train.csv.gz"),
    "assist17_all": "train.csv.gz",
    "by_time/algebra05": "past.csv.gz",
    "by_time/forget_se": "past.csv.gz",
    "raw": "riiid.zip",
}
LAUNCHES, STUDENTS, ANSWERS = 20, 25, 60
SENSELESS = 10_000  # answers
FLAT = LivePrior(weights=FLAT_PRIOR, is_legacy=True)


class Course(NamedTuple):
    item_ids: list[str]
    items: list[Item]
    history: History

    @classmethod
    def of(cls, log: Log) -> "Course":
        history = log.history(np.arange(len(log.student_ids))).with_ties_grouped()
        return cls(log.item_ids, list(log.catalogue({}).values()), history)

    def replayed(self, prior: LivePrior) -> tuple[History, LiveModel]:
        model = LiveModel(prior, self.items)
        replay = LearningReplay.of(model, self.item_ids, [self.history])
        history = replay.estimated(self.history)
        model.set_weight_evidence(replay.evidence(history).weights)
        return history, model

    def metrics(self, prior: LivePrior) -> Metrics:
        history, _ = self.replayed(prior)
        return measure(history.correct, estimates.probability(history.estimates), history.credit)

    def launch(self, random: np.random.Generator) -> "Course":
        """Returns the first answers of a few students who gave enough, or else gave most."""
        history = self.history
        students, sizes = np.unique(history.student, return_counts=True)
        enough = min(ANSWERS, np.sort(sizes)[-STUDENTS])
        chosen = random.choice(students[sizes >= enough], STUDENTS, replace=False)
        is_early = np.arange(len(history)) - history.student_starts() < ANSWERS
        history = history[np.isin(history.student, chosen) & is_early]
        rows, item = np.unique(history.item, return_inverse=True)
        numbers = numbered([self.item_ids[row] for row in rows])
        items = [one for one in self.items if one.item_id in numbers]
        return Course(list(numbers), items, replace(history, item=item))


def run(folder: Path) -> None:
    _first_day(folder)
    _partial_credit(folder / "credit")
    _senseless_answers(folder / "school")


def mean_weights(logs: list[WeightEvidence]) -> np.ndarray:
    """Each log's weights are taken as drawn around the mean, and that around 0, by one variance."""
    mean = np.zeros(WEIGHTS)
    for _ in range(100):  # expectation maximisation
        prior = first_day_prior(mean)
        mean = np.sum([log.weights(prior)[:WEIGHTS] for log in logs], axis=0) / (len(logs) + 1)
    return mean


def _first_day(folder: Path) -> None:
    courses = {}
    for name, file in LOGS.items():
        items = None if name == "raw" else real(name) / "items.csv"
        courses[name] = Course.of(Log(real(name) / file, folder / name, ReadOptions(), items))
    evidence = {name: course.replayed(FLAT)[1].weight_evidence for name, course in courses.items()}
    print("The means of all logs:", mean_weights(list(evidence.values())).round(2).tolist())
    gains = []
    for name, course in courses.items():
        others = mean_weights([sums for other, sums in evidence.items() if other != name])
        priors, random = (
            (FLAT, LivePrior(weights=first_day_prior(others))),
            np.random.default_rng(0),
        )
        launches = (course.launch(random) for _ in range(LAUNCHES))
        flat, ours = np.mean([[one.metrics(p).auc or 0.5 for p in priors] for one in launches], 0)
        gains.append(ours - flat)
        report(f"{name}: AUC that a launch gains", ours - flat, f"from {flat:.4f}")
    report("  on average", float(np.mean(gains)), least=0.004)


def _partial_credit(folder: Path) -> None:
    columns = {"item_id": "qid", "skills": "sequence_id", "timestamp": "log_id"}
    options = ReadOptions(columns=columns, time_unit=TimeUnit("s"))
    course = Course.of(Log(real("raw") / "forget_se.csv", folder, options))
    credit, is_partial = course.history.credit, course.history.credit % 1 > 0
    by_outcome = course._replace(history=replace(course.history, credit=course.history.correct))
    for label, learned in (("right or wrong", by_outcome), ("credit", course)):
        predicted = estimates.probability(learned.replayed(LivePrior())[0].estimates)
        errors, auc = (predicted - credit) ** 2, measure(course.history.correct, predicted).auc
        detail = f"{errors[is_partial].mean():.4f} on {is_partial.sum()} partial; AUC {auc:.4f}"
        report(f"forget_se: squared error of marks, learning {label}", errors.mean(), detail)


def _senseless_answers(folder: Path) -> None:
    """One more student alternates between right and wrong, on ids of their own."""
    simulation.simulate(folder, students=280, answers=180, items=120, seed=0)
    files = folder / simulation.ANSWERS_FILE, folder / simulation.ITEMS_FILE
    school = Course.of(Log(files[0], folder / "log", ReadOptions(), files[1]))
    item_ids = [*school.item_ids, *(f"mine-{n}" for n in range(SENSELESS))]
    history, end = school.history, int(school.history.timestamp.max())
    answers = [Answer(f"mine-{n}", n % 2 == 0, None, end + 1000 * n) for n in range(SENSELESS)]
    both = History.joined([history, History.of(answers, numbered(item_ids))])
    student = np.append(history.student, np.full(SENSELESS, history.student[-1] + 1))
    spoiled = Course(item_ids, school.items, replace(both, student=student))
    for label, prior in (("without the bound", FLAT), ("with it", LivePrior())):
        replays = (
            FrozenReplay.of(c.replayed(prior)[1], school.item_ids) for c in (school, spoiled)
        )
        before, after = (estimates.probability(r.estimated(history).estimates) for r in replays)
        moved = np.abs(after - before)
        report(
            f"Senseless answers move predictions, {label}",
            moved.mean(),
            f"at most {moved.max():.3f}",
        )
