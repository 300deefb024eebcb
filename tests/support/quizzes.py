"""Files as teachers download them."""

from datetime import UTC, datetime

MONDAY = 1_741_000_320_000  # 2025-03-03T11:12Z


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def moodle(attempts):
    """Each attempt is a student, the moment of its end and its marks out of 1."""
    count = len(attempts[0][2])
    header = "Email address,Status,Completed," + ",".join(f"Q. {n + 1} /1.00" for n in range(count))
    return csv(header, [(s, "Finished", written(end), *marks) for s, end, marks in attempts])


def written(moment):
    return datetime.fromtimestamp(moment / 1000, UTC).strftime("%d %B %Y %H:%M")


def grid(marks_by_student):
    count = len(next(iter(marks_by_student.values())))
    header = "student," + ",".join(f"Q{n + 1}" for n in range(count))
    return csv(header, [(student, *marks) for student, marks in marks_by_student.items()])
