"""Which skill to work on next. It follows from the student's answers, with no session to keep."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.live.kernels.levels import BREAK_ANSWERS
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in

CHECK_EVERY = 5  # answers between two checks of a prerequisite, while the student struggles
SECURE = 0.92  # the level of a prerequisite that needs no check


class Step(NamedTuple):
    skill: SkillId
    reason: str


class LearningPath:
    def __init__(
        self,
        skills: set[SkillId],
        state: StudentState,
        policy: StatusPolicy,
        easiest_first: Callable[[Sequence[SkillId]], list[SkillId]],
    ) -> None:
        """`skills` are those that have an item to give."""
        self.skills, self._state, self._policy = skills, state, policy
        self._levels, self._easiest_first = levels_in(state, skills), easiest_first
        self._statuses = policy.statuses(self._levels)
        self._struggling = {s for s, own in self._statuses.items() if own.status == "struggling"}

    def reviews(self) -> list[Step]:
        """Returns the skills that are due, the most overdue for their gap first."""
        due = [
            (
                (own.review_at - self._policy.at) / (own.review_at - self._levels[skill].last_time),
                skill,
            )
            for skill, own in self._statuses.items()
            if own.review_at and own.status == "review"
        ]
        return [Step(skill, "review") for _, skill in sorted(due)]

    @cached_property
    def stuck(self) -> set[SkillId]:
        """The skills that the student still struggles with after a whole round of answers."""
        patience = self._policy.settings.patience
        return {skill for skill in self._struggling if self._levels[skill].attempts >= patience}

    def lessons(self) -> Iterator[Step]:
        """Yields the skills to learn, the most pressing first. A skill may come twice."""
        begun = sorted(self._open & self._levels.keys(), key=lambda s: (self._since(s), s))
        going = [skill for skill in begun if not self._resting(skill)]
        # A skill with only right answers, as placement leaves many, only needs confirming.
        to_teach = [skill for skill in going if not self._is_flawless(skill)]
        current = to_teach or [skill for skill in going if self._since(skill) < BREAK_ANSWERS]
        for skill in current[:1]:
            yield from self._toward(skill)
        yield from (Step(skill, "current_skill") for skill in current if not self._missing(skill))
        unseen = sorted(self._open - self._levels.keys())
        ready = self._easiest_first([skill for skill in unseen if not self._missing(skill)])
        yield from (Step(skill, "new_skill") for skill in ready)
        yield from (Step(skill, "current_skill") for skill in going if not self._missing(skill))
        # All that is left is resting, or waits for a skill that is.
        for skill in [*going, *unseen]:
            if all(map(self._resting, self._missing(skill))) and not self._is_blocked(skill):
                yield Step(skill, "current_skill" if skill in going else "change_of_skill")
        resting = [s for s in reversed(begun) if self._resting(s) and not self._is_blocked(s)]
        if len(resting) == 1 and self._since(resting[0]) < BREAK_ANSWERS:
            yield from self.known()
        yield from (Step(skill, "change_of_skill") for skill in resting)
        if self._waiting:  # the time can go to confirming what is only presumed
            unconfirmed = self._longest_ago(self._waiting | self._presumed)
            yield from (Step(skill, "change_of_skill") for skill in unconfirmed)

    def known(self) -> Iterator[Step]:
        """Yields the skills that need no teaching, for a change."""
        return (Step(s, "change_of_skill") for s in self._longest_ago(self.skills - self._open))

    def _toward(self, skill: SkillId) -> Iterator[Step]:
        """Yields any prerequisite that holds up the skill in progress."""
        struggling = skill in self._struggling
        reason = "weak_prerequisite" if struggling else "prerequisite"
        for earlier in self._all_missing(skill):
            if not self._missing(earlier) and not self._resting(earlier):
                yield Step(earlier, reason)
        if struggling and not self._missing(skill):
            weakest = min(self._needs(skill), key=self._level, default=None)
            if weakest and self._level(weakest) < SECURE and self._is_due_a_check(weakest):
                yield Step(weakest, reason)

    def _needs(self, skill: SkillId) -> list[SkillId]:
        """Returns the prerequisites. One with no item to give for now stands for its own."""
        found: list[SkillId] = []
        passed, seen = [skill], set()
        for later in passed:
            for earlier in self._policy.catalogue.prerequisites.get(later, ()):
                if earlier not in seen:
                    seen.add(earlier)
                    has_item = earlier in self.skills and earlier not in self._waiting
                    (found if has_item else passed).append(earlier)
        return found

    def _missing(self, skill: SkillId) -> list[SkillId]:
        return [earlier for earlier in self._needs(skill) if earlier in self._open]

    def _all_missing(self, skill: SkillId) -> list[SkillId]:
        """Returns the missing prerequisites, then theirs, and so on."""
        found, seen = [skill], {skill}
        for later in found:
            missing = [earlier for earlier in self._missing(later) if earlier not in seen]
            seen.update(missing)
            found += sorted(missing, key=lambda s: (self._since(s), s))
        return found[1:]

    def _is_blocked(self, skill: SkillId) -> bool:
        return not self._struggling.isdisjoint(self._all_missing(skill))

    @cached_property
    def _waiting(self) -> set[SkillId]:
        return {s for s, own in self._levels.items() if self._policy.awaits_occasion(s, own)}

    @cached_property
    def _presumed(self) -> set[SkillId]:
        return self.skills & Knowledge(self._state, self._policy).presumed

    @cached_property
    def _open(self) -> set[SkillId]:
        mastered = {skill for skill, own in self._statuses.items() if own.is_mastered}
        return self.skills - mastered - self._waiting - self._presumed

    def _level(self, skill: SkillId) -> float:
        return self._levels[skill].level if skill in self._levels else 0.0

    def _is_flawless(self, skill: SkillId) -> bool:
        return self._levels[skill].passes == self._levels[skill].attempts

    def _is_due_a_check(self, skill: SkillId) -> bool:
        return skill not in self._levels or self._since(skill) >= CHECK_EVERY

    def _since(self, skill: SkillId) -> int:
        """Returns the number of answers since the last one in this skill."""
        own = self._levels.get(skill)
        return self._state.answers - (own.last_answer if own else 0)

    def _longest_ago(self, skills: set[SkillId]) -> list[SkillId]:
        return sorted(skills, key=lambda skill: (-self._since(skill), skill))

    def _resting(self, skill: SkillId) -> bool:
        """Each round of answers that ends without mastery is followed by a longer rest."""
        own = self._levels.get(skill)
        if own is None or own.run < self._policy.settings.patience:
            return False
        return self._since(skill) < own.attempts
