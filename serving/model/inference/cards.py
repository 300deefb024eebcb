"""What NVIDIA's driver says of the cards. Asking it takes no memory on any of them."""

import ctypes
import os

VISIBLE = "CUDA_VISIBLE_DEVICES"  # the driver reads it once, when a process first calls it


def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def present() -> bool:
    return _driver() is not None


def visible() -> list[str]:
    """Returns the cards that this process may use, each as `VISIBLE` would name it."""
    count = ctypes.c_int()
    if driver := _driver():
        driver.cuDeviceGetCount(ctypes.byref(count))
    names = os.environ[VISIBLE].split(",") if VISIBLE in os.environ else range(count.value)
    return [str(name).strip() for name in names[: count.value]]


def cuda_version() -> tuple[int, int]:
    """Returns the newest CUDA that the driver runs, or zeros."""
    version = ctypes.c_int()
    if driver := _driver():
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10
