"""Matches a file's header to our field names."""

import re
from collections.abc import Collection, Sequence

from tutortrace.schemas.errors import TutorTraceError

ALIASES = {
    "student_id": ["student", "user_id", "user", "learner_id", "learner", "anon_student_id"],
    "item_id": ["item", "question_id", "question", "problem_id", "exercise_id", "qid"],
    "correct": ["is_correct", "answered_correctly", "correctness"],
    "timestamp": ["submitted_at", "answered_at", "datetime"],
    "skills": ["skill", "skill_id", "skill_ids"],
    "hints": ["hint_count", "hints_used", "num_hints"],
    "points": ["points_earned", "earned_points", "marks", "mark", "raw_score"],
    "max_points": [
        *("points_possible", "possible_points", "points_max", "out_of"),
        *("max_score", "maximum_score", "score_max", "max_marks", "max_mark"),
    ],
}


def normalized(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def spellings(field: str, chosen: dict[str, str]) -> set[str]:
    names = [chosen[field]] if field in chosen else [field, *ALIASES.get(field, [])]
    return {normalized(name) for name in names}


def find_heading(header: Sequence[str], name: str) -> list[int]:
    """The columns that a user means: those of exactly this name, or else of one like it."""
    exact = [i for i, heading in enumerate(header) if heading.strip() == name]
    key = normalized(name)
    return exact or [i for i, heading in enumerate(header) if key and normalized(heading) == key]


def is_named(label: str, names: Collection[str]) -> bool:
    """Whether one of the names that a user gave means this column, row or question."""
    return any(find_heading([label], name) for name in names)


def flags_for(flag: str, labels: Sequence[str]) -> str:
    return " ".join(f"{flag} {label!r}" for label in labels)


def choice_error(doubt: str, labels: Sequence[str], condition: str, code: str) -> TutorTraceError:
    """For columns, rows or questions that are read as they stand only under this condition."""
    keep, ignore = flags_for("--keep", labels), flags_for("--ignore", labels)
    return TutorTraceError(f"{doubt} Give {keep} if {condition}, or {ignore} if not.", code=code)


def is_own_export(header: Sequence[str], fields: Sequence[str], oldest_last: str) -> bool:
    """Whether the header is our fields in order, at least up to `oldest_last`.

    That is the last field in the first release's exports. Later releases added more.
    """
    return oldest_last in header and list(header) == list(fields)[: len(header)]


def quoted_list(names: Sequence[str], limit: int = 30) -> str:
    listed = ", ".join(repr(" ".join(name.split())[:60]) for name in names[:limit])
    return listed + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def match_columns(
    header: Sequence[str], fields: Collection[str], chosen: dict[str, str], source: str
) -> dict[str, int]:
    """The position of each field that the header has. Our own name outranks its aliases."""
    names = [normalized(name) for name in header]
    taken = {normalized(name) for name in chosen.values()}
    positions = {}
    for field in fields:
        if field in chosen:
            matching = find_heading(header, chosen[field])
        else:
            free = spellings(field, chosen) - taken
            matching = [i for i, name in enumerate(names) if name in free]
            matching = [i for i in matching if names[i] == normalized(field)] or matching
        if len(matching) > 1:
            candidates = " and ".join(repr(header[i]) for i in matching)
            raise TutorTraceError(
                f"{source}: {candidates} could each be {field}. "
                f"Choose with --column {field}=NAME, or rename one."
            )
        if matching:
            positions[field] = matching[0]
    return positions


def missing_column_error(
    field: str, header: Sequence[str], chosen: dict[str, str], source: str, advice: str = ""
) -> TutorTraceError:
    listed = quoted_list(header)
    if field in chosen:
        return TutorTraceError(f"{source} has no column {chosen[field]!r}. It has {listed}.")
    return TutorTraceError(
        f"{source} has no {field} column. It has {listed}. Name it with --column {field}=NAME."
        f"{advice}"
    )
