"""The simulation of Mussack et al. (2019), which gives its outline and none of its constants."""

import numpy as np
import torch

from tutortrace.schemas.records import Item
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.similarity import ItemEmbedder
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.attempts import Attempts
from tutortrace.training.similarity.fit import SimilaritySettings, fit_similarity, predict

CONCEPTS, SPREAD = 5, 0.1  # spheres about the axes of a space of five dimensions


def simulate(students, each, random):
    """Items seen through random projections. Each is answered once, by one student."""
    concept = random.integers(CONCEPTS, size=students * each)
    latent = np.eye(CONCEPTS)[concept] + random.normal(0, SPREAD, (len(concept), CONCEPTS))
    to_side, to_part = random.normal(size=(CONCEPTS, 4)), random.normal(size=(CONCEPTS, 3))
    items = [
        Item(
            item_id=str(number),
            features={f"side{i}": x for i, x in enumerate((point @ to_side).tolist())},
            parts=[
                {"kind": f"kind{random.integers(3)}"}
                | {
                    f"line{i}": x
                    for i, x in enumerate(random.normal(point @ to_part, 0.1).tolist())
                }
                for _ in range(random.integers(1, 5))
            ],
        )
        for number, point in enumerate(latent)
    ]
    skill = [random.permutation([1, 1, -1, -1, random.choice([-1, 1])]) for _ in range(students)]
    cosine = (np.repeat(skill, each, axis=0) * latent).sum(1) / np.linalg.norm(latent, axis=1)
    return items, concept, random.random(len(items)) < 1 / (1 + np.exp(-10 * cosine))


def learn_concepts(students, each=5000, steps=400, seed=0):
    """On held-out items: the AUC, and the share whose nearest neighbour has their concept."""
    items, concept, correct = simulate(students, each, np.random.default_rng(seed))
    rows = np.arange(len(items)).reshape(students, each)
    training, validation, test = (
        [Attempts(own, correct[own].astype(float), np.zeros(len(own))) for own in part]
        for part in np.split(rows, [7 * each // 10, 8 * each // 10], axis=1)
    )
    settings = SimilaritySettings(form="paper", widths=(5, 7), steps=steps)
    model = fit_similarity(items, training, validation, settings, seed, Stage())
    vectors = ItemEmbedder(OnnxSession(model.encoder.export()), model.lexicon)(items)
    auc = measure(*predict(model.vote, torch.from_numpy(vectors), test)).auc
    held = np.concatenate([student.item for student in test])
    nearest = (vectors[held] @ vectors[held].T - 2 * np.eye(len(held))).argmax(axis=1)
    return auc, float((concept[held][nearest] == concept[held]).mean())
