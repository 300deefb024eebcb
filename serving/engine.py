"""An onnxruntime session, on the device that it really got."""

import ctypes

import numpy as np
import onnxruntime

from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError

CUDA = "CUDAExecutionProvider"
# cuDNN's default search re-tunes on every new shape, and TF32 would move probabilities by 1e-3.
CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}


class Engine:
    def __init__(self, model: bytes, device: Device = Device.CPU, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[object] = ["CPUExecutionProvider"]
        if device is not Device.CPU and _gpu_present():
            onnxruntime.preload_dlls()
            providers.insert(0, (CUDA, CUDA_OPTIONS))
        self._session = onnxruntime.InferenceSession(model, options, providers=providers)
        self._session.disable_fallback()
        # Asked for CUDA and unable to use it, onnxruntime carries on with the CPU.
        self.device = Device.CUDA if CUDA in self._session.get_providers() else Device.CPU
        if device is Device.CUDA and self.device is not Device.CUDA:
            raise no_cuda()

    def run(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._session.run(None, inputs)[0]


def require(device: Device) -> None:
    """Fails now if no model could run on the device later."""
    if device is Device.CUDA and not _gpu_present():
        raise no_cuda()


def no_cuda() -> TutorTraceError:
    return TutorTraceError(
        "--device cuda was asked for, but onnxruntime cannot use a GPU here. It needs an NVIDIA "
        "driver, CUDA 13 and cuDNN 9; the `cuda` extra installs the last two."
    )


def _gpu_present() -> bool:
    if CUDA not in onnxruntime.get_available_providers():
        return False
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
