"""The tokens that a network trains on: written once, memory-mapped, and shared among ranks."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import Vocabulary
from tutortrace.serving.model.features.windows import TokenisedLog

LAYOUTS = "layouts.json"  # each array's type, and the shape of a row


@dataclass(frozen=True, kw_only=True)
class TokenisedData:
    """All that the supernet, the search and fine-tuning read."""

    folder: Path
    vocabulary: Vocabulary
    fingerprint: str
    validated: np.ndarray | None  # which validation answers are scored, if not all

    @cached_property
    def training(self) -> TokenisedLog:
        return _mapped(self.folder / "training")

    @cached_property
    def validation(self) -> TokenisedLog:
        return _mapped(self.folder / "validation")

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(self.training.tokens)


def write_tokens(
    logs: Iterable[TokenisedLog], folder: Path, skills: int, digest: "hashlib._Hash"
) -> None:
    """Appends each log's arrays to a file apiece."""
    folder.mkdir(parents=True)
    layouts, answers, tokens = {}, 0, 0
    for log in logs:
        arrays: dict[str, np.ndarray] = {
            **{str(name): values for name, values in log.tokens.items()},
            "history_token": log.history_token + tokens,
            "candidate_token": log.candidate_token + tokens,
            "cut": log.cut + answers,
            "student_start": log.student_start + answers,
            "correct": log.correct,
            "own_credit": log.credit,  # the input `credit` is the previous answer's
        }
        for name, values in arrays.items():
            digest.update(values.tobytes())
            if name == Input.SKILLS:
                values = np.pad(values, [(0, 0), (0, skills - values.shape[1])])
            with (folder / name).open("ab") as file:
                values.tofile(file)
            layouts[name] = values.dtype.str, values.shape[1:]
        answers += len(log)
        tokens += len(log.tokens[Input.ITEM])
    (folder / LAYOUTS).write_text(json.dumps(layouts))


def _mapped(folder: Path) -> TokenisedLog:
    mapped = {
        name: np.asarray(np.memmap(folder / name, dtype, "r")).reshape(-1, *shape)
        for name, (dtype, shape) in json.loads((folder / LAYOUTS).read_text()).items()
    }
    inputs = {name: mapped.pop(name) for name in Input if name in mapped}
    return TokenisedLog(tokens=inputs, credit=mapped.pop("own_credit"), **mapped)
