"""The service on CUDA beside the CPU: equal predictions, and turns a second. It needs a GPU."""

import json
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.serving import models, turns
from benchmarks.serving.service import Running, serving
from tests.support.commands import Site
from tutortrace.schemas import clock
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference import session
from tutortrace.serving.model.inference.session import TOLERANCE

SECONDS = 5.0


def run(folder: Path) -> None:
    try:
        session.require(Device.CUDA)
    except TutorTraceError:
        raise FileNotFoundError("it needs a GPU that onnxruntime can use") from None
    at = clock.now()
    for preset in models.PRESETS:
        predictions = []
        for device in ("cpu", "cuda"):
            site = Site(folder / preset / device)
            with serving(site, models.sized(preset), turns.STUDENTS, device) as worker:
                predictions.append(_predictions(worker, at))
                for clients in (1, 16):
                    durations = worker.tutor(clients, SECONDS)
                    name = f"{preset}, {device}, {clients} at once: turns a second"
                    report(name, len(durations) / SECONDS)
        report(f"{preset}: largest difference", np.ptp(predictions, axis=0).max(), most=TOLERANCE)


def _predictions(worker: Running, at: int) -> np.ndarray:
    asked = {"item_ids": models.ITEM_IDS[:50], "at": at}
    requests = [{"student_id": name, **asked} for name in worker.students[:100]]
    results = json.loads(worker.caller().post("predict/batch", requests=requests))["results"]
    return np.array([[p["probability"] for p in result["predictions"]] for result in results])
