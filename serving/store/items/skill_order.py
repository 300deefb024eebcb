"""The order of each course's skills: the numbers that were given, and else the order of arrival."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.tutoring_tables import skill_order, skills
from tutortrace.serving.store import sql

_IS_DECLARED = sa.exists().where(skills.c.digest == skill_order.c.digest)
_ADD = (
    "INSERT INTO skill_order AS old (digest, course, skill, arrival, items) VALUES {rows} "
    "ON CONFLICT (digest) DO UPDATE SET items = old.items + excluded.items"
)


def read(connection: sa.Connection) -> dict[SkillId, float]:
    """Returns each skill's number. One whose number was given to another follows that one.

    A course that declares no skill takes the numbers of those that were declared without one.
    """
    rows = connection.execute(sa.select(skill_order, _IS_DECLARED.label("is_declared"))).all()
    declaring = {row.course for row in rows if row.is_declared}
    inherited = {row.skill: row for row in rows if row.is_declared and not row.course}
    numbers: dict[SkillId, float] = {}
    taken, arrivals = defaultdict[str, set[float]](set), defaultdict(list)
    for row in rows:
        source = row if row.course in declaring else inherited.get(row.skill, row)
        if source.given is None:
            arrivals[row.course].append((source.arrival, SkillId(row.course, row.skill)))
        else:
            numbers[SkillId(row.course, row.skill)] = source.given
            taken[row.course].add(source.given)
    for course, unnumbered in arrivals.items():
        numbers |= _numbered(sorted(unnumbered), taken[course])
    return numbers


def _numbered(arrivals: list[tuple[int, SkillId]], taken: set[float]) -> dict[SkillId, float]:
    """A displaced skill goes just after the run of taken numbers, so that no other skill moves."""
    numbers, displaced, number = dict[SkillId, float](), defaultdict(list), 0
    run_ends = dict[float, float]()
    for given in sorted(taken, reverse=True):
        run_ends[given] = run_ends.get(given + 1, given)
    for arrival, skill in arrivals:
        number = max(arrival, number + 1)
        if number in taken:
            displaced[run_ends[number]].append(skill)
        else:
            numbers[skill] = number
    for end, waiting in displaced.items():
        room = min([1, *(given - end for given in taken if given > end)])
        numbers |= {s: end + room * n / (len(waiting) + 1) for n, s in enumerate(waiting, 1)}
    return numbers


def named(connection: sa.Connection, name: str) -> list[SkillId]:
    courses = connection.scalars(sa.select(skill_order.c.course).filter_by(skill=name))
    return [SkillId(course, name) for course in courses]


def count_items(connection: sa.Connection, changes: Mapping[SkillId, int]) -> dict[SkillId, int]:
    """Adds to skills' counts of items, and returns the earlier counts of those that were known.

    New skills go to the end of their course, in this order.
    """
    query = sa.select(*skill_order.c["course", "skill", "items"])
    stored = sql.where_in(
        connection, query, skill_order.c.digest, [sql.digest(*s) for s in changes]
    )
    earlier, rows = {SkillId(course, name): count for course, name, count in stored}, []
    last = _last_numbers(connection) if len(earlier) < len(changes) else defaultdict(int)
    for skill, change in changes.items():
        last[skill.course] += skill not in earlier
        rows.append((sql.digest(*skill), *skill, last[skill.course], change))
    sql.execute_for(connection, _ADD, rows)
    return earlier


def _last_numbers(connection: sa.Connection) -> defaultdict[str, int]:
    """Returns each course's highest number. One that declares no skill may yet inherit some."""
    numbers = read(connection)
    declared = [
        SkillId(*row) for row in connection.execute(sa.select(*skills.c["course", "skill"]))
    ]
    inherited = max([0, *(numbers.get(skill, 0) for skill in declared if not skill.course)])
    last = defaultdict(lambda: int(inherited), {skill.course: 0 for skill in declared})
    for skill, number in numbers.items():
        last[skill.course] = max(last[skill.course], int(number))
    return last


def give(connection: sa.Connection, numbers: Mapping[SkillId, float | None]) -> None:
    """None puts a skill back where it arrived."""
    rows = [(number, sql.digest(*skill)) for skill, number in numbers.items()]
    sql.execute_many(connection, "UPDATE skill_order SET given = ? WHERE digest = ?", rows)


def take_place(connection: sa.Connection, skill: SkillId, of: SkillId) -> None:
    place = sa.select(*skill_order.c["arrival", "given"]).filter_by(digest=sql.digest(*of))
    values = connection.execute(place).one()._asdict()
    connection.execute(skill_order.update().filter_by(digest=sql.digest(*skill)).values(values))


def forget_unused(connection: sa.Connection) -> None:
    """A skill that has no item and is not declared has no place, and is new if it comes again."""
    connection.execute(skill_order.delete().where(skill_order.c["items"] <= 0, ~_IS_DECLARED))


def in_course_order(items: Sequence[Item], numbers: Mapping[SkillId, float]) -> list[Item]:
    """Sorts items so that a store which is given them finds their skills in the same order.

    Each skill is opened by an item that, if possible, brings in no other skill out of turn.
    """
    by_skill = defaultdict(list)
    for item in items:
        for skill in item.skill_ids:
            by_skill[skill].append(item)
    ordered = sorted(by_skill, key=lambda skill: (skill.course, numbers[skill], skill.name))
    ranks, opened_at = {skill: rank for rank, skill in enumerate(ordered)}, dict[SkillId, int]()

    def disorder(item: Item) -> int:
        new = [ranks[skill] for skill in item.skill_ids if skill not in opened_at]
        return sum(abs(rank - due) for due, rank in enumerate(new, min(new)))

    openers = set()
    for skill in ordered:
        if skill not in opened_at:
            opener = min(by_skill[skill], key=disorder)
            openers.add(opener.item_id)
            opened_at |= {s: ranks[skill] for s in opener.skill_ids if s not in opened_at}

    def place(item: Item) -> tuple[int, bool]:
        opened = max(map(opened_at.__getitem__, item.skill_ids), default=len(ordered))
        return opened, item.item_id not in openers

    return sorted(items, key=place)
