"""What a refresh spends on reading the store, preparing and the gate, at 1 and 10 million answers.

`python -m benchmarks.training.nightly HOME` measures an SQLite store that exists.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import megabytes, report
from tests.support.commands import Site
from tutortrace import local
from tutortrace.serving.files.logs.snapshot import Snapshot, save_copy
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.warming import warm_kernels
from tutortrace.serving.service.evaluation.trial import run_trial
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database
from tutortrace.training.data import simulation
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import split_students
from tutortrace.training.plan import Plan
from tutortrace.training.settings import TrainSettings

ANSWERS, ITEMS = 100, 2000  # of a student, and in the course


def small_model(folder: Path) -> Bundle:
    """A network's cost does not depend on how well it is trained."""
    simulation.simulate(folder, students=100, answers=ANSWERS, items=ITEMS, seed=1)
    brief = {"supernet": {"steps": 1}, "finetune": {"steps": 1}, "similarity": {"steps": 1}}
    files = folder / simulation.ANSWERS_FILE, folder / simulation.ITEMS_FILE
    local.train(*files, report=False, search={"evaluations": 1}, **brief).save(folder / "model")
    return Bundle.read(folder / "model")


def measure(home: Path, model: Bundle, folder: Path) -> dict[str, float]:
    """Returns each step's seconds of CPU for a million answers."""
    costs = {}

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        began = time.process_time()
        yield
        costs[step] = (seconds := time.process_time() - began) / len(log) * 1e6
        peak = f"peak {megabytes(os.getpid(), 'VmHWM'):,.0f} MB"
        report(f"{step}, {len(log):,} answers: seconds of CPU", seconds, peak)

    warm_kernels()
    with timed("read"):
        log = Snapshot.of_store(Database.open(Settings(home=home)), folder / "log")
        save_copy(log, folder / "copy")
    with timed("prepare"):
        plan = Plan.of(split_students(log), TrainSettings.resolve({}, len(log)), model)
        cohorts, catalogue = (plan.training, plan.validation), log.catalogue({})
        options = {"by_time": plan.by_time, "later_from": plan.later_from}
        dataset = Dataset.prepare(
            *cohorts, catalogue, folder / "tokens", plan.fitted_until, **options
        )
    with timed("gate"):
        models = {"new": model, "serving": model, "baseline": None}
        trial = run_trial(models, log, catalogue, baseline_replay=dataset.live.replay)
        assert trial and not trial.comparison("new", "serving").is_worse
    return costs


def run(folder: Path) -> None:
    model, costs = small_model(folder / "small"), []
    for millions in (1, 10):
        course, students = folder / str(millions), millions * 10**6 // ANSWERS
        simulation.simulate(course, students=students, answers=ANSWERS, items=ITEMS, seed=0)
        files = course / simulation.ANSWERS_FILE, "--items", course / simulation.ITEMS_FILE
        Site(course / "home").run("import", *files)
        costs.append(measure(course / "home", model, course))
    for step, small in costs[0].items():
        report(
            f"{step}: an answer's cost at 10 million over that at 1", costs[1][step] / small, most=1
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1]), small_model(Path(scratch, "small")), Path(scratch))
