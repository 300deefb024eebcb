"""An item bank with no answers: neighbours, suggested skills and groups."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from tutortrace.schemas import limits
from tutortrace.schemas.api import SimilarRequest
from tutortrace.schemas.records import Item
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

NEAREST = 5
# Each bank's file, and the shares of right neighbours and of right first suggestions to reach.
BANKS = {"bank": ("algebra.csv", 0.71, 0.75), "dbe_kt22": ("items.csv", 0.55, None)}


def run(folder: Path) -> None:
    for name, (file, *goals) in BANKS.items():
        _quality(name, folder / name, _items(real(name) / file), *goals)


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
        for other in service.similarity.similar(SimilarRequest(item_ids=[item_id], k=NEAREST)).items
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
    suggested, cursor = [], ""
    while cursor is not None:
        page = service.bank.suggestions(limits.SUGGESTIONS_PAGE, cursor, None)
        suggested, cursor = suggested + page.items, page.next_cursor
    suggested.sort(key=lambda item: -item.skills[0].score if item.skills else 0)
    right = [
        bool(item.skills) and item.skills[0].skill in truth[item.item_id] for item in suggested
    ]
    detail = f"{np.mean(right[: len(right) // 2]):.3f} in the surer half"
    report("  right first suggestions, with half tagged", np.mean(right), detail, least=suggestions)
