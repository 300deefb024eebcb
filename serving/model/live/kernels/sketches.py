"""The search through the sketches of items' texts."""

import numpy as np

from tutortrace.serving.model.live.kernels.compiling import compiled_without_gil


@compiled_without_gil
def dot_products(sketches: np.ndarray, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
    """In whole numbers, which are several times quicker, and the same in any order."""
    found = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        sketch, total = sketches[rows[place]], np.int32(0)
        for column in range(len(own)):
            total = np.int32(total + np.int32(sketch[column]) * np.int32(own[column]))
        found[place] = total
    return found
