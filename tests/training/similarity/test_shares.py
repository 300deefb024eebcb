"""Answers decide what counts as similar, and where they cannot, the text does."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from tests.conftest import TINY
from tests.support.api import Api
from tests.support.operations import ITEMS, simulate
from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.similarity import ItemEmbedder, SimilarityIndex
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.similarity.attempts import Attempts
from tutortrace.training.similarity.fit import SimilaritySettings, fit_similarity


def trained(items, students, *later):
    """Returns the model, and its index of the items and of those posted later."""
    training, validation = students[: -len(students) // 8], students[-len(students) // 8 :]
    model = fit_similarity(items, training, validation, SimilaritySettings(steps=25), 0, Stage())
    encoder = ItemEmbedder(OnnxSession(model.export()), model.lexicon)
    index = SimilarityIndex.trained(encoder, model.weights)
    return model, index.updated(Catalogue().with_items([*items, *later]))


def nearest(index, item_id):
    return [other for other, _ in index.nearest(item_id, 5, None)]


def sharing(index, modulus):
    """The share of neighbours with the same operation (4) or scene (5)."""
    pairs = ((n, int(q[1:])) for n in range(ITEMS) for q in nearest(index, f"q{n:03}"))
    return np.mean([a % modulus == b % modulus for a, b in pairs])


def changed(items, **fields):
    return [item.model_copy(update=fields) for item in items]


@pytest.mark.parametrize("same_texts", [False, True])
def test_neighbours_share_the_feature_that_students_differ_by(same_texts):
    items, students = simulate(800)
    if same_texts:
        items = [item.model_copy(update={"text": item.features["scene"]}) for item in items]
    new = items[2].model_copy(update={"item_id": "q122"})
    model, index = trained(items, students, new)
    assert list(model.weights.features) == ["feature.operation"]
    assert sharing(index, 4) > 0.9 and sharing(index.by("behaviour"), 4) > 0.9
    assert {int(other[1:]) % 4 for other in nearest(index, "q122")} == {2}
    assert sharing(SimilarityIndex().updated(index.catalogue), 5) == 1


def test_behaviour_finds_what_no_feature_says_and_a_copy_stays_nearest():
    items, students = simulate(800)
    items = changed(items, features=None)
    items[1] = items[1].model_copy(update={"text": items[0].text})
    model, index = trained(items, students, Item(item_id="q122", text=items[2].text))
    assert model.weights.signals["behaviour"] > model.weights.signals["text"]
    assert sharing(index, 4) > 0.85
    assert nearest(index, "q000")[0] == "q001" and nearest(index, "q002")[0] == "q122"


def test_where_answers_cannot_tell_the_text_stays():
    model, index = trained(*simulate(800, spread=0))
    assert model.weights.features == {} and sharing(index, 5) == 1


def test_good_and_bad_days_in_a_fixed_order_do_not_displace_the_text():
    items, random, students = changed(simulate(0)[0], features=None), np.random.default_rng(0), []
    order = random.permutation(ITEMS)
    for _ in range(400):
        form = np.convolve(random.normal(size=ITEMS + 9), np.ones(10) / 2, "valid")
        students.append(Attempts(order, 1.0 * (random.random(ITEMS) < expit(form)), 0.0 * order))
    assert sharing(trained(items, students)[1], 5) == 1


def test_an_embedding_counts_as_far_as_it_predicts():
    items, students = simulate(800)
    shares = {}
    for modulus in (3, 4):
        embedded = [
            Item(item_id=i.item_id, text=i.text, embedding=np.eye(4)[n % modulus].tolist())
            for n, i in enumerate(items)
        ]
        weights = trained(embedded, students)[0].weights.signals
        shares[modulus] = weights["embedding"] / sum(weights.values())
    assert shares[3] < 0.2 and shares[4] > 0.5


def test_the_report_names_the_features_that_matter_and_has_the_curves(site):
    items, students = simulate(200, spread=2)
    Path("items.jsonl").write_text("\n".join(item.model_dump_json() for item in items))
    rows = (
        f"{number},{items[i].item_id},{right:.0f}\n"
        for number, student in enumerate(students)
        for i, right in zip(student.item, student.correct, strict=True)
    )
    Path("log.csv").write_text("student_id,item_id,correct\n" + "".join(rows))
    Path("settings.toml").write_text(TINY.read_text().replace("report = false", ""))
    site.run("train", "log.csv", "--items", "items.jsonl", "--config", "settings.toml", "--promote")
    site.run("models", "export", "1", "model")
    page = Path("model/report.html").read_text()
    assert "showed to matter: feature.operation." in page and "AUC by epoch" in page
    assert "<td>feature.scene</td>" in page
    with Api(site) as api:
        assert {int(other[1:]) % 4 for other in api.similar("q001")} == {1}
