"""The service on CUDA beside the CPU: equal predictions, and turns a second. It needs a GPU."""

import json
from pathlib import Path

import numpy as np

from benchmarks import models, turns
from benchmarks.harness import report
from benchmarks.service import Running, serving
from tutortrace.schemas import clock
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference import session
from tutortrace.serving.model.inference.doctor import TOLERANCE

SECONDS = 5.0


def run(folder: Path) -> None:
    try:
        session.require(Device.CUDA)
    except TutorTraceError:
        raise FileNotFoundError("it needs a GPU that onnxruntime can use") from None
    at = clock.now()
    students = {name: models.history(100, seed) for seed, name in enumerate(turns.STUDENTS)}
    for preset in models.PRESETS:
        found = []
        for device in ("cpu", "cuda"):
            with serving(folder / preset / device, preset, students, "", device) as worker:
                found.append(_predictions(worker, at))
                for clients in (1, 16):
                    taken = worker.tutor(turns.STUDENTS, models.ITEM_IDS, clients, SECONDS)
                    name = f"{preset}, {device}, {clients} at once: turns a second"
                    report(name, len(taken) / SECONDS)
        report(f"{preset}: largest difference", np.abs(found[0] - found[1]).max(), most=TOLERANCE)


def _predictions(worker: Running, at: int) -> np.ndarray:
    asked = {"item_ids": models.ITEM_IDS[:50], "at": at}
    requests = [{"student_id": name, **asked} for name in turns.STUDENTS[:100]]
    results = json.loads(worker.caller().post("predict/batch", requests=requests))["results"]
    return np.array([[p["probability"] for p in result["predictions"]] for result in results])
