import numpy as np
import pytest

from tests.support.api import Api
from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.similarity import SimilarityIndex


def index_of(vectors, order):
    index = SimilarityIndex.trained(
        lambda items: np.array([vectors[i.item_id] for i in items]), None
    )
    return index.updated(Catalogue().with_items(Item(item_id=item_id) for item_id in order))


@pytest.mark.parametrize("k", [1, 7, 40, 500])
def test_neighbours_do_not_depend_on_the_order_of_the_rows(k):
    random = np.random.default_rng(0)
    kinds = random.random((5, 67), np.float32)
    kinds /= np.linalg.norm(kinds, axis=1, keepdims=True)
    vectors = {f"q{n:03}": kinds[n % 5] for n in range(103)}
    first = index_of(vectors, vectors)
    ranked = sorted((-first.scores([("q000", other)])[0], other) for other in list(vectors)[1:])
    for _ in range(5):
        shuffled = index_of(vectors, random.permutation(list(vectors)).tolist())
        assert shuffled.nearest("q000", k, None) == [(q, -score) for score, q in ranked[:k]]


def test_a_warm_worker_and_a_new_one_agree_where_scores_tie(site, served):
    text = " ".join(f"word{n}" for n in range(150))
    for n in reversed(range(12)):
        longer = {"item_id": f"longer-{n}", "text": " ".join(f"w{i}" for i in range(60 * n))}
        served.catalogue({"item_id": f"twin-{n:02}", "skills": ["s"], "text": text}, longer)
        served.similar(f"twin-{n:02}")
    served.catalogue({"item_id": "asked", "skills": ["s"], "text": text[:400]})
    with Api(site) as fresh:
        assert fresh.similar("asked", k=3) == served.similar("asked", k=3)
    assert list(served.similar("asked", k=3)) == ["twin-00", "twin-01", "twin-02"]
