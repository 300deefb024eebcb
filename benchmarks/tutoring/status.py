"""The status `mastered` against three right in a row and BKT, on held-out students."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numba import njit

from benchmarks.harness import report
from benchmarks.tutoring.classroom import Classroom, real_students
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.live.kernels.levels import Level
from tutortrace.serving.model.students.state import StudentState, advance
from tutortrace.serving.tutoring.mastery import MasteryScorer
from tutortrace.serving.tutoring.status import levels_in

SETS = ("assist09", "dbe_kt22", "algebra05")
NEXT = 5  # answers that show how a student did afterwards
BKT_THRESHOLD = 0.95
BKT_GRID = np.array(  # known at first, learned at each answer, guess and slip
    list(
        product(
            (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
            (0.01, 0.03, 0.07, 0.12, 0.2, 0.35),
            (0.05, 0.15, 0.25, 0.35, 0.5),
            (0.03, 0.07, 0.12, 0.2, 0.3),
        )
    )
)


@dataclass(frozen=True)
class Practice:
    """One student's answers in one skill, and their level after each."""

    skill: SkillId
    correct: list[bool]
    levels: list[Level]


def run(folder: Path) -> None:
    for name in SETS:
        items, training, held_out = real_students(name)
        room = Classroom(items, training)
        compare(name, room, room.estimated(held_out), fit_bkt(room))


def compare(
    name: str, room: Classroom, students: list[list[StoredAnswer]], bkt: dict[SkillId, np.ndarray]
) -> None:
    practices = [p for answers in students for p in _practices(room, answers) if p.skill in bkt]

    policy = room.policy(0)
    mastered_at = [
        _first(policy.status(p.skill, level).is_mastered for level in p.levels) for p in practices
    ]
    rivals = {
        "three in a row": [
            _first(n >= 2 and all(p.correct[n - 2 : n + 1]) for n in range(len(p.correct)))
            for p in practices
        ],
        "BKT": [
            _first(_bkt(np.array(p.correct), bkt[p.skill])[1] >= BKT_THRESHOLD) for p in practices
        ],
    }
    summaries = {rival: _described(practices, calls) for rival, calls in rivals.items()}
    for rival, described in summaries.items():
        report(f"{name}: right after {rival}", *described)
    report("  after `mastered`", *_described(practices, mastered_at))
    for rival, calls in rivals.items():
        gain = _gain_at_equal_attempts(practices, mastered_at, calls)
        report(f"    gain over {rival}, between calls at the same attempt", gain, least=0)
    low = _has_low_mastery(room, students)
    mastered, either = low["mastered"], low["mastered"] + low["review"]
    detail = f"of {len(mastered):,}; with those in `review`, {np.mean(either):.3f}"
    report("  `mastered` with a mastery under 0.5", np.mean(mastered), detail, most=0.03)


def _has_low_mastery(room: Classroom, students: list[list[StoredAnswer]]) -> dict[str, list[bool]]:
    """Asks just after each student's last answer. Returns the skills' results by their status."""
    scorer = MasteryScorer(room.predictor, room.catalogue, room.catalogue.skills)
    low = defaultdict(list)
    for answers in students:
        state = advance(StudentState(), answers, room.model, room.predictor.state_settings)
        for skill in scorer.score(state, room.policy(answers[-1].timestamp or 0)):
            low[skill["status"]].append(skill["mastery"] < 0.5)
    return low


def _practices(room: Classroom, answers: list[StoredAnswer]) -> list[Practice]:
    by_skill: dict[SkillId, Practice] = {}
    state = StudentState()
    for answer in answers:
        state = room.advanced(state, answer)
        for skill in room.catalogue[answer.item_id].skill_ids:
            practice = by_skill.setdefault(skill, Practice(skill, [], []))
            practice.correct.append(answer.correct)
            practice.levels.append(levels_in(state, [skill])[skill])
    return list(by_skill.values())


def _first(calls: Iterable[bool]) -> int:
    """Returns the number of answers before the first call, or 0 if there is none."""
    return next((n for n, called in enumerate(calls, 1) if called), 0)


def _practised(practices: list[Practice], calls: list[int]) -> float:
    return float(np.mean([n or len(p.correct) for p, n in zip(practices, calls, strict=True)]))


def _afterwards(practices: list[Practice], calls: list[int]) -> dict[int, list[float]]:
    """Returns the shares of right answers after the calls, by the attempt that led to each."""
    shares = defaultdict(list)
    for practice, n in zip(practices, calls, strict=True):
        if n and (later := practice.correct[n : n + NEXT]):
            shares[n].append(sum(later) / len(later))
    return shares


def _described(practices: list[Practice], calls: list[int]) -> tuple[float, str]:
    shares = np.concatenate(list(_afterwards(practices, calls).values()))
    return shares.mean(), f"{len(shares):,} calls; {_practised(practices, calls):.2f} practised"


def _gain_at_equal_attempts(practices: list[Practice], ours: list[int], theirs: list[int]) -> float:
    a, b = _afterwards(practices, ours), _afterwards(practices, theirs)
    both = sorted(a.keys() & b.keys())
    gains = [np.mean(a[n]) - np.mean(b[n]) for n in both]
    return float(np.average(gains, weights=[min(len(a[n]), len(b[n])) for n in both]))


def fit_bkt(room: Classroom) -> dict[SkillId, np.ndarray]:
    """Returns the likeliest parameters of each skill, on the training students."""
    likelihoods: dict[SkillId, np.ndarray] = defaultdict(lambda: np.zeros(len(BKT_GRID)))
    for answers in room.earlier:
        outcomes = defaultdict(list)
        for answer in answers:
            for skill in room.catalogue[answer.item_id].skill_ids:
                outcomes[skill].append(answer.correct)
        for skill, correct in outcomes.items():
            likelihoods[skill] += _grid_likelihoods(np.array(correct), BKT_GRID)
    return {skill: BKT_GRID[values.argmax()] for skill, values in likelihoods.items()}


@njit
def _grid_likelihoods(correct: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.array([_bkt(correct, parameters)[0] for parameters in grid])


@njit
def _bkt(correct: np.ndarray, parameters: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns the log-likelihood, and the chance that the skill is known after each answer."""
    known, learn, guess, slip = parameters
    total, after = 0.0, np.empty(len(correct))
    for n, right in enumerate(correct):
        if_known, if_not = (1 - slip, guess) if right else (slip, 1 - guess)
        chance = known * if_known + (1 - known) * if_not
        known = known * if_known / chance
        after[n] = known = known + (1 - known) * learn
        total += np.log(chance)
    return total, after
