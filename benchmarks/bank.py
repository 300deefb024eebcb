"""An item bank with no answers: neighbours, suggested skills, groups, and the cost of its size."""

import csv
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.data import real
from benchmarks.harness import duration, report
from tutortrace.schemas import limits
from tutortrace.schemas.bank import MatchRequest
from tutortrace.schemas.records import Item
from tutortrace.serving.model.inference.similarity import SimilarityIndex
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

NEAREST, LARGE = 5, 100_000
# Each bank's file, and the shares of right neighbours and of right first suggestions to reach.
BANKS = {"bank": ("algebra.csv", 0.71, 0.75), "dbe_kt22": ("items.csv", 0.55, None)}


def run(folder: Path) -> None:
    for name, (file, *goals) in BANKS.items():
        _quality(name, folder / name, _items(real(name) / file), *goals)
    _large(folder / "large", _items(real("bank") / "algebra.csv"))


def _items(path: Path) -> list[Item]:
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [Item(item_id=r["item_id"], text=r["text"], skills=r["skills"].split(";")) for r in rows]


def _quality(
    name: str, home: Path, items: list[Item], neighbours: float, suggestions: float | None
) -> None:
    service, truth = Service(Settings(home=home)), {i.item_id: {*(i.skills or ())} for i in items}
    service.items.update([Item(item_id=item.item_id, text=item.text) for item in items])
    shared = [
        bool(truth[item_id] & truth[other.item_id])
        for item_id in truth
        for other in service.predictions.similar(item_id, NEAREST).items
    ]
    report(f"{name}: neighbours with a withheld skill in common", np.mean(shared), least=neighbours)

    groups = [group.item_ids for group in service.bank.groups(None, None).groups]
    alike = sum(max(Counter(s for i in ids for s in truth[i]).values()) for ids in groups)
    grouped = sum(map(len, groups))
    detail = f"{len(groups)} groups hold {grouped:,} of {len(items):,} items"
    report("  members that have their group's commonest skill", alike / grouped, detail)
    report("  groups of duplicates", len(service.bank.duplicates(limits.PAGE, None, None).groups))

    half = np.random.default_rng(0).permutation(len(items))[: len(items) // 2]
    service.items.update([items[place] for place in half])
    found, cursor = [], ""
    while cursor is not None:
        page = service.bank.suggestions(limits.SUGGESTIONS_PAGE, cursor, None)
        found, cursor = found + page.items, page.next_cursor
    found.sort(key=lambda item: -item.skills[0].score if item.skills else 0)
    right = [bool(item.skills) and item.skills[0].skill in truth[item.item_id] for item in found]
    detail = f"{np.mean(right[: len(right) // 2]):.3f} in the surer half"
    report("  right first suggestions, with half tagged", np.mean(right), detail, least=suggestions)


def _large(home: Path, bank: list[Item]) -> None:
    """Each text joins three real ones."""
    service, random = Service(Settings(home=home)), np.random.default_rng(0)
    items = [
        Item(
            item_id=f"q{number}",
            text=" ".join(bank[place].text or "" for place in places),
            skills=bank[places[0]].skills,
        )
        for number, places in enumerate(random.integers(len(bank), size=(LARGE, 3)))
    ]
    service.imports.store_items(items)
    predictor = service.worker.view().predictor
    seconds = duration(predictor.similarity)
    tracemalloc.start()
    index = SimilarityIndex().updated(predictor.catalogue)
    kept, peak = (size / 1e6 for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    del index
    detail = f"{kept:.0f} kept; built in {seconds:.0f} s"
    report(f"{LARGE:,} items: peak MB of the index", peak, detail, most=200)

    def post_and_find(item: Item) -> None:
        service.items.update([Item(item_id=f"copy of {item.item_id}", text=item.text)])
        assert service.predictions.similar(f"copy of {item.item_id}", 1).items[0].score == 1

    calls = {
        "similar": lambda item: service.predictions.similar(item.item_id, 10),
        "match": lambda item: service.bank.match(MatchRequest(text=item.text or "")),
        "posting an item and finding it": post_and_find,
    }
    for name, call in calls.items():
        began = time.process_time()
        for item in items[:20]:
            call(item)
        milliseconds = (time.process_time() - began) * 1000 / 20
        report(f"  CPU ms of {name}", milliseconds, most=None if call is post_and_find else 50)
