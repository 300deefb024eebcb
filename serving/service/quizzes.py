"""Finds out which stored quiz an export is, by its attempts and questions."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import count

import sqlalchemy as sa

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import Format
from tutortrace.serving.files.statements import MOODLE_ATTEMPT
from tutortrace.serving.service.alignment import Alignment, Attempt, attempt_of
from tutortrace.serving.service.quiz_export import Comparison, Name, QuizExport
from tutortrace.serving.service.quiz_likeness import NEARLY_ALL, QUARTER_HOUR_MS, Likeness, reworded

NUMBERED = re.compile(r"\D{0,12}\d+\w?")  # a label such as Q3b, which says nothing of its question


def identify(
    connection: sa.Connection,
    log: Log,
    student_ids: list[str],
    catalogue: Mapping[str, Item],
    key_classes: Collection[int] | None,
) -> Name:
    """Returns the name that its item ids are to begin with. Raises where that cannot be known."""
    assert log.quiz
    export = QuizExport(
        connection, log, student_ids, catalogue, log.options.own_course, key_classes
    )
    name = log.quiz.name
    if log.options.quiz:
        is_first_grid = name not in export.stored and export.title(None) == name
        return None if is_first_grid else name
    if name is None and log.item_files:  # they say that the headings are the ids of items
        return None

    verdicts = {other: comparison.likeness for other, comparison in export.comparisons.items()}
    if same := _same_quizzes(export):
        return same[0]
    if unsure := [other for other in verdicts if verdicts[other] is Likeness.UNSURE]:
        raise _ambiguity(log, export, unsure[0])
    if name not in export.stored:
        return name

    # A stored quiz has this name, and none of these attempts.
    labels, theirs = set(export.labels.values()), export.stored[name]
    if not all(map(NUMBERED.fullmatch, labels & theirs.keys())):
        if verdicts.get(name) is Likeness.OTHER and export.is_untimed:
            raise _ambiguity(log, export, name)
        if name is None or 2 * len(labels & theirs.keys()) > len(labels):
            return name  # its questions are known by their words
    else:
        is_tagged_grid = name is None and any(catalogue[i].skills for i in theirs.values())
        may_be_same = name is None or labels == theirs.keys()
        if is_tagged_grid or (may_be_same and verdicts[name] is Likeness.UNRELATED):
            raise _ambiguity(log, export, name)
    base, taken = name or export.file_name, {*export.stored, export.title(None)}
    names = (base if number == 1 else f"{base} ({number})" for number in count(1))
    return next(new for new in names if new not in taken)


def _same_quizzes(export: QuizExport) -> list[Name]:
    """The one with most of the file's marks comes first, and among equals the one of its name."""
    comparisons = export.comparisons
    same = [name for name in comparisons if comparisons[name].likeness is Likeness.SAME]
    return sorted(same, key=lambda name: (-len(comparisons[name].shared), name != export.file_name))


def _ambiguity(log: Log, export: QuizExport, name: Name) -> ConflictError:
    title, comparison = export.title(name), export.comparisons[name]
    doubt = "none of its students has taken that"
    if shared := comparison.shared:
        equal = sum(comparison.read[cell] == comparison.stored[cell] for cell in shared)
        doubt = f"{equal:,} of the {len(shared):,} marks that both have are equal"
    elif comparison.stored:
        doubt = "its students have other attempts there"
    return ConflictError(
        f"{log.path} has the questions of the quiz {title!r}, and {doubt}. If it is that quiz, "
        f"give --quiz {title!r}. If not, give it a name of its own with --quiz NAME.",
        code="ambiguous_quiz",
    )


