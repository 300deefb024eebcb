"""Which skill to work on next. It follows from the student's answers, with no session to keep."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tutortrace.serving.live.kernels.levels import Level
from tutortrace.serving.tutoring.status import UNSEEN, SkillStatus

PAUSE = 3  # answers on mastered skills, where nothing else can break a long run on one skill
CHECK_EVERY = 5  # answers between two checks of a prerequisite, while the student struggles
SECURE = 2.5  # the level, in logits, of a prerequisite that needs no check


class Step(NamedTuple):
    skill: str
    reason: str


@dataclass(frozen=True)
class LearningPath:
    skills: set[str]  # that have an item to give
    answers: int  # all the student's
    levels: Mapping[str, Level]  # these two are of the skills that the student has practised
    statuses: Mapping[str, SkillStatus]
    prerequisites: Mapping[str, Sequence[str]]
    patience: int
    easiest_first: Callable[[Sequence[str]], list[str]]

    def reviews(self) -> list[Step]:
        """Returns the skills that are due, the most faded first."""
        due = [(s.level, skill) for skill, s in self.statuses.items() if s.status == "review"]
        return [Step(skill, "review") for _, skill in sorted(due)]

    def lessons(self) -> Iterator[Step]:
        """Yields the skills to learn, the most pressing first. A skill may come twice."""
        begun = sorted(self._open & self.statuses.keys(), key=lambda s: (self._since(s), s))
        going = [skill for skill in begun if not self._resting(skill)]
        for skill in going[:1]:
            yield from self._toward(skill)
        yield from (Step(skill, "current_skill") for skill in going if not self._missing(skill))
        unseen = sorted(self._open - self.statuses.keys())
        ready = self.easiest_first([skill for skill in unseen if not self._missing(skill)])
        yield from (Step(skill, "new_skill") for skill in ready)
        # All that is left is resting, or waits for a skill that is.
        for skill in [*going, *unseen]:
            if all(map(self._resting, self._missing(skill))):
                yield Step(skill, "current_skill" if skill in going else "change_of_skill")
        resting = [skill for skill in reversed(begun) if self._resting(skill)]
        if len(resting) == 1 and self._since(resting[0]) < PAUSE:
            known = sorted(self.skills - self._open, key=lambda s: (-self._since(s), s))
            yield from (Step(skill, "change_of_skill") for skill in known)
        yield from (Step(skill, "change_of_skill") for skill in resting)

    def _toward(self, skill: str) -> Iterator[Step]:
        """Yields the skill that was practised last, after any prerequisite that holds it up."""
        struggling = self._status(skill).status == "struggling"
        reason = "weak_prerequisite" if struggling else "prerequisite"
        waiting, seen = [skill], {skill}
        for later in waiting:
            missing = [earlier for earlier in self._missing(later) if earlier not in seen]
            seen.update(missing)
            waiting += sorted(missing, key=lambda s: (self._since(s), s))
            if later != skill and not self._missing(later) and not self._resting(later):
                yield Step(later, reason)
        if struggling and not self._missing(skill):
            weakest = min(self._needs(skill), key=lambda s: self._status(s).level, default=None)
            if (
                weakest
                and self._status(weakest).level < SECURE
                and self._since(weakest) >= CHECK_EVERY
            ):
                yield Step(weakest, reason)

    def _needs(self, skill: str) -> list[str]:
        """Returns the prerequisites. One with no item to give stands for its own."""
        found: list[str] = []
        waiting, seen = [skill], set()
        for later in waiting:
            for earlier in self.prerequisites.get(later, ()):
                if earlier not in seen:
                    seen.add(earlier)
                    (found if earlier in self.skills else waiting).append(earlier)
        return found

    def _missing(self, skill: str) -> list[str]:
        if skill not in self.prerequisites:
            return []
        return [earlier for earlier in self._needs(skill) if earlier in self._open]

    @cached_property
    def _open(self) -> set[str]:
        known = {skill for skill, s in self.statuses.items() if s.status in ("mastered", "review")}
        return self.skills - known

    def _status(self, skill: str) -> SkillStatus:
        return self.statuses.get(skill, UNSEEN)

    def _since(self, skill: str) -> int:
        """Returns the number of answers since the last one in this skill."""
        own = self.levels.get(skill)
        return self.answers - (own.last_answer if own else 0)

    def _resting(self, skill: str) -> bool:
        """Each round of answers that ends without mastery is followed by a longer rest."""
        own = self.levels.get(skill)
        if own is None or own.attempts % self.patience:
            return False
        return self._since(skill) < own.attempts
