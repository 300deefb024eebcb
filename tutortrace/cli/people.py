"""Commands for classes, and for students' accounts."""

from typing import Annotated

import typer

from tutortrace.cli.options import Exact, all_pages, id_argument, id_option, open_service
from tutortrace.cli.output import Json, listed_accounts, result, say, table
from tutortrace.schemas import limits

classes = typer.Typer(no_args_is_help=True, help="List, change and delete classes.")
students = typer.Typer(no_args_is_help=True, help="List, merge and erase students.")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")]
PENDING = "A long read keeps the erased rows in SQLite's files. A running service clears them soon."


@classes.command("list")
def list_classes(as_json: Json = False) -> None:
    """Show each class, and how many students it has."""
    service = open_service().classes
    pages = all_pages(lambda cursor: service.page(limits.PAGE, cursor))
    rows = [entry.model_dump() for page in pages for entry in page.classes]
    text = table(["class", "name", "students"], [list(row.values()) for row in rows])
    result(as_json, {"classes": rows}, text)


@classes.command()
def update(
    class_id: Annotated[str, id_argument()],
    name: Annotated[str | None, id_option("--name", "For people.", "NAME")] = None,
    add: Annotated[list[str] | None, id_option("--add", "A student. Repeat it for more.")] = None,
    remove: Annotated[list[str] | None, id_option("--remove", "Their answers stay.")] = None,
) -> None:
    """Make or change a class. For many students, use `import --roster`."""
    from tutortrace.schemas.classes import ClassUpdate

    if not set(add or ()).isdisjoint(remove or ()):
        raise typer.BadParameter("a student is both added and removed.", param_hint="--remove")
    fields = {"class_id": class_id, "add": add, "remove": remove} | ({"name": name} if name else {})
    open_service().classes.update([ClassUpdate.model_validate(fields)])
    print(f"Stored the class {class_id!r}.")


@classes.command()
def delete(
    class_id: Annotated[str, id_argument()],
    erase: Annotated[
        bool, typer.Option("--erase", help="And its students, whatever other classes they are in.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Delete a class. Its keys then no longer reach its students."""
    deleted = open_service().classes.delete(class_id, erase, dry_run)
    verb = "Would delete the class and erase" if dry_run else "Deleted the class and erased"
    result(as_json, deleted.model_dump(), f"{verb} {deleted.erased:,} students.")
    say(*[PENDING] * deleted.pending)


@students.command("list")
def list_students(
    class_id: Annotated[str | None, id_option("--class", "Only its members.")] = None,
    search: Annotated[
        str | None, id_option("--search", "A part of the id or name.", "TEXT")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the students who have answers, or a class's members."""
    service = open_service().students
    pages = all_pages(lambda cursor: service.page(limits.PAGE, cursor, search, class_id))
    rows = [student.model_dump(mode="json") for page in pages for student in page.students]
    columns = ["student_id", "name", "answers", "last_answer"]
    result(as_json, {"students": rows}, table(columns, [[*map(row.get, columns)] for row in rows]))


@students.command()
def merge(
    student_id: Annotated[str, id_argument()],
    into: Annotated[str, id_option("--into", "The account that stays.")],
    as_json: Json = False,
) -> None:
    """Give one account's answers and classes to another."""
    from tutortrace.schemas.classes import Merge

    service = open_service().students
    service.require_accounts(student_id, exact=True)
    merged = service.merge(Merge(student_id=student_id, into=into))
    result(as_json, merged.model_dump(), f"Moved {merged.moved:,} answers.")


@students.command("erase")
def erase_students(
    student_id: Annotated[str | None, id_argument("[ID]")] = None,
    prefix: Annotated[str | None, id_option("--prefix", "All whose ids begin so.", "TEXT")] = None,
    expected: Annotated[
        int | None, typer.Option(min=0, help="For --prefix: the students that a dry run found.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    exact: Exact = False,
) -> None:
    """Remove all that is held of a student. A --prefix is a dry run until --expected is given."""
    service = open_service().students
    if prefix and not student_id:
        dry_run = dry_run or expected is None
        erased = service.erase_by_prefix(prefix, dry_run, expected)
    elif student_id and not prefix and expected is None:
        service.require_accounts(student_id, exact)
        erased = service.erase(student_id, dry_run, exact)
    else:
        raise typer.BadParameter("give either an id or --prefix.", param_hint="ID")
    text = f"Erased {erased.deleted:,} answers."
    if dry_run:
        examples = ", ".join(map(repr, erased.examples or ()))
        such_as = f", such as {examples}" if prefix and examples else ""
        text = f"Would erase {erased.deleted:,} answers of {erased.students:,} students{such_as}."
        text += (
            f"\nTo do so, give --expected {erased.students}." if prefix and erased.students else ""
        )
    result(as_json, erased.model_dump(), text + listed_accounts(erased.accounts))
    say(*[PENDING] * erased.pending)
