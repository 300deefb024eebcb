"""`target` spares the network most of a large pool, and chooses nearly as well."""

import pytest

from tests.support.api import T0, answer
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.tutoring import recommender

ITEMS = [f"sim-item-{number}" for number in range(60)]


@pytest.mark.parametrize("k", [1, 2])
def test_no_item_is_much_nearer_the_target_than_those_from_a_shortlist(served, monkeypatch, k):
    for name, value in {"SHORTLIST": 2, "SHORTLIST_PER_ITEM": 1}.items():
        monkeypatch.setattr(recommender, name, value)
    run, calls, kinds = OnnxNetwork.run, [], set()

    def counted(network, requests, item_table):
        """It also moves most items away from what the live model expects."""
        calls.append(len(rows := requests[0].rows))
        return run(network, requests, item_table) * (1 - 0.1 * (rows % 3))

    monkeypatch.setattr(OnnxNetwork, "run", counted)
    served.record(*(answer(item=ITEMS[n], correct=n % 4 > 1, timestamp=T0) for n in range(30)))
    chances = served.predict("ada", *ITEMS, at=T0)
    for target in [number / 40 for number in range(41)]:
        calls.clear()
        asked = {"item_ids": ITEMS, "recent": 0, "target": target, "k": k, "at": T0}
        items = served.submit("recommend", student_id="ada", **asked)["items"]
        best = sorted(abs(chance - target) for chance in chances)[k - 1]
        assert len(items) == k
        assert abs(items[-1]["probability"] - target) <= max(best + 1e-5, recommender.CLOSE_ENOUGH)
        kinds.add(tuple(calls))
    assert kinds == {(2 + k,), (2 + k, len(ITEMS)), (len(ITEMS),)}
