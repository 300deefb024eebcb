"""Bundles of the sizes that the serving benchmarks time. Weights do not change the speed."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tutortrace.schemas.inputs import PAPER_LAGS, SUCCESSORS, Input
from tutortrace.schemas.records import Answer
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.bundle import NETWORK, Bundle
from tutortrace.training import pipeline
from tutortrace.training.data import simulation
from tutortrace.training.data.split import split_students
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network, count_parameters
from tutortrace.training.enas.space import Space
from tutortrace.training.plan import Plan
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings

PRESETS = ("paper", "standard")
ITEM_IDS = [f"sim-item-{number}" for number in range(1000)]
FULL_WINDOW = 149  # answers, of which a prediction attends to the last 99
OPENING = 1_700_000_000_000


@cache
def _trained() -> Bundle:
    brief = {
        "preset": "quick",
        "report": False,
        "supernet": {"steps": 2},
        "search": {"evaluations": 1},
        "finetune": {"steps": 2},
        "similarity": {"steps": 2, "widths": [32]},
    }
    with TemporaryDirectory() as name:
        folder = Path(name)
        simulation.simulate(folder, students=100, answers=200, items=len(ITEM_IDS), seed=0)
        answers, items = folder / simulation.ANSWERS_FILE, folder / simulation.ITEMS_FILE
        split = split_students(Log(answers, folder / "log", ReadOptions(), items))
        settings = TrainSettings.resolve(brief, split.training.answers)
        trained = pipeline.train(Plan.of(split, settings), settings, folder / "prepared", Run())
    assert trained
    return trained.bundle


@cache
def sized(preset: str) -> Bundle:
    """The preset's first seed, with as many members as are served."""
    base, settings = _trained(), TrainSettings.resolve({"preset": preset}, 200_000)
    usable = [name for name in Input if name not in SUCCESSORS]
    inputs = [name for name in usable if settings.inputs == "all" or name.spec.in_paper]
    inputs = [name for name in inputs if settings.inputs == "paper" or name not in PAPER_LAGS]
    design = Space.full(tuple(inputs), settings.network, settings.inputs == "all").seeds()[0]
    config, count = settings.network.at_width(design.width), settings.finetune.members
    members = [Network(Space.of(design), config, base.vocabulary) for _ in range(count)]
    changes = {
        "architecture": design,
        "features": design.inputs,
        "window": settings.network.window,
        "parameters": sum(map(count_parameters, members)),
    }
    contents = base.contents | {NETWORK: export(members, design)}
    return Bundle.of(base.manifest.model_copy(update=changes), contents)


def history(count: int, seed: int = 0, item_ids: Sequence[str] = ITEM_IDS) -> list[Answer]:
    draws = np.random.default_rng(seed).integers(2**30, size=count).tolist()
    return [
        Answer(item_ids[draw % len(item_ids)], draw % 3 > 0, None, OPENING + 60_000 * row, 20_000)
        for row, draw in enumerate(draws)
    ]
