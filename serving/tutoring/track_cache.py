"""Students' tracks, at a cost that does not grow with their lifetime.

The filter runs over a window of the latest answers, which starts at the same place on every worker.
A level rests almost wholly on a skill's last few answers, so little is lost. The counts of a longer
history come from the live model, which resumes them from its snapshots.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tutortrace.serving.features.student_cache import Cache, Student
from tutortrace.serving.live.items import skill_key
from tutortrace.serving.live.kernels import OVERALL_KEY
from tutortrace.serving.live.stored import StoredLiveModel
from tutortrace.serving.live.students import Beliefs
from tutortrace.serving.store import samples
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.serving.tutoring.tracks import TRACK_BYTES, Track, Tracks

WINDOW = 512  # answers; the filter reads from one to two times as many
LAST_FEW = 8  # answers read of a skill that was last practised before the window


class _Entry(NamedTuple):
    key: tuple[int, int, int]  # the student's revision, the catalogue's, and the window's start
    window: Tracks
    older: dict[str, Track]


class TrackCache:
    def __init__(self, capacity_bytes: int) -> None:
        self.cache = Cache[_Entry](capacity_bytes)

    def __call__(self, student: Student, live: StoredLiveModel, index: CatalogueIndex) -> Tracks:
        number, answers, revision = student.counters[:3]
        if number is None or not answers:
            return Tracks()
        start = max(answers // WINDOW - 1, 0) * WINDOW
        beliefs = live.students(student).current if start else Beliefs()
        key, entry = (revision, student.catalogue.revision, start), self.cache.get(number)
        if entry is None or entry.key != key or entry.window.answers > answers:
            older = _older(student, beliefs, list(index.skills), start) if start else {}
            entry = _Entry(key, Tracks(start), older)
        if newer := student.latest(answers - entry.window.answers):
            entry = entry._replace(window=entry.window.advanced(newer, student.catalogue))
            nbytes = TRACK_BYTES * (1 + len(entry.window.skills) + len(entry.older))
            self.cache.put(number, entry, nbytes)
        if not start:
            return entry.window
        return replace(entry.window, skills=_recounted(entry.older | entry.window.skills, beliefs))


def _older(student: Student, beliefs: Beliefs, skills: list[str], start: int) -> dict[str, Track]:
    """Returns the tracks of the skills that were last practised before the window."""
    assert student.counters.id is not None
    own, found = beliefs.of([*map(skill_key, skills)]), {}
    overall = float(beliefs.of([int(OVERALL_KEY)])["ability"][0])
    for place in np.flatnonzero((own["last_answer"] > 0) & (own["last_answer"] <= start)).tolist():
        skill, belief, track = skills[place], own[place], None
        if moment := int(belief["last_time"]):
            last = samples.of_student(student.connection, student.counters.id, moment, LAST_FEW)
            track = Tracks().advanced(last, student.catalogue).skills.get(skill)
        if track is None:  # untimed answers cannot be looked up, so the abilities stand in
            level = overall + float(belief["ability"] + belief["outcome"])
            track = Track(level, best=level, last_time=moment or None)
        found[skill] = track
    return found


def _recounted(tracks: dict[str, Track], beliefs: Beliefs) -> dict[str, Track]:
    """Adds what the tracks missed of the answers before the window."""
    names = ["wins", "losses", "last_answer", "outcome"]
    counts = beliefs.of([*map(skill_key, tracks)])[names].tolist()
    found = {}
    for (skill, track), (wins, losses, last, outcome) in zip(tracks.items(), counts, strict=True):
        found[skill] = track._replace(last_answer=last)
        if wins + losses > track.attempts:
            found[skill] = found[skill]._replace(
                attempts=int(wins + losses),
                rights=int(wins),
                recent=(1 + outcome) / 2,
                last_right_time=track.last_right_time or track.last_time,
            )
    return found
