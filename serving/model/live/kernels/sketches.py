"""The search through the sketches of items' texts."""

import numpy as np

from tutortrace.serving.model.live.kernels.compiling import compiled_without_gil


@compiled_without_gil
def dot_products(sketches: np.ndarray, rows: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Returns each row's product with `query`. Integer sums are faster, and exact in any order."""
    products = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        sketch, total = sketches[rows[place]], np.int32(0)
        for column in range(len(query)):
            total = np.int32(total + np.int32(sketch[column]) * np.int32(query[column]))
        products[place] = total
    return products
