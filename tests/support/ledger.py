"""Checks the live model's stored sums against the stored answers."""

from collections import Counter

import numpy as np
import sqlalchemy as sa

from tests.support.programs import eventually
from tutortrace.schemas.stored import credit_of
from tutortrace.schemas.tables import answers
from tutortrace.serving.engine.sums import fold
from tutortrace.serving.model.features.estimates import unpack
from tutortrace.serving.model.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.store.derived import counts, evidence, unfolded


def fold_all(service):
    """Lets every worker learn from every answer. One fold passes over what another has begun."""
    database = service.worker.database

    def is_done():
        fold(database)
        with database.connect() as connection:
            return not unfolded.exist(connection)

    eventually(is_done)


def assert_consistent(service):
    fold_all(service)
    with service.worker.database.read() as connection:
        rows = connection.execute(answers.select().where(~answers.c.void)).all()
        voided = connection.scalars(sa.select(answers.c.item_id).where(answers.c.void)).all()
        items, shards = evidence.on_items(connection), evidence.newer_shards(connection, {})
        assert counts.folded(connection) == counts.of(rows)
    assert all(row.estimate for row in rows)
    numbers = {item[0]: number for number, item in enumerate(items)}
    expected = Evidence.of(
        len(items),
        np.array([numbers[row.item_id] for row in rows], int),
        np.array([credit_of(row.correct, row.score, row.hints) for row in rows]),
        np.array([row.moment for row in rows], float),
        unpack([row.estimate for row in rows]),
    )
    assert [tuple(item[1:4]) for item in items] == [e[:3] for e in expected.items.tolist()]
    assert Counter({item[0]: item[-1] for item in items}) == Counter(voided)
    weights = sum(WeightEvidence.from_bytes(shard.weights, 0).sums for shard in shards)
    assert (weights == expected.weights.sums).all()
