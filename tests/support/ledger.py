"""Checks the live model's stored sums against the stored answers."""

import numpy as np

from tutortrace.schemas.tables import answers
from tutortrace.serving.features.estimates import unpack
from tutortrace.serving.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.store.derived import evidence


def assert_consistent(service):
    with service.worker.database.read() as connection:
        rows = connection.execute(answers.select().where(~answers.c.void)).all()
        items, shards = evidence.on_items(connection), evidence.newer_shards(connection, {})
    assert all(row.estimate for row in rows)
    numbers = {item[0]: number for number, item in enumerate(items)}
    expected = Evidence.of(
        len(items),
        np.array([numbers[row.item_id] for row in rows], int),
        np.array([row.correct for row in rows]),
        np.array([row.moment for row in rows], float),
        unpack([row.estimate for row in rows]),
    )
    assert [tuple(item[1:4]) for item in items] == [e[:3] for e in expected.items.tolist()]
    weights = sum(WeightEvidence.from_bytes(shard.weights, 0).sums for shard in shards)
    assert (weights == expected.weights.sums).all()
