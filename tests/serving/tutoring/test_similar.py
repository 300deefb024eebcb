"""Items like several others, by one signal or all, and items' own embeddings."""

import csv
from pathlib import Path

import duckdb
import numpy as np
import pytest

from tests.support.api import Api
from tests.support.commands import Site
from tutortrace.schemas import limits

BANK = [
    {"item_id": "sum", "skills": ["add"], "text": "Add 2 apples and 3 apples", "embedding": [1, 0]},
    {"item_id": "sum2", "skills": ["add"], "text": "Add 4 apples and 5 apples"},
    {"item_id": "sum3", "skills": ["add"], "text": "Add 6 apples and 7 apples"},
    {"item_id": "both", "skills": ["add", "halve"], "text": "Total the pears, then halve it"},
    {"item_id": "half", "skills": ["halve"], "text": "Halve 8", "embedding": [3, 4]},
    {"item_id": "photo", "embedding": [1e300, 1e299]},
]


def similar(api, *item_ids, **body):
    reply = api.submit("items/similar", item_ids=item_ids, **body)
    return {item["item_id"]: item for item in reply["items"]}


def test_several_items_give_the_mean_of_their_scores(api):
    api.catalogue(*BANK)
    assert [*similar(api, "sum").values()] == api.read("items/similar", item_id="sum")["items"]
    first, second, together = api.similar("sum"), api.similar("half"), similar(api, "sum", "half")
    assert {other: item["score"] for other, item in together.items()} == pytest.approx(
        {i: (first.get(i, 0) + second.get(i, 0)) / 2 for i in ("sum2", "sum3", "both", "photo")},
        abs=2e-6,
    )
    assert together["both"]["signals"]["skills"] == pytest.approx(0.5**0.5)
    assert set(together["both"]["signals"]) == {"skills", "text"}
    assert api.typed.similar_to(["half", "sum", "sum"], 1).items[0].item_id == next(iter(together))


def test_filters_and_diversity(api):
    api.catalogue(*BANK[:5])
    scores = api.similar("sum")
    for options, expected in [
        ({"exclude": ["sum2", "unheard of"]}, ["sum3", "both", "half"]),
        ({"min_score": scores["both"]}, ["sum2", "sum3", "both"]),
        ({"skill": "halve"}, ["both", "half"]),
        ({"skill": ["halve"], "min_score": 1}, []),
    ]:
        assert (
            list(similar(api, "sum", **options)) == list(api.similar("sum", **options)) == expected
        )
    varied = similar(api, "sum", k=2, diversity=0.9)
    assert {i: item["score"] for i, item in varied.items()} == {
        i: scores[i] for i in ("sum2", "both")
    }


def test_one_signal_alone(api):
    api.catalogue(*BANK)
    by_embedding = similar(api, "sum", "sum2", by="embedding")
    assert {i: item["score"] for i, item in by_embedding.items()} == pytest.approx(
        {"photo": 1.01**-0.5, "half": 0.6}, abs=1e-6
    )
    for signal in ("skills", "text"):
        items = similar(api, "sum", by=signal).values()
        assert items and all(item["score"] == item["signals"][signal] for item in items)
    for body, status in [
        ({"by": "behaviour"}, 404),
        ({"item_ids": ["sum", "unheard of"]}, 404),
        *(({"item_ids": ids}, 422) for ids in ([], ["sum"] * (limits.SIMILAR_TO + 1))),
        *(({name: 2}, 422) for name in ("by", "diversity", "min_score")),
    ]:
        assert (
            api.post("/v1/items/similar", json={"item_ids": ["sum"]} | body).status_code == status
        )
    assert api.get("/v1/items/similar?item_id=sum&min_score=nan").status_code == 422


def test_parts_and_features_alone_give_neighbours(api):
    def item(item_id, shape, sides):
        return {"item_id": item_id, "parts": [{"shape": shape}], "features": {"sides": sides}}

    api.catalogue(item("a", "disc", 30), item("b", "disc", 31), item("c", "disc", 900))
    assert list(api.similar("a")) == ["b", "c"]
    api.catalogue(item("c", "disc", 30), {"item_id": "b", "active": False})
    assert api.similar("a") == {"c": 1}
    assert api.submit("items/similarity", pairs=[["a", "c"]])["pairs"][0]["score"] == 1


def test_a_courses_embeddings_have_one_length(site, api):
    def post(*embeddings, **fields):
        items = [{"item_id": i, "embedding": numbers} | fields for i, numbers in embeddings]
        return api.post("/v1/items", json={"items": items})

    for bad in ([], ["1"], [True], [[1]], [1] * (limits.EMBEDDING + 1)):
        assert post(("a", bad)).status_code == 422
    assert post(("a", [1, 0]), ("b", [1, 0, 0])).json()["code"] == "embedding_length"
    assert post(("a", [1, 0]), ("b", [1, 1]), ("blank", [0, 0])).is_success
    assert post(("c", [1, 0, 0])).status_code == 422
    assert post(("c", [1, 0, 0]), course="sounds").is_success
    moved = api.post("/v1/items", json={"items": [{"item_id": "c", "course": None}]})
    assert moved.json()["code"] == "embedding_length"
    assert list(api.similar("a")) == ["b"] and api.similar("c") == {}
    assert post(("a", [0, 0, 2]), ("b", [0, 3, 4]), ("blank", None)).is_success
    assert api.similar("a") == {"b": 0.8}
    assert api.submit("items/similarity", pairs=[["a", "b"]])["pairs"][0]["score"] == 0.8

    Path("items.csv").write_text('item_id,embedding\nd,"[1, 2]"\n')
    assert "'d' has 2 numbers, and 'a' has 3" in site.refusal("import", "--items", "items.csv")
    assert "d" not in api.service.items.catalogue()


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx"])
def test_embeddings_survive_export_and_import(site, api, kind):
    api.catalogue(*BANK, {"item_id": "fine", "embedding": [-0.1 - 0.2, 1e-7]})
    site.run("export", "log.csv", "--items", f"items.{kind}")
    Site(Path("fresh")).run("import", "--items", f"items.{kind}")
    with Api(Site(Path("fresh"))) as fresh:
        assert fresh.read("items") == api.read("items")


def test_the_vectors_that_are_written_give_the_scores_by_behaviour(site, course):
    assert "trained model" in site.refusal("items", "vectors", "vectors.csv")
    site.run("models", "add", course / "model", "--promote")
    assert site.json("items", "vectors", "vectors.csv") == {"count": 60}
    _, *rows = csv.reader(Path("vectors.csv").read_text().splitlines())
    vectors = {item_id: np.array(numbers, float) for item_id, *numbers in rows}
    with Api(site) as api:
        scores = {i: n["score"] for i, n in similar(api, "sim-item-1", by="behaviour").items()}
    assert len(scores) == 10
    assert scores == pytest.approx(
        {i: vectors[i] @ vectors["sim-item-1"] for i in scores}, abs=1e-4
    )
    site.run("items", "vectors", "vectors.parquet")
    assert duckdb.read_parquet("vectors.parquet").fetchall()[0][1:] == tuple(vectors[rows[0][0]])
