"""The part of an item's vector that is counted rather than learned by descent."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from tutortrace.training.similarity.attempts import Attempts

WIDTH = 128
WINDOW = 8  # first attempts at most this far apart count as occurring together, the nearer the more


def cooccurrence_vectors(students: Sequence[Attempts], code: np.ndarray) -> np.ndarray:
    """By item code: alike for items that students meet close together, or between the same ones.

    They are the leading directions of the normalised graph of such meetings.
    """
    size, sequences = code.max() + 1, [code[student.item] for student in students]
    together = sparse.csr_array((size, size))
    for gap in range(1, WINDOW + 1):
        a = np.concatenate([own[gap:] for own in sequences])
        b = np.concatenate([own[:-gap] for own in sequences])
        both = (a > 0) & (b > 0)
        together += sparse.csr_array(
            (np.full(both.sum(), 1 / gap), (a[both], b[both])), (size, size)
        )
    together += together.T
    totals = together.sum(axis=1)
    scale = sparse.diags_array(totals.clip(1e-9) ** -0.5)
    profiles = (scale @ together @ scale + sparse.diags_array(1.0 * (totals > 0))).tocsr()
    return (profiles @ _directions(profiles, WIDTH)).astype(np.float32)


def _directions(matrix: sparse.csr_array, width: int) -> np.ndarray:
    """(columns, width): the leading right singular vectors, and zeros past the matrix's rank."""
    directions = np.zeros((matrix.shape[1], width))
    if matrix.count_nonzero():
        _, values, right = randomized_svd(matrix, min(width, *matrix.shape), random_state=0)
        directions[:, : len(values)] = np.where(values > 1e-6, right.T, 0)
    return directions
