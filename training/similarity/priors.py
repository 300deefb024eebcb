"""The parts of an item's vector that are counted rather than learned by descent."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tutortrace.serving.features.content import SPARE_WORDS, Lexicon
from tutortrace.training.similarity.attempts import Attempts

TEXT_WIDTH, COOCCURRENCE_WIDTH = 128, 48
COOCCURRENCE_WINDOW = 4  # first attempts at most this far apart count as occurring together


def word_vectors(lexicon: Lexicon, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Latent semantic analysis of the items' word bags. The spare rows are random directions."""
    known = 1 + len(lexicon.words)
    rows = np.broadcast_to(np.arange(len(codes))[:, None], codes.shape)
    bags = sparse.csr_array(
        (weights.ravel(), (rows.ravel(), codes.ravel())), (len(codes), known + SPARE_WORDS)
    )
    vectors = np.random.default_rng(0).normal(0, TEXT_WIDTH**-0.5, (bags.shape[1], TEXT_WIDTH))
    vectors[:known] = _directions(bags[:, :known], TEXT_WIDTH)
    return vectors.astype(np.float32)


def cooccurrence_vectors(students: Sequence[Attempts], code: np.ndarray) -> np.ndarray:
    """By item code: alike for items that students meet close together, well beyond chance."""
    sequences = [code[student.item] for student in students]
    a = np.concatenate([s[gap:] for s in sequences for gap in range(1, COOCCURRENCE_WINDOW + 1)])
    b = np.concatenate([s[:-gap] for s in sequences for gap in range(1, COOCCURRENCE_WINDOW + 1)])
    size, both = code.max() + 1, (a > 0) & (b > 0)
    together = sparse.csr_array((np.ones(both.sum()), (a[both], b[both])), (size, size))
    together = (together + together.T).tocoo()
    totals = together.sum(axis=1)
    chance = totals[together.row] * totals[together.col] / max(totals.sum(), 1)
    together.data = np.maximum(np.log(together.data / (chance + 2 * np.sqrt(chance) + 1)), 0)
    profiles = normalize(together.tocsr())
    profiles = profiles + sparse.diags_array(
        np.where(profiles.sum(axis=1) > 0, 0.5, 0)
    )  # with itself
    return (profiles @ _directions(profiles, COOCCURRENCE_WIDTH)).astype(np.float32)


def _directions(matrix: sparse.csr_array, width: int) -> np.ndarray:
    """(columns, width): the leading right singular vectors, and zeros past the matrix's rank."""
    directions = np.zeros((matrix.shape[1], width))
    if matrix.count_nonzero():
        _, values, right = randomized_svd(matrix, min(width, *matrix.shape), random_state=0)
        directions[:, : len(values)] = np.where(values > 1e-6, right.T, 0)
    return directions