def align(
    connection: sa.Connection,
    log: Log,
    student_ids: list[str],
    catalogue: Mapping[str, Item],
    shared_catalogue: Mapping[str, Item],
    key_classes: Collection[int] | None,
    is_named: bool,
) -> Alignment:
    """Finds the attempts that are stored under other item ids or times. The log has its name.

    `shared_catalogue` is for a teacher's file, which an admin may have imported. A quiz that the
    user has named is compared with no other.
    """
    assert log.quiz
    export = QuizExport(
        connection, log, student_ids, catalogue, log.options.own_course, key_classes
    )
    name, alignment = log.quiz.name, Alignment()
    if log.format is Format.MOODLE and not is_named:
        alignment.passed_over = _sent_by_xapi(log, export)
    if shared_catalogue:
        shared = QuizExport(connection, log, student_ids, shared_catalogue, None, key_classes)
        if same := _same_quizzes(shared):
            export, name = shared, same[0]
    if name not in export.stored:
        return alignment

    def item_ids(quiz: Name) -> dict[str, str]:
        comparison, items = export.comparisons[quiz], export.stored[quiz]
        earlier = reworded(comparison.read, comparison.stored)
        stored = {i: items.get(earlier.get(label, label), i) for i, label in export.labels.items()}
        return {item_id: other for item_id, other in stored.items() if other != item_id}

    comparison = export.comparisons[name]
    _refuse_withdrawals(log, export, name, comparison)
    alignment.items, alignment.shift = item_ids(name), comparison.shift
    if not (is_named or export.is_untimed):  # late students may have come as a quiz of their own
        taken = _attempts_in_file(comparison)
        for other in _same_quizzes(export):
            attempts = _attempts_in_file(export.comparisons[other]) - taken
            alignment.items_by_attempt |= dict.fromkeys(attempts, item_ids(other))
    return alignment


def _attempts_in_file(comparison: Comparison) -> set[Attempt]:
    """Returns the attempts that are stored, by the times that the file gives them."""
    cells = zip(comparison.in_file, comparison.read, strict=False)
    return {attempt_of(*in_file[:2]) for in_file, read in cells if read in comparison.stored}


def _refuse_withdrawals(log: Log, export: QuizExport, name: Name, comparison: Comparison) -> None:
    """Stops where an attempt no longer has a mark that is stored, as for an excused student."""
    if log.skipped or "answers" in log.options.keep:
        return
    attempts, labels = {cell[:2] for cell in comparison.read}, set(export.labels.values())
    void = {
        (s, a.moment, a.item_id) for s, (_, rows) in export.answers.items() for a in rows if a.void
    }
    withdrawn = sorted(
        cell
        for cell in comparison.stored.keys() - comparison.read.keys()
        if cell.attempt == 1 and cell[:2] in attempts and cell.label in labels
        if (*cell[:2], export.stored[name][cell.label]) not in void
    )
    if withdrawn:
        raise ConflictError(
            f"{log.path} has no mark where {len(withdrawn):,} are stored, such as that of "
            f"{withdrawn[0].student_id!r} for {withdrawn[0].label!r}. To drop those, undo the "
            f"earlier imports of {export.title(name)!r}. To keep them, give --keep 'answers'.",
            code="withdrawn_answers",
        )


def _sent_by_xapi(log: Log, export: QuizExport) -> set[Attempt]:
    """Returns the attempts of a Moodle report that it has sent, by their minutes and marks.

    It sends no result for some kinds of question, so the report may have more right answers.
    """
    reported, sent = defaultdict[Attempt, float](float), defaultdict[Attempt, float](float)
    in_another_zone = 0
    for student_id, (read, stored) in export.answers.items():
        by_xapi = [a for a in stored if MOODLE_ATTEMPT in (a.group_id or "")]
        for answer in by_xapi:
            sent[attempt_of(student_id, answer.moment)] += answer.correct
        for _, moment, correct, score in read:
            reported[attempt_of(student_id, moment)] += bool(correct or score)
        minutes = {attempt_of(student_id, answer.moment)[1] for answer in by_xapi}
        for _, end in {attempt_of(student_id, moment) for _, moment, *_ in read}:
            gaps = (abs(end - minute) for minute in minutes)
            in_another_zone += any(gap < DAY_MS and not gap % QUARTER_HOUR_MS for gap in gaps)
    both = reported.keys() & sent.keys()
    if 2 * in_another_zone > len(reported) and not both:
        raise ConflictError(
            f"{log.path}: Moodle seems to have sent these attempts by xAPI, at other hours. Give "
            "the report's --time-zone, or for another quiz its name with --quiz NAME.",
            code="ambiguous_time_zone",
        )
    # Two quizzes with one deadline share their minutes, but then many attempts' marks do not fit.
    fitting = sum(sent[attempt] <= reported[attempt] for attempt in both)
    return both if fitting >= NEARLY_ALL * len(both) else set()
