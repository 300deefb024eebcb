"""The service on CUDA beside the CPU: equal predictions, and turns a second. It needs a GPU."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import models, throughput
from benchmarks.harness import medians, report
from benchmarks.service import Running, serving
from tutortrace.schemas import clock
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.inference import session
from tutortrace.serving.inference.batching import ROWS, Batcher
from tutortrace.serving.inference.bundle import STEP, Bundle
from tutortrace.serving.inference.doctor import TOLERANCE
from tutortrace.serving.inference.network import OnnxNetwork, StudentState
from tutortrace.serving.inference.stepping import StepSession


def run(folder: Path) -> None:
    try:
        session.require(Device.CUDA)
    except TutorTraceError:
        raise FileNotFoundError("it needs a GPU that onnxruntime can use") from None
    at = clock.now()
    for preset in models.PRESETS:
        found = []
        for device in ("cpu", "cuda"):
            with serving(
                folder / preset / device, preset, throughput.STUDENTS, "", device
            ) as worker:
                found.append(_predictions(worker, at))
                throughput.measure(f"{preset}, {device}", worker)
        report(f"{preset}: largest difference", np.abs(found[0] - found[1]).max(), most=TOLERANCE)
    _state_on_device(models.sized("paper"), Device.CUDA)


def _state_on_device(bundle: Bundle, device: Device) -> None:
    """Times the two ways to serve many students: whole windows together, or one step each.

    The step has every advantage: its inputs are on the device already, and its outputs stay there.
    """
    network, items = OnnxNetwork.of(bundle, device), bundle.items()
    state = network.extend(StudentState(), models.history(models.FULL_WINDOW), items)
    row = network.row(state.answers, state.past, models.ITEM_IDS[:50], items, clock.now())
    step = StepSession(bundle.contents[STEP], device)
    inputs = {name: x if name == "cut" else x[:, row.cut - 1 :] for name, x in row.alone().items()}
    for name, width in step.past_widths().items():
        inputs[name] = np.zeros((row.cut - 1, width), np.float32)
    runtime = step._session
    binding = runtime.io_binding()
    for name, values in inputs.items():
        binding.bind_ortvalue_input(
            name, session.onnxruntime.OrtValue.ortvalue_from_numpy(values, device.value)
        )
    for output in runtime.get_outputs():
        binding.bind_output(output.name, device.value)

    def one_step() -> None:
        runtime.run_with_iobinding(binding)
        binding.synchronize_outputs()

    together = partial(Batcher(network.session, network.window), [row] * ROWS[-1])
    stepped, batch = medians(one_step, together)
    detail = f"{stepped:.2f} and {batch / ROWS[-1]:.2f} ms a student"
    name = f"paper: a step with state on the device / a window among {ROWS[-1]}"
    report(name, stepped / (batch / ROWS[-1]), detail)


def _predictions(worker: Running, at: int) -> np.ndarray:
    asked = {"item_ids": models.ITEM_IDS[:50], "at": at}
    requests = [{"student_id": name, **asked} for name in list(throughput.STUDENTS)[:100]]
    results = json.loads(worker.caller().post("predict/batch", requests=requests))["results"]
    return np.array([[p["probability"] for p in result["predictions"]] for result in results])
