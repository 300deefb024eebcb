"""Items' vectors that are counted rather than learned by descent."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from tutortrace.training.similarity.attempts import Attempts
from tutortrace.training.similarity.surprises import Surprises

WIDTH = 128
START_SCALE = 0.3  # of the network's first offsets, which tanh leaves nearly as they are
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


def surprise_vectors(surprises: Surprises, items: int, width: int) -> np.ndarray:
    """By item: the principal components of students' surprises, from which the network starts.

    From a random start, it overfits before it finds them.
    """
    item_variance = 2 + np.bincount(surprises.item, surprises.variance)[surprises.item]
    student_variance = 2 + np.bincount(surprises.student, surprises.variance)[surprises.student]
    scaled = surprises.surprise / item_variance**0.5 / student_variance**0.25
    table = surprises.by_student(scaled, items)
    directions = _directions(table, width + 1)
    variances = ((table @ directions) ** 2).sum(axis=0)
    vectors = directions[:, :width] * np.sqrt((variances[:width] - variances[width]).clip(0))
    spread = np.sqrt((vectors**2).sum() / max(np.count_nonzero(vectors), 1))
    return (START_SCALE * vectors / (spread or 1)).astype(np.float32)


def _directions(matrix: sparse.csr_array, width: int) -> np.ndarray:
    """(columns, width): the leading right singular vectors, and zeros past the matrix's rank."""
    directions = np.zeros((matrix.shape[1], width))
    if matrix.count_nonzero():
        _, values, right = randomized_svd(matrix, min(width, *matrix.shape), random_state=0)
        directions[:, : len(values)] = np.where(values > 1e-6, right.T, 0)
    return directions
