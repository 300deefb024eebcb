"""An onnxruntime session, on the device that it really got."""

import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TypeVar

import numpy as np
import onnxruntime

from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference import cards

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# cuDNN's default search re-tunes on every new shape, and TF32 would move probabilities by 1e-3.
CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
TOLERANCE = 1e-4  # by which a probability may differ between two devices
# More calls at once than there are cores would end no sooner, and each holds megabytes.
CALLS = max(2, os.cpu_count() or 1)
_CALLING = threading.Semaphore(CALLS)

T = TypeVar("T")
log = logging.getLogger("tutortrace")


def _session(
    model: bytes, device: Device, threads: int, **entries: str
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    for name, value in ({"intra_op.allow_spinning": "0"} | entries).items():
        options.add_session_config_entry(f"session.{name}", value)
    providers: list[object] = [CPU]
    if may_use_gpu(device):
        with redirect_stdout(sys.stderr):  # it prints its complaints where results go
            onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, CUDA_OPTIONS))
    else:
        # These keep the largest call's memory and a plan for every shape, and are no quicker.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    # Its own fallback prints the cause on standard output and hides it from the caller.
    session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
    session._model_bytes = None  # a second copy of the weights, which only that fallback reads
    return session


class OnnxSession:
    failure: str | None = None  # why it has left its card

    def __init__(self, model: bytes, device: Device = Device.CPU, threads: int = 1) -> None:
        self._session = _session(model, device, threads)
        # Asked for CUDA and unable to use it, onnxruntime carries on with the CPU.
        self.provider: str = self._session.get_providers()[0]
        self.device = Device.CUDA if self.provider == CUDA else Device.CPU
        if device is Device.CUDA and self.device is not Device.CUDA:
            raise no_cuda()
        self._outputs = [self._session.get_outputs()[0].name]
        self._bound: dict[tuple[Any, ...], tuple[Any, dict[str, Any]]] = {}
        self._binding = threading.Lock()

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        with _CALLING:
            return self._session.run(self._outputs, inputs)[0]

    def run_bound(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Runs through buffers on the device, which are kept for each shape."""
        with self._binding:
            return self._run_bound(inputs)

    def _run_bound(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        shape = tuple(values.shape for values in inputs.values())
        if shape not in self._bound:
            binding, buffers = self._session.io_binding(), {}
            for name, values in inputs.items():
                buffers[name] = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
                    values.shape, values.dtype, self.device.value
                )
                binding.bind_ortvalue_input(name, buffers[name])
            binding.bind_output(self._outputs[0], self.device.value)
            self._bound[shape] = binding, buffers
        binding, buffers = self._bound[shape]
        for name, values in inputs.items():
            buffers[name].update_inplace(values)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0].copy()  # on the CPU, it is the buffer itself


class FailoverSession(OnnxSession):
    """A card's session, with the CPU's standing by for any call that the card fails.

    After some of CUDA's errors every later call fails, until the process ends. Others pass, such as
    a lack of memory. A call that is known to work tells them apart.
    """

    def __init__(self, card: OnnxSession, cpu: OnnxSession, inputs: dict[str, np.ndarray]) -> None:
        self._card, self._cpu = card, cpu
        self._known = inputs, card.run(inputs)
        self.provider, self.device = card.provider, card.device
        self._logged: str | None = None

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._run(self._card.run, inputs)

    def run_bound(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._run(self._card.run_bound, inputs)

    def _run(self, on_card: Callable[..., np.ndarray], inputs: dict[str, np.ndarray]) -> np.ndarray:
        if self.failure:
            return self._cpu.run(inputs)
        try:
            if np.isfinite(output := on_card(inputs)).all():
                return output
            cause = "it gives values that are not numbers"
        except Exception as error:  # onnxruntime's errors share no narrower base class
            cause = one_line(error)
        if not self._card_works():
            self.failure, self.provider, self.device = cause, CPU, Device.CPU
            log.error("Using the CPU from now on, because the GPU has failed: %s", cause)
        elif cause != self._logged:
            self._logged = cause
            log.warning("Repeating a call on the CPU, because it failed on the GPU: %s", cause)
        return self._cpu.run(inputs)

    def _card_works(self) -> bool:
        inputs, expected = self._known
        try:
            return np.allclose(self._card.run(inputs), expected, rtol=0, atol=TOLERANCE)
        except Exception:
            return False


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:500]


def on_working_device(device: Device, load: Callable[[Device], T]) -> T:
    """Calls `load`, which must open its sessions on the device given and run them.

    A session can open on a card that has no kernel for it, or without cuDNN, and fail only when
    it runs. A try on the CPU tells such a card from a damaged model, whose error is passed on.
    """
    if not may_use_gpu(device):
        return load(device)
    try:
        return load(Device.CUDA)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        cause = one_line(error.__cause__ or error)
        cause = cause.replace("The bundle is damaged: ", "")  # which the CPU will tell
    loaded = load(Device.CPU)
    if device is Device.CUDA:
        raise TutorTraceError(
            f"The model runs on the CPU, but not on this GPU: {cause}", code="gpu_unusable"
        )
    log.warning("Using the CPU, because the model does not run on this GPU: %s", cause)
    return loaded


def nodes_on_cpu(model: bytes, device: Device) -> dict[str, int]:
    """How many nodes of each operator onnxruntime gives to the CPU."""
    session = _session(model, device, 1, record_ep_graph_assignment_info="1")
    parts = session.get_provider_graph_assignment_info()
    return Counter(n.op_type for part in parts if part.ep_name == CPU for n in part.get_nodes())


def require(device: Device) -> None:
    """Fails now if no model could run on the device later."""
    if device is Device.CUDA and not _gpu_present():
        raise no_cuda()


def may_use_gpu(device: Device) -> bool:
    return device is not Device.CPU and _gpu_present()


def no_cuda() -> TutorTraceError:
    return TutorTraceError(
        "onnxruntime cannot use a GPU here. For the device `cuda` it needs an NVIDIA driver of "
        "580 or later, CUDA 13 and cuDNN 9; the `cuda` extra installs the last two.",
        code="gpu_unusable",
    )


def _gpu_present() -> bool:
    return CUDA in onnxruntime.get_available_providers() and cards.present()
