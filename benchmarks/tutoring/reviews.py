"""Flashcards: predictions and schedule on real logs, and the workload in a simulation."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from tests.support.api import T0
from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.inference.metrics import measure
from tutortrace.serving.model.live.evidence import Evidence
from tutortrace.serving.model.live.items import item_key
from tutortrace.serving.model.live.kernels import memory
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.model.students.state import StateSettings, StudentState, advance, estimate
from tutortrace.serving.settings import Settings

# The log loss of FSRS-6 once it is fitted to the earlier half, which no benchmark here computes.
FITTED_FSRS = {"anki": 0.435, "supermemo1": 0.242, "supermemo2": 0.234, "supermemo3": 0.338}
NEAR = 0.25  # the share of its gap by which a review may miss `review_at`
CARDS, NEW_DAILY, DAYS = 240, 2, 365
RETENTIONS = 0.75, 0.85, 0.92, 0.96  # asked of each scheduler, to trace its curve
COMPARED = 0.9  # the mean true recall at which their reviews are compared

Scheduler = Callable[[int, int, bool], float]  # takes a card, a day and an outcome; gives a gap


def run(folder: Path) -> None:
    for name in FITTED_FSRS:
        _real_log(name, folder / name)
    for rule in (_half_life, _power_law, _fast_forgetter):
        ours, fsrs, doubling = (_reviews_needed(rule, s) for s in (_tutortrace, _fsrs, _doubling))
        detail = f"{ours:.1f} and {fsrs:.1f} a card; doubling gaps {doubling:.1f}"
        report(f"simulated, {rule.__name__[1:]}: reviews / FSRS's defaults", ours / fsrs, detail)


def _review_at(state: StudentState, item_id: str) -> int:
    return int(state.cards.of(np.array([item_key(item_id)], np.uint64))["review_at"][0])


def _real_log(name: str, folder: Path) -> None:
    """Scores the later half's reviews of a card that was last seen on an earlier day."""
    log = Log(real("reviews") / f"{name}.csv.gz", folder, ReadOptions())
    model, history = LiveModel(), log.history(np.arange(1))
    history = LearningReplay.of(model, log.item_ids, [history]).estimated(history)
    state, settings, last = StudentState(), StateSettings.of(Settings()), {}
    scored, near = np.zeros((2, len(history)), bool)
    for row, packed in enumerate(estimates.pack(history.estimates)):
        card, at = log.item_ids[history.item[row]], int(history.timestamp[row])
        if card in last and row >= len(history) // 2:
            due, scored[row] = _review_at(state, card), at // DAY_MS > last[card] // DAY_MS
            near[row] = scored[row] and abs(at - due) <= NEAR * (due - last[card])
        review = Answer(card, bool(history.correct[row]), None, at, rating=int(history.rating[row]))
        state, last[card] = advance(state, [StoredAnswer.of(review, packed)], model, settings), at
    metrics = measure(history.correct[scored], estimates.probability(history.estimates)[scored])
    report(f"{name}: log loss", metrics.log_loss, f"AUC {metrics.auc:.3f}", most=FITTED_FSRS[name])
    recalled = history.correct[near].mean()
    detail = f"{recalled:.3f} of {near.sum():,} recalled"
    report("  reviews near `review_at`: distance from 0.9", abs(recalled - 0.9), detail, most=0.03)


# A rule of forgetting gives the chance after some days at a strength, and the strength afterwards.
def _half_life(strength: float, days: float, right: bool) -> tuple[float, float]:
    return 2 ** (-days / (8 * strength)), strength * 2.2 if right else max(1.0, strength / 2)


def _power_law(strength: float, days: float, right: bool) -> tuple[float, float]:
    """Strength grows most from a success that was hard."""
    chance = (1 + days / (12 * strength)) ** -0.6
    return chance, strength * (1.3 + 12 * (1 - chance)) if right else max(1.0, strength / 3)


def _fast_forgetter(strength: float, days: float, right: bool) -> tuple[float, float]:
    return math.exp(-days / (4 * strength)), strength * 1.6 + 1 if right else 1 + strength / 4


def _tutortrace(retention: float) -> Scheduler:
    model, settings, state = (
        LiveModel(),
        StateSettings.of(Settings(retention=retention)),
        StudentState(),
    )

    def schedule(card: int, day: int, right: bool) -> float:
        nonlocal state
        at, rows = T0 + day * DAY_MS + 10_000 * card, model.rows.add([str(card)])
        estimated, _ = estimate(state, rows, model, at)
        model.add_evidence(
            [str(card)], Evidence.of(1, np.zeros(1), np.array([right]), np.array([at]), estimated)
        )
        review = StoredAnswer.of(Answer(str(card), right, None, at), *estimates.pack(estimated))
        state = advance(state, [review], model, settings)
        return (_review_at(state, str(card)) - at) / DAY_MS

    return schedule


def _fsrs(retention: float) -> Scheduler:
    cards: dict[int, tuple[int, tuple[float, float]]] = {}

    def schedule(card: int, day: int, right: bool) -> float:
        rating = memory.GOOD if right else memory.AGAIN
        last, state = cards.get(card, (day, None))
        state = (
            memory.next_memory(*state, day - last, rating) if state else memory.first_memory(rating)
        )
        cards[card] = day, state
        return state[0] * (retention ** (-1 / memory.DECAY) - 1) / memory.CURVE

    return schedule


def _doubling(retention: float) -> Scheduler:
    """The retention sets the first gap, to which a lapse returns."""
    first, gaps = (1 - retention) ** 2 * 150, {}

    def schedule(card: int, day: int, right: bool) -> float:
        gaps[card] = 2 * gaps[card] if right and card in gaps else first
        return gaps[card]

    return schedule


def _reviews_needed(rule: Callable[..., tuple[float, float]], scheduler: Callable) -> float:
    """Returns the reviews of a card at the `COMPARED` recall, or NaN if that is out of range."""
    recall, reviews = np.array(sorted(_year(rule, scheduler(r)) for r in RETENTIONS)).T
    return float(np.interp(COMPARED, recall, reviews, left=np.nan, right=np.nan))


def _year(rule: Callable[..., tuple[float, float]], schedule: Scheduler) -> tuple[float, float]:
    """Returns the mean true recall over every card and day, and the reviews of a card."""
    random, chances, reviews = np.random.default_rng(0), [], 0
    ease, cards = random.lognormal(0, 0.4, CARDS), {}
    for day in range(DAYS):
        for card in range(min(CARDS, NEW_DAILY * (day + 1))):
            strength, last, due = cards.get(card, (1.0, day, day))
            days = (day - last) / ease[card]
            chance = rule(strength, days, True)[0]
            chances.append(chance)
            if day >= due:
                right, reviews = bool(random.random() < chance), reviews + 1
                strength = rule(strength, days, right)[1] if card in cards else strength
                cards[card] = strength, day, day + max(1, round(schedule(card, day, right)))
    return float(np.mean(chances)), reviews / CARDS
