import numpy as np
import pytest
import torch
from sklearn.preprocessing import normalize
from torch.nn import functional

from tests.support.concepts import learn_concepts
from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.content import Lexicon
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.training.similarity.network import ItemEncoder, PaperVote, ResidualVote


@pytest.mark.parametrize("students", [1, 5])
def test_the_papers_form_recovers_simulated_concepts(students):
    auc, same_concept = learn_concepts(students, each=2000 // students, steps=100)
    assert auc > 0.98 and same_concept > 0.95


@pytest.mark.parametrize("form", ["paper", "residual"])
def test_the_graph_equals_torch(bundle, form):
    torch.manual_seed(0)
    random, known = np.random.default_rng(0), bundle.items()
    lexicon = Lexicon.of(list(known.values()), list(known)[::2])
    items = [*known.values(), Item(item_id="bare"), Item(item_id="new", text="Unheard of")]
    encoder, inputs = ItemEncoder(lexicon, 7), lexicon.encode(items)
    with torch.no_grad():
        expected = encoder({name: torch.from_numpy(x) for name, x in inputs.items()}).numpy()
    graph = encoder.export()
    if form == "residual":
        cooccurrence = normalize(random.normal(size=(1 + len(lexicon.items), 5)))
        cooccurrence[0] = 0
        graph = encoder.export(3 * cooccurrence, 0.36)
        expected = np.hstack([0.6 * expected, 0.8 * cooccurrence[inputs["item"]]])
        expected[inputs["item"] == 0] = 0
    np.testing.assert_allclose(OnnxSession(graph).run(inputs), expected, atol=1e-5)
    assert np.ptp(expected @ expected.T) > 0.5


@pytest.mark.parametrize("vote", [PaperVote, ResidualVote])
def test_an_answer_never_enters_its_own_prediction(vote):
    torch.manual_seed(0)
    vectors = functional.normalize(torch.rand(1, 12, 4), dim=-1)
    correct, easiness, real = torch.rand(1, 12).round(), torch.randn(1, 12), torch.ones(1, 12)
    before = vote()(vectors, correct, easiness, real)[0]
    for attempt in range(12):
        flipped = correct.clone()
        flipped[0, attempt] = 1 - flipped[0, attempt]
        moved = (vote()(vectors, flipped, easiness, real)[0] - before).abs() > 1e-5
        assert moved.tolist() == [other != attempt for other in range(12)]
