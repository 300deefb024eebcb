"""Items as the model sees them: vocabulary codes, summary keys and difficulty."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.inputs import Input, Kind
from tutortrace.schemas.records import Item

# Codes that every categorical input reserves. Its values begin at FIRST.
PAD, MISSING, START, FIRST = range(4)

NO_KEY = 0
FIRST_ATTEMPT_LOGIT = 2  # among the columns of the difficulty input
ITEM_PRIOR = 4.0  # answers' worth of pull from an item's mean toward its skills'
SKILL_PRIOR = 20.0  # and from a skill's toward the overall mean

ITEM_ROW = np.dtype(
    [
        ("item", np.int32),
        ("topic", np.int32),
        ("bundle", np.int32),
        ("skill_set", np.int32),
        ("skills", np.int32, limits.SKILLS),
        ("keys", np.uint64, 3 + limits.SKILLS),  # overall, item, topic, then each skill
        ("course", np.uint64),
        ("mean", np.float32),
        ("difficulty", np.float32, Input.DIFFICULTY.spec.width),
    ]
)
TAGGED = (Input.ITEM, Input.TOPIC, Input.BUNDLE, Input.SKILL_SET, Input.SKILLS)  # in stored order


def tags(item: Item) -> dict[Input, list[str]]:
    """Returns the values that an item has for each input that describes it.

    Without a topic, the first skill by name stands in.
    """
    skills = sorted({item.in_course(name) for name in item.skills or ()})
    return {
        Input.ITEM: [item.item_id],
        Input.TOPIC: [item.in_course(item.topic)] if item.topic else skills[:1],
        Input.BUNDLE: [item.in_course(item.bundle)] if item.bundle else [],
        Input.SKILL_SET: ["\0".join(skills)] if skills else [],
        Input.SKILLS: skills,
    }


@dataclass(frozen=True)
class Vocabulary:
    """The tag values that training students met, in the order of their codes."""

    values: dict[Input, list[str]]

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Vocabulary":
        tagged = [tags(item) for item in items]
        return cls({name: sorted({v for t in tagged for v in t[name]}) for name in TAGGED})

    @cached_property
    def codes(self) -> dict[Input, dict[str, int]]:
        return {
            name: {value: code for code, value in enumerate(values, FIRST)}
            for name, values in self.values.items()
        }

    def size(self, name: Input) -> int:
        """Returns the number of codes that a categorical input has."""
        if name.spec.kind is Kind.BUCKET:
            return FIRST + name.spec.highest + 1
        return FIRST + len(self.values[name])

    def encode(self, items: Sequence[Item]) -> np.ndarray:
        """An item table, still without statistics."""
        table = np.zeros(len(items), ITEM_ROW)
        # A kind of tag that training never saw would fill summaries that the model knows as zeros.
        tagged = [{n: v if self.values[n] else [] for n, v in tags(item).items()} for item in items]
        for name in (Input.ITEM, Input.TOPIC, Input.BUNDLE, Input.SKILL_SET):
            codes = self.codes[name]
            table[name] = [codes.get(t[name][0], MISSING) if t[name] else MISSING for t in tagged]
        table["course"] = [scope_key("course", item.course or "") for item in items]
        skills, keys = table["skills"], table["keys"]
        for row, t in enumerate(tagged):
            known = [self.codes[Input.SKILLS].get(s, MISSING) for s in t[Input.SKILLS]] or [MISSING]
            skills[row, : len(known)] = known
            scopes = [
                scope_key("overall", ""),
                scope_key(Input.ITEM, t[Input.ITEM][0]),
                scope_key(Input.TOPIC, t[Input.TOPIC][0]) if t[Input.TOPIC] else NO_KEY,
                *(scope_key(Input.SKILLS, skill) for skill in t[Input.SKILLS]),
            ]
            keys[row, : len(scopes)] = scopes
        return table


def scope_key(scope: str, value: str) -> int:
    """Names a scope without a vocabulary, so that practice on new skills and items counts too."""
    digest = hashlib.blake2b(f"{scope}\0{value}".encode(), digest_size=8).digest()
    return int.from_bytes(digest)


@dataclass(frozen=True)
class Statistics:
    """Sums over training answers, by item code and by skill code.

    Columns: answers, right answers, right answers less each student's usual margin over the
    items' means, first attempts, right first attempts.
    """

    items: np.ndarray
    skills: np.ndarray
    # Answers that an item needs to keep its item and bundle codes. One number, or one by item code.
    least_answers: np.ndarray | int = 1

    @cached_property
    def _skill_means(self) -> np.ndarray:  # (skills, 3)
        overall = _smooth(self.items.sum(axis=0), np.full(3, 0.5), 2.0)
        return _smooth(self.skills, overall, SKILL_PRIOR)

    def describe(self, table: np.ndarray) -> np.ndarray:
        """A copy of an item table, with each item's mean and difficulty."""
        skill_means = self._skill_means
        skills = trim(table["skills"])
        used = (skills != PAD)[..., None]
        prior = np.where(used, skill_means[skills], 0).sum(axis=1) / used.sum(axis=1)  # (items, 3)
        sums = self.items[table["item"]]
        means = _smooth(sums, prior, ITEM_PRIOR)
        described = table.copy()
        least = np.broadcast_to(self.least_answers, len(self.items))[table["item"]]
        described["item"][sums[:, 0] < least] = MISSING
        described["bundle"][(sums[:, 0] < least) & (least > 1)] = MISSING
        described["mean"] = means[:, 0]
        described["difficulty"] = np.column_stack(
            [logit(means), logit(prior[:, 0]), np.log1p(sums[:, 0]) / 3, sums[:, 0] == 0]
        )
        return described


def _smooth(sums: np.ndarray, prior: np.ndarray, weight: float) -> np.ndarray:
    """The plain, the ability-adjusted and the first-attempt mean, each pulled toward a prior."""
    means = (sums[..., [1, 2, 4]] + weight * prior) / (sums[..., [0, 0, 3]] + weight)
    return np.clip(means, 0.005, 0.995)


def logit(probability: np.ndarray) -> np.ndarray:
    return np.log(probability / (1 - probability))


def trim(padded: np.ndarray, least: int = 1) -> np.ndarray:
    """Drops the trailing columns that are zero in every row."""
    (used,) = np.logical_or.reduce(padded).nonzero()
    return padded[:, : max(least, used[-1] + 1 if len(used) else 0)]
