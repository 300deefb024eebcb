"""Commands that move answers in and out."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutortrace.cli.options import Exact, ItemFile, home, id_option, open_service
from tutortrace.cli.output import Json, bar, listed_accounts, result, say, table
from tutortrace.serving.files.options import ReadOptions

if TYPE_CHECKING:
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.service import Service

IMPORTED = (
    "Import {import_id}: {stored:,} answers stored, {duplicates:,} repeated, {skipped:,} skipped; "
    "{students:,} students, {items:,} items."
)

imports = typer.Typer(no_args_is_help=True, help="List imports, or undo one.")


def simulate(
    folder: Annotated[Path, typer.Argument(help="Gets answers.csv and items.csv.")] = Path(
        "simulated"
    ),
    students: Annotated[int, typer.Option(min=1)] = 300,
    answers: Annotated[int, typer.Option(min=1, help="Of a student, on average.")] = 100,
    items: Annotated[int, typer.Option(min=1)] = 150,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: Json = False,
) -> None:
    """Write a simulated course, in which students learn and forget."""
    from tutortrace.training.data import simulation

    total = simulation.simulate(folder, students=students, answers=answers, items=items, seed=seed)
    log, item_file = folder / simulation.ANSWERS_FILE, folder / simulation.ITEMS_FILE
    fields = {"answers": total, "log": str(log), "item_file": str(item_file)}
    result(as_json, fields, f"Wrote {total:,} simulated answers to {log}, and {item_file}.")


def import_(
    options: ReadOptions,
    path: Annotated[Path | None, typer.Argument(metavar="[LOG]", help="A file of answers.")] = None,
    items: ItemFile = None,
    skills: Annotated[
        Path | None, typer.Option("--skills", help="A file of skills' names and prerequisites.")
    ] = None,
    append: Annotated[
        bool, typer.Option("--append", help="A file without timestamps holds only new answers.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say how the files are read, and store nothing.")
    ] = False,
    as_json: Json = False,
    more: Annotated[
        list[Path] | None, typer.Argument(metavar="[MORE]...", help="Each is its own import.")
    ] = None,
    class_id: Annotated[str | None, id_option("--class", "Its students join this class.")] = None,
    roster: Annotated[
        Path | None, typer.Option("--roster", help="A file of class_id, student_id and name.")
    ] = None,
) -> None:
    """Store answers, items, skills and classes. No answer is stored twice."""
    from tutortrace.serving.files.reading import read_files
    from tutortrace.serving.scratch import scratch
    from tutortrace.serving.service.imports import ERASED_NOTE
    from tutortrace.serving.settings import Settings

    paths = [path, *(more or [])] if path else []
    if not (paths or items or skills or roster):
        raise typer.BadParameter(
            "name a file of answers, or give --items, --skills or --roster.", param_hint="LOG"
        )
    if class_id and not (paths or roster):
        raise typer.BadParameter("it needs a file of answers or a --roster.", param_hint="--class")
    settings, service = Settings(), cache(open_service)  # a mistake or a dry run makes no store
    has_store = bool(settings.database_url) or settings.store_file.exists()
    if settings.hash_emails and (has_store or not dry_run):
        options = replace(
            options, stored_id=lambda student_id: service().scope.pseudonym(student_id)
        )
    with scratch(home()) as folder:
        stored = service().items.catalogue() if has_store else {}
        files = read_files(paths, items, skills, folder, options, stored, roster, class_id)
        if files.skills and not dry_run:  # first, since the stored skills may close a cycle
            service().skills.update(files.skills)
        imported = [] if dry_run else _store_all(service(), files.logs, append, class_id)
        if not dry_run and not files.logs:
            service().imports.store_items(files.items)
        updates = files.roster.updates() if files.roster and not dry_run else []
        left_out = service().classes.import_roster(updates) if updates else 0
    reading = [line for summary in files.summaries for line in summary.lines()] + files.notes
    if dry_run:
        text = "\n".join([*reading, "Dry run: nothing was stored."])
        return result(as_json, files.report(None), text)
    warnings = service().skills.warnings(files.skills) if files.skills else []
    say(*reading, *(f"Warning: {warning}" for warning in warnings))
    report, lines = files.report(imported), [*map(IMPORTED.format_map, imported)]
    report["members"] -= left_out
    say(*[ERASED_NOTE.format(left_out)] * bool(left_out))
    lines += [f"Stored {report['items']:,} items."] if items and not imported else []
    lines += [f"Stored {report['skills']:,} skills."] if skills else []
    lines += [f"Stored {report['members']:,} members of classes."] if roster else []
    result(as_json, report, "\n".join(lines))


def _store_all(
    service: "Service", logs: list["Log"], append: bool, class_id: str | None
) -> list[dict[str, int]]:
    from tutortrace.serving.service.imports import DUPLICATE_WARNING

    imported: list[dict[str, int]] = []
    try:
        for log in logs:
            with bar("import") as show:
                imported.append(
                    service.imports.store(log, append=append, class_id=class_id, show=show)
                )
            if duplicate := service.imports.find_duplicate(imported[-1]):
                say(
                    DUPLICATE_WARNING.format(
                        duplicate, f"run `tutortrace imports undo {duplicate}`"
                    )
                )
    except BaseException:
        say(*map(IMPORTED.format_map, imported))  # the earlier files stay stored
        raise
    return imported


def export(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help=".csv, .tsv, .jsonl, .parquet or .xlsx")
    ],
    student: Annotated[str | None, typer.Option(metavar="ID", help="Only this person.")] = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the items too.")] = None,
    as_json: Json = False,
    voided: Annotated[
        bool, typer.Option("--voided", help="Voided ones too, and a --student's name and classes.")
    ] = False,
    exact: Exact = False,
) -> None:
    """Write the stored answers."""
    from tutortrace.serving.files.writing.outputs import require_safe

    if items and items.resolve() == path.resolve():
        raise typer.BadParameter("it must not be the file of answers.", param_hint="--items")
    require_safe([path, items])
    service = open_service()
    accounts = None if student is None else service.students.require_accounts(student, exact)
    count = service.files.export_answers(path, accounts, voided)
    if items:
        say(f"Wrote {service.files.export_items(items):,} items to {items}.")
    fields = {"count": count} | ({"accounts": accounts} if accounts else {})
    result(as_json, fields, f"Wrote {count:,} answers to {path}.{listed_accounts(accounts)}")


@imports.command("list")
def list_imports(as_json: Json = False) -> None:
    """Show each import's number, file and stored answers. One that was killed has no count."""

    rows = [entry.model_dump() for entry in reversed(open_service().imports.page(None).imports)]
    header = ["import", "file", "started", "stored", "class"]
    text = table(header, [list(row.values()) for row in rows])
    result(as_json, {"imports": rows}, text)


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="IMPORT", max=2**31)]) -> None:
    """Remove the answers that an import stored. Its items stay."""

    service = open_service()
    print(f"Removed {service.imports.undo(import_id).removed:,} answers.")
    if any(entry.id > import_id for entry in service.imports.page(1).imports):
        say("If a later import repeated some of them, run that one again.")
