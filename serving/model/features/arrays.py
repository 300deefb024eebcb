"""Reads the arrays in a bundle."""

import io
import threading

import numpy as np

# numpy parses each header with `ast`, which CPython 3.11 cannot do in two threads at once.
_PARSING = threading.Lock()


def read_arrays(data: bytes) -> dict[str, np.ndarray]:
    with _PARSING:
        return dict(np.load(io.BytesIO(data), allow_pickle=False))
