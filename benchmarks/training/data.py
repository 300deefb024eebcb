"""The real sets, found through TUTORTRACE_DATA."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.metrics import MetricsCalculator
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split, split_students
from tutortrace.training.settings import TrainSettings

SETS = ("assist09", "statics", "ednet", "dbe_kt22")
BY_TIME = ("by_time/algebra05", "by_time/forget_se", "by_time/ednet")
RESAMPLES = 200


def real(name: str) -> Path:
    """A folder with train.csv.gz, test.csv.gz and items.csv."""
    folder = Path(os.environ.get("TUTORTRACE_DATA", "."), name)
    if not folder.is_dir():
        raise FileNotFoundError(f"it needs {name}/ in the folder that TUTORTRACE_DATA names")
    return folder


def development(name: str, folder: Path) -> Split:
    """A split of the training file alone, so that no choice is steered by the test file."""
    data = real(name)
    log = data / ("past.csv.gz" if name in BY_TIME else "train.csv.gz")
    return split_students(Log(log, folder, ReadOptions(), data / "items.csv"))


def with_test_file(name: str, folder: Path) -> Split:
    data = real(name)
    training, test = (
        Log(data / f"{part}.csv.gz", folder / part, ReadOptions(), data / "items.csv")
        for part in ("train", "test")
    )
    return split_students(training, test)


def prepared(split: Split, folder: Path, **settings: Any) -> tuple[Dataset, TrainSettings]:
    catalogue = split.training.log.catalogue({})
    resolved = TrainSettings.resolve(settings, split.training.answers)
    cohorts, for_live = (split.training, split.validation), resolved.inputs == "all"
    return Dataset.prepare(*cohorts, catalogue, folder / "prepared", for_live=for_live), resolved


def resampled_aucs(scored: Scored) -> np.ndarray:
    """Returns the AUC in draws of students, which are the same for every model."""
    student = np.unique(scored.student, return_inverse=True)[1]
    count, calculator = student.max() + 1, MetricsCalculator(scored.correct, scored.probability)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.array([calculator.measure(weights[student]).auc for weights in draws], float)
