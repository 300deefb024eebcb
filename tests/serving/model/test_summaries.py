"""The running summaries against a plain loop."""

import math

import numpy as np
import pytest

from tests.support.networks import ITEMS, ROWS, VOCABULARY, random_answers
from tutortrace.serving.model.features.history import History, Queries
from tutortrace.serving.model.features.summaries import Summary, summarise

TABLE = VOCABULARY.encode(list(ITEMS.values()))
TABLE["mean"] = np.linspace(0.2, 0.9, len(TABLE))


def scope_columns(answers, shares_scope, shown):
    in_scope = [(row, a) for row, a in enumerate(answers) if shares_scope(ITEMS[a.item_id])]
    if not in_scope:
        return np.zeros(12)
    means = [float(TABLE["mean"][ROWS[a.item_id]]) for _, a in in_scope]
    surprises = [a.correct - mean for (_, a), mean in zip(in_scope, means, strict=True)]
    signs, wins = [1 if a.correct else -1 for _, a in in_scope], sum(a.correct for _, a in in_scope)

    def decayed(values, decay):
        return sum(value * decay**age for age, value in enumerate(reversed(values)))

    last_row, last = in_scope[-1]
    return [
        1,
        *(math.log1p(count) / 2 for count in (len(in_scope), wins, len(in_scope) - wins)),
        0.25 * decayed(signs, 0.75),
        signs[-1],
        math.log1p((shown - last.timestamp) / 1000) / 6,
        math.log1p(len(answers) - last_row) / 3,
        *(1.5 * math.sqrt(1 - d**2) * decayed(surprises, d) for d in (0.6, 0.9, 0.98)),
        sum(surprises) / (1 + sum(mean * (1 - mean) for mean in means)),
    ]


def expected(answers, item, shown):
    skills, topic = item.skills or [], min(item.skills, default=None)
    by_skill = [scope_columns(answers, lambda i, s=s: s in i.skills, shown) for s in skills]
    return [
        scope_columns(answers, lambda other: True, shown),
        scope_columns(answers, lambda other: other is item, shown),
        scope_columns(answers, lambda other: topic and sorted(other.skills)[:1] == [topic], shown),
        np.mean(by_skill, axis=0) if skills else np.zeros(12),
    ]


@pytest.mark.parametrize("summarised", [0, 25])
def test_they_equal_a_plain_loop(summarised):
    answers = random_answers(60)
    past = Summary().advanced(History.of(answers[:summarised], ROWS), TABLE)
    history, shown = History.of(answers[summarised:], ROWS), answers[-1].timestamp + 5000
    cuts, items = np.divmod(np.arange((len(history) + 1) * len(ITEMS)), len(ITEMS))
    queries = Queries(
        student=0 * cuts, item=items, cut=cuts, shown=np.full(len(cuts), shown), estimates=None
    )
    parts = (part.reshape(len(cuts), 4, -1) for part in summarise(history, TABLE, past, queries))
    looped = [
        expected(answers[: summarised + cut], ITEMS[f"q{item}"], shown)
        for cut, item in zip(cuts, items, strict=True)
    ]
    np.testing.assert_allclose(np.concatenate([*parts], axis=2), looped, atol=1e-5)
