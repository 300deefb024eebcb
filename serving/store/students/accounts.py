"""Finds every account that belongs to the person whom an id names."""

import re
from collections.abc import Callable, Collection, Iterator

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members, merged_ids
from tutortrace.schemas.tables import students
from tutortrace.serving.store.students import classes, merges, pseudonyms

_TAG = re.compile(r"~~[0-9a-f]{8}$|~\d+$")  # the second is how uploads used to number taken ids


def merged_with(connection: sa.Connection, student_ids: Collection[str]) -> set[str]:
    """Returns the ids, the accounts that they were merged into, and all aliases of those."""
    current = set(merges.current_ids(connection, student_ids).values())
    return {*student_ids, *current, *merges.former_ids(connection, current)}


def find(connection: sa.Connection, student_id: str, key: bytes) -> list[str]:
    """Returns the known ids of the person, aliases included. It reads every id.

    These are the id and those merged with it, each as a class's upload would store it, and an
    email address in any letter case or as a hash under the store's `key`.
    """
    names = merged_with(connection, pseudonyms.spellings(student_id, key))
    names = {spelling for name in names for spelling in pseudonyms.spellings(name, key)}
    class_ids = classes.ids(connection)
    # Where addresses are hashed, an upload's id that holds one in the clear is hashed whole.
    addresses = [name for name in names if pseudonyms.EMAIL.fullmatch(name)]
    uploaded = (f"{class_id}/{address}" for class_id in class_ids for address in addresses)
    whole_ids = {spelling for name in uploaded for spelling in pseudonyms.spellings(name, key)}
    # An address is one person's, so it needs no class to exist, as after a move to another store.
    personal = {spelling for name in addresses for spelling in pseudonyms.spellings(name, key)}
    tests = (names, class_test(connection)), (personal, bool)
    matches = [
        stored_id
        for stored_id in _ids_containing(connection, ["@", *names] if addresses else names)
        for wanted, is_class in tests
        if any(pseudonyms.folded(name) in wanted for name in names_in_files(stored_id, is_class))
    ]
    matches += classes.known(connection, whole_ids)
    return sorted(classes.known(connection, merged_with(connection, matches)))


def class_test(connection: sa.Connection) -> Callable[[str], bool]:
    """Returns a test of whether a text is a class's id. Of a deleted class, its course tells."""
    class_ids = classes.ids(connection)
    courses = {re.sub(r" \(\d+\)$", "", course) for course in classes.courses(connection)}
    return lambda text: text in class_ids or classes.course_name(text) in courses


def _ids_containing(connection: sa.Connection, texts: Collection[str]) -> Iterator[str]:
    columns = students.c.student_id, members.c.student_id, merged_ids.c.former_id
    for column in columns:
        conditions = (column.contains(text, autoescape=True) for text in texts)
        yield from connection.scalars(sa.select(column).where(sa.or_(*conditions))).all()


def names_in_files(stored_id: str, is_class: Callable[[str], bool]) -> set[str]:
    """Returns the id, and those from which a teacher's upload could have made it."""
    names, untagged = {stored_id}, _TAG.sub("", stored_id)
    for slash in re.finditer("/", stored_id):
        if is_class(stored_id[: slash.start()]):
            names |= {untagged, stored_id[slash.end() :], untagged[slash.end() :]}
    return names
