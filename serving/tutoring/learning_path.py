"""Which skill to work on next. It follows from the student's answers, with no session to keep."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.live.kernels.levels import BREAK_ANSWERS, Level
from tutortrace.serving.model.live.kernels.memory import SPACED_DAYS
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.tutoring.course_order import PROBES, passed_over
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in

CHECK_EVERY = 5  # answers between two checks of a prerequisite, while the student struggles
SECURE_LEVEL = 0.92  # the level of a prerequisite that needs no check
SHAKY_CHANCE = 0.8  # a skill with a lower chance of success is practised again on another day


class Step(NamedTuple):
    skill: SkillId
    reason: str
    needed_by: SkillId | None = None  # the skill in progress, of which this is a prerequisite


class LearningPath:
    def __init__(
        self, skills: set[SkillId], goals: set[SkillId], state: StudentState, policy: StatusPolicy
    ) -> None:
        """`skills` are those that have an item to give. `goals` are taught even if presumed."""
        self.skills, self._goals, self._state, self._policy = skills, goals, state, policy
        self._levels = levels_in(state, skills)
        self._statuses = policy.statuses(self._levels)
        self._struggling = {
            s for s, status in self._statuses.items() if status.status == "struggling"
        }

    def reviews(self) -> list[Step]:
        """Returns the skills that are due, the most overdue for their gap first."""
        due = [
            (
                (review_at - self._policy.at) / max(review_at - self._levels[skill].passed_at, 1),
                skill,
            )
            for skill, (status, review_at) in self._statuses.items()
            if review_at and status == "review"
        ]
        return [Step(skill, "review") for _, skill in sorted(due)]

    @cached_property
    def stuck(self) -> set[SkillId]:
        """The skills that many answers have not brought to mastery."""
        is_stuck = self._policy.is_stuck
        return {s for s, level in self._levels.items() if is_stuck(level, self._statuses[s])}

    def needs_easiest_items(self, skill: SkillId) -> bool:
        return skill in self.stuck and skill in self._struggling

    def needs_harder_item(self, skill: SkillId) -> bool:
        return skill in self._levels and self._policy.awaits_harder_item(skill, self._levels[skill])

    def lessons(self) -> Iterator[Step]:
        """Yields the skills to learn, the most pressing first. A skill may come twice."""
        begun = sorted(
            filter(self._is_begun, self._to_learn), key=lambda s: (self._answers_since(s), s)
        )
        active = [skill for skill in begun if not self._resting(skill)]
        # A skill with only right answers, as placement leaves many, only needs confirming.
        to_teach = [skill for skill in active if not self._is_flawless(skill)]
        current = to_teach or [
            skill for skill in active if self._answers_since(skill) < BREAK_ANSWERS
        ]
        for skill in current[:1]:
            yield from self._prerequisite_steps(skill)
        yield from (Step(skill, "current_skill") for skill in current if not self._missing(skill))
        unseen = self._in_turn(self._to_learn.difference(begun))
        yield from (self._step(skill) for skill in unseen if not self._missing(skill))
        yield from (Step(skill, "current_skill") for skill in active if not self._missing(skill))
        # Every remaining skill is resting, or has a prerequisite that is resting.
        for skill in [*active, *unseen]:
            if all(map(self._resting, self._missing(skill))) and not self._is_blocked(skill):
                yield Step(skill, "current_skill" if skill in active else "change_of_skill")
        resting = [s for s in reversed(begun) if self._resting(s) and not self._is_blocked(s)]
        if len(resting) == 1 and self._answers_since(resting[0]) < BREAK_ANSWERS:
            yield from self.known()
        yield from (Step(skill, "change_of_skill") for skill in resting)
        if self._waiting:  # fill the wait by confirming the waiting and the presumed skills
            unconfirmed = self._longest_ago(self._waiting | self._presumed)
            yield from (Step(skill, "change_of_skill") for skill in unconfirmed)

    def ahead(self) -> Iterator[Step]:
        """Yields the skills to learn with each after its prerequisites, for a set of several."""
        waiting = [s for s in self._in_turn(self._to_learn) if not self._is_blocked(s)]
        while waiting:
            left = set(waiting)
            waiting.remove(skill := next(s for s in waiting if left.isdisjoint(self._missing(s))))
            yield self._step(skill)

    def shaky(self) -> list[Step]:
        """Returns the weakest skill of an earlier day, since spaced practice lasts longer."""
        chances = [
            (level.chance, skill)
            for skill, level in self._levels.items()
            if 0 < level.last_time < self._policy.at - SPACED_DAYS * DAY_MS
            and level.chance < SHAKY_CHANCE
            and not (self._is_flawless(skill) or self._missing(skill) or skill in self.stuck)
        ]
        return [Step(min(chances)[1], "change_of_skill")] if chances else []

    def progress(self, skill: SkillId) -> Level | None:
        """Returns the student's level in a skill in which they have made a mistake."""
        return (
            self._levels[skill] if skill in self._levels and not self._is_flawless(skill) else None
        )

    def known(self) -> Iterator[Step]:
        """Yields the skills that need no teaching, for a change."""
        return (Step(s, "change_of_skill") for s in self._longest_ago(self.skills - self._to_learn))

    def _step(self, skill: SkillId) -> Step:
        return Step(skill, "current_skill" if skill in self._levels else "new_skill")

    def _is_begun(self, skill: SkillId) -> bool:
        """A skill that placement has only probed waits for its turn in the course's order."""
        probes = 0 if skill in self._policy.catalogue.prerequisites else PROBES
        return skill in self._levels and self._levels[skill].attempts > probes

    def _in_turn(self, skills: Iterable[SkillId]) -> list[SkillId]:
        """Returns them in order from the student's place on, and then back from there."""
        catalogue, done = self._policy.catalogue, self.skills - self._to_learn
        passed, ordered = (
            passed_over(catalogue, self.skills, self._levels, done),
            catalogue.in_order(skills),
        )
        return [s for s in ordered if s not in passed] + [s for s in ordered[::-1] if s in passed]

    def _prerequisite_steps(self, skill: SkillId) -> Iterator[Step]:
        """Yields any prerequisite that holds up the skill in progress."""
        struggling = skill in self._struggling
        reason = "weak_prerequisite" if struggling else "prerequisite"
        for earlier in self._all_missing(skill):
            if not self._missing(earlier) and not self._resting(earlier):
                yield Step(earlier, reason, skill)
        if struggling and not self._missing(skill):
            weakest = min(self._prerequisites(skill), key=self._level, default=None)
            if weakest and self._level(weakest) < SECURE_LEVEL and self._is_due_a_check(weakest):
                yield Step(weakest, reason, skill)

    def _prerequisites(self, skill: SkillId) -> list[SkillId]:
        """Returns the skill's prerequisites. One with no item to give is replaced by its own."""
        prerequisites: list[SkillId] = []
        to_expand, seen = [skill], set()
        for later in to_expand:
            for earlier in self._policy.catalogue.prerequisites.get(later, ()):
                if earlier not in seen:
                    seen.add(earlier)
                    has_item = earlier in self.skills and earlier not in self._waiting
                    (prerequisites if has_item else to_expand).append(earlier)
        return prerequisites

    def _missing(self, skill: SkillId) -> list[SkillId]:
        return [earlier for earlier in self._prerequisites(skill) if earlier in self._to_learn]

    def _all_missing(self, skill: SkillId) -> list[SkillId]:
        """Returns the missing prerequisites, then theirs, and so on."""
        queue, seen = [skill], {skill}
        for later in queue:
            missing = [earlier for earlier in self._missing(later) if earlier not in seen]
            seen.update(missing)
            queue += sorted(missing, key=lambda s: (self._answers_since(s), s))
        return queue[1:]

    def _is_blocked(self, skill: SkillId) -> bool:
        return not self._struggling.isdisjoint(self._all_missing(skill))

    @cached_property
    def _waiting(self) -> set[SkillId]:
        return {s for s, level in self._levels.items() if self._policy.awaits_occasion(s, level)}

    @cached_property
    def _presumed(self) -> set[SkillId]:
        return (self.skills - self._goals) & Knowledge(self._state, self._policy).presumed

    @cached_property
    def mastered(self) -> set[SkillId]:
        return {skill for skill, status in self._statuses.items() if status.is_mastered}

    @cached_property
    def _to_learn(self) -> set[SkillId]:
        return self.skills - self.mastered - self._waiting - self._presumed

    def _level(self, skill: SkillId) -> float:
        return self._levels[skill].level if skill in self._levels else 0.0

    def _is_flawless(self, skill: SkillId) -> bool:
        return self._levels[skill].passes == self._levels[skill].attempts

    def _is_due_a_check(self, skill: SkillId) -> bool:
        return skill not in self._levels or self._answers_since(skill) >= CHECK_EVERY

    def _answers_since(self, skill: SkillId) -> int:
        """Returns the number of answers since the last one in this skill."""
        level = self._levels.get(skill)
        return self._state.answers - (level.last_answer if level else 0)

    def _longest_ago(self, skills: set[SkillId]) -> list[SkillId]:
        return sorted(skills, key=lambda skill: (-self._answers_since(skill), skill))

    def _resting(self, skill: SkillId) -> bool:
        """Whether the skill is paused after `patience` answers in a row.

        The pause lasts for as many answers as the skill has had, so each is longer than the last.
        """
        level = self._levels.get(skill)
        if level is None or level.run < self._policy.settings.patience:
            return False
        return self._answers_since(skill) < level.attempts
