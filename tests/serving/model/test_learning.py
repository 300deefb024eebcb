"""What the live model learns, and what it must not."""

import numpy as np
import pytest

from tests.support.api import T0, Api, answer
from tutortrace.schemas.records import Item, SkillId
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.live.beliefs import NO_BELIEFS
from tutortrace.serving.model.live.evidence import Evidence
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.training.data.live_fit import fit_text

LATER = 1_750_000_000_000


@pytest.fixture(params=["baseline", "bundle"])
def api(request, store, stored_model):
    if request.param == "bundle":
        store.run("models", "add", stored_model, "--promote")
    with Api(store) as client:
        yield client


def answered(api, rates, students=200):
    """Each student answers each item once. Exactly its share of them is right."""
    random = np.random.default_rng(0)
    right = {item: random.permutation(students) < rate * students for item, rate in rates.items()}
    api.record(
        *(
            answer(f"s{n}", item, bool(right[item][n]), timestamp=LATER + 1000 * (n * 99 + turn))
            for n in range(students)
            for turn, item in enumerate(random.permutation(list(rates)).tolist())
        )
    )


def test_new_items_that_few_and_nearly_all_get_right(api):
    answered(api, {"hard": 0.05, "easy": 0.95})
    hard, easy = api.predict("newcomer", "hard", "easy")
    assert hard < 0.15 and easy > 0.88


@pytest.mark.parametrize("correct", [False, True])
def test_one_student_cannot_make_an_item_look_easy_or_hard(api, correct):
    answered(api, {"known": 0.6, "other": 0.6}, students=30)
    before = np.array(api.predict("newcomer", "known", "fresh"))
    api.record(*(answer(s, "fresh", correct, timestamp=LATER + 10**8) for s in ("one", "two")))
    by_two_students = abs(api.predict("newcomer", "fresh")[0] - before[1])
    for student in ("one", "two"):
        api.delete("/v1/students", params={"student_id": student})
    for item in ("known", "fresh"):
        api.record(*(answer(item, item, correct, timestamp=LATER + 10**8 + n) for n in range(1000)))
    known, fresh = np.abs(api.predict("newcomer", "known", "fresh") - before)
    assert known < 0.05 and fresh < min(0.2, by_two_students)


def test_a_new_item_starts_from_its_skills_and_features(store):
    rates = {f"{kind}{n}": rate for kind, rate in (("a", 0.25), ("b", 0.85)) for n in range(8)}
    with Api(store) as api:
        answered(api, rates, students=20)
        for field, of in {
            "skills": lambda kind: [kind],
            "features": lambda kind: {"level": 5 if kind == "a" else 1},
        }.items():
            blank = {"skills": None, "features": None}
            api.catalogue(*({"item_id": i, **blank, field: of(i[0])} for i in [*rates, "a", "b"]))
            hard, unknown, easy = api.predict("newcomer", "a", "unknown", "b")
            assert hard + 0.1 < unknown < easy - 0.1, field


def test_a_new_item_starts_from_its_text_unless_text_says_nothing():
    random = np.random.default_rng(0)
    words = ["prove", "copy"] * 40
    items = [Item(item_id=str(n), text=f"{word} thing{n}") for n, word in enumerate(words)]
    easiness, answers = np.tile([-1, 1], 40) + random.normal(0, 0.3, 80), np.ones(80)
    assert not fit_text(items, random.normal(size=80), answers).words
    new = [Item(item_id=word, text=f"{word} another") for word in words[:2]]
    model = LiveModel(LivePrior(text=fit_text(items, easiness, answers)), items + new)
    evidence = Evidence.none(len(items)).items
    evidence["precision"], evidence["shift"] = 2**30, 2**30 * easiness
    model.set_item_evidence([item.item_id for item in items], evidence)
    hard, easy = estimates.probability(model.predict(NO_BELIEFS, model.rows.find(words[:2]), T0))
    assert hard < 0.4 and easy > 0.6


def test_it_learns_forgetting_where_the_answers_show_it(store):
    random, day = np.random.default_rng(0), 86_400_000
    rows = []
    for student in range(150):
        gap = random.choice([60_000, 40 * day])
        right = bool(random.random() < (0.9 if gap < day else 0.3))
        rows += [answer(f"s{student}", "card", True, timestamp=T0)]
        rows += [answer(f"s{student}", "card", right, timestamp=int(T0 + gap))]
    with Api(store) as api:
        api.record(*rows, answer("ada", "card", timestamp=T0))
        soon, late = (api.predict("ada", "card", at=T0 + gap)[0] for gap in (60_000, 40 * day))
    assert soon > late + 0.3


def test_the_order_of_an_items_skills_changes_nothing(api):
    def predicted(skills):
        api.catalogue({"item_id": "both", "skills": skills})
        return api.predict("ada", "both", at=LATER + 10**6)

    api.catalogue({"item_id": "q", "skills": ["area"]})
    api.record(*(answer(item=i, timestamp=LATER + n) for n, i in enumerate(["q", "both"] * 4)))
    assert predicted(["area", "angles"]) == predicted(["angles", "area"]) != predicted(["angles"])


def test_describing_an_item_again_and_again_takes_no_more_memory():
    model = LiveModel(items=[Item(item_id="other", skills=["c"])])
    for turn in range(1000):
        model.describe([Item(item_id="q", skills=["a", "b"], features={"turn": float(turn)})])
    assert len(model.items.tables.links) < 20
    item = model.items.tables.items[model.rows.of("other")]
    tag = model.items.tables.links[item["links"]]["tag"]
    assert model.items.tables.tags[tag]["key"] == skill_key(SkillId("", "c"))
