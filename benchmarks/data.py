"""The real sets, found through TUTORTRACE_DATA."""

import os
from pathlib import Path
from typing import Any

from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split, split_students
from tutortrace.training.settings import TrainSettings

SETS = ("assist09", "statics", "ednet", "dbe_kt22")


def real(name: str) -> Path:
    """A folder with train.csv.gz, test.csv.gz and items.csv."""
    folder = Path(os.environ.get("TUTORTRACE_DATA", "."), name)
    if not folder.is_dir():
        raise FileNotFoundError(f"it needs {name}/ in the folder that TUTORTRACE_DATA names")
    return folder


def development(name: str, folder: Path) -> Split:
    """A split of the training file alone, so that no choice is steered by the test file."""
    data = real(name)
    return split_students(Log(data / "train.csv.gz", folder, ReadOptions(), data / "items.csv"))


def prepared(split: Split, folder: Path, **settings: Any) -> tuple[Dataset, TrainSettings]:
    catalogue = split.training.log.catalogue({})
    resolved = TrainSettings.resolve(settings, split.training.answers)
    cohorts, for_live = (split.training, split.validation), resolved.inputs == "all"
    return Dataset.prepare(*cohorts, catalogue, folder / "prepared", for_live=for_live), resolved
