"""Compiles kernels with numba, and caches the result for as long as their sources are unchanged."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from tutortrace.serving.model.features import estimates

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Kernels may take constants and other kernels from these files only.
SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(estimates.__file__)]
_DIGEST = hashlib.sha256(b"".join(file.read_bytes() for file in SOURCES)).hexdigest()[:12]


def compiled(function: Kernel, nogil: bool = False) -> Kernel:
    # numba watches only a function's own file, but names the cached code after the function.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Kernel, njit(cache=True, nogil=nogil, error_model="numpy")(function))
    except RuntimeError:  # no folder for the cache is writable, so each process compiles anew
        return cast(Kernel, njit(nogil=nogil, error_model="numpy")(function))


def compiled_without_gil(function: Kernel) -> Kernel:
    """For long kernels only: releasing the GIL costs more than a short kernel takes."""
    return compiled(function, nogil=True)
