"""Goes on training an earlier model's networks on today's answers."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.arrays import read_arrays
from tutortrace.serving.model.features.items import FIRST, MISSING, Vocabulary
from tutortrace.serving.model.inference.bundle import WEIGHTS, Bundle
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.finetune import FineTuneConfig
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.supernet import Weights
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult

WARMUP_STEPS = 20


def pack_weights(model: Ensemble) -> bytes:
    arrays: dict[str, Any] = {
        f"{number}/{name}": weight.cpu().numpy()
        for number, member in enumerate(model.members)
        for name, weight in member.state_dict().items()
    }
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def inherited_weights(parent: Bundle, vocabulary: Vocabulary) -> list[Weights]:
    """Returns each member's weights, with the rows of its tables at their values' new codes.

    A value that had no row of its own starts from the unknown one's, which it was served with.
    """
    members: dict[str, Weights] = {}
    for key, array in read_arrays(parent.contents[WEIGHTS]).items():
        number, _, name = key.partition("/")
        members.setdefault(number, {})[name] = torch.from_numpy(array.copy())
    codes, statistics = dict(parent.vocabulary.codes), parent.statistics
    has_id = statistics.items[:, 0] >= statistics.least_answers
    codes[Input.ITEM] = {item_id: c for item_id, c in codes[Input.ITEM].items() if has_id[c]}
    for name, values in vocabulary.values.items():
        rows = [*range(FIRST), *(codes[name].get(value, MISSING) for value in values)]
        for weights in members.values():
            if (table := f"embeddings.{name}.table") in weights:
                weights[table] = weights[table][rows]
    return list(members.values())


def refresh(
    components: Components,
    architecture: Architecture,
    members: Sequence[Weights],
    finetune: FineTuneConfig,
    epochs: int,
    stage: Stage,
) -> tuple[Ensemble, list[FitResult]]:
    """A member keeps the weights that it came with, unless training does better on validation."""
    steps = finetune.steps and math.ceil(finetune.steps / len(members))
    changes = {"epochs": epochs, "steps": steps, "warmup": WARMUP_STEPS}
    config, saved = finetune.model_copy(update=changes), stage.restore()
    runs = [FitResult(**run) for run in saved.get("runs", [])]
    for weights in members[len(runs) :]:
        network = components.networks.standalone(architecture, weights)
        trainer = components.trainer(network, architecture, config, len(runs))
        stage.record(run=trainer.run, **trainer.check())
        progress = {"runs": [vars(run) for run in runs]}
        runs.append(
            trainer.fit(stage, saved, progress, lambda done: (len(runs) + done) / len(members))
        )
        saved = {"runs": [vars(run) for run in runs]}
        stage.save(saved)
    networks = [components.networks.standalone(architecture, run.weights) for run in runs]
    return Ensemble(architecture, networks), runs
