"""The maximum of each question whose export or grid gives none."""

from math import isclose

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import flags_for, is_named, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import MIN_STUDENTS


def settle_maxima(
    sheet: Sheet,
    marks: dict[str, list[float]],
    options: ReadOptions,
    is_grid: bool,
    total: float | None,
) -> dict[str, float]:
    """Takes each item's marks, and the quiz's `total` points if known. Raises if in doubt."""
    highest = {item_id: max(*points, 0) for item_id, points in marks.items()}
    labels = {item_id: item_id.removeprefix(f"{options.quiz} / ") for item_id in marks}
    given = options.max_points
    if given == "highest" or (not given and isclose(sum(highest.values()), total or -1)):
        return {item_id: most or 1.0 for item_id, most in highest.items()}
    if given:
        low = [
            labels[item_id]
            for item_id, most in highest.items()
            if 0 < most <= given / 2 < max(highest.values()) and len(marks[item_id]) >= MIN_STUDENTS
        ]
        if low := [label for label in low if not is_named(label, options.keep)]:
            raise TutorTraceError(
                f"{sheet.path}: nobody has over half of {given:g} points in {quoted_list(low)}. "
                "Give --max-points highest if they are worth fewer, or "
                f"{flags_for('--keep', low)} if not.",
                code="ambiguous_points",
            )
        return dict.fromkeys(marks, given)
    for item_id, most in highest.items():
        if most > 1 or (not is_grid and (total or most % 1)):
            other = f", or --ignore {labels[item_id]!r} if it is no question" if is_grid else ""
            raise TutorTraceError(
                f"{sheet.path}: {labels[item_id][:60]!r} has marks up to {most:g}, and no maximum. "
                "Give --max-points N if all questions have the same, or --max-points highest if "
                f"somebody has full marks in each{other}.",
                code="unknown_points",
            )
    return dict.fromkeys(marks, 1.0)
