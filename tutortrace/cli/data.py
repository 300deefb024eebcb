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
    from tutortrace.serving.files.reading import ReadFiles
    from tutortrace.serving.service import Service

COUNTS = (
    "{stored:,} answers stored, {changed:,} changed, {duplicates:,} repeated, {skipped:,} skipped"
)
IMPORTED = f"Import {{import_id}}: {COUNTS}; {{students:,}} students, {{items:,}} items."
WOULD_IMPORT = (
    "It would store {stored:,} answers and change {changed:,}; {duplicates:,} are repeats."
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
        Path | None,
        typer.Option("--skills", help="A file of skills' names, order and prerequisites."),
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
        if dry_run and not has_store:
            files.imports.extend(_counts_without_a_store(log) for log in files.logs)
        elif files.logs:
            _store_logs(service(), files, dry_run, append, class_id)
        elif not dry_run:
            service().imports.store_items(files.items)
        if not dry_run:
            service().imports.store_roster(files)
    reading = [line for summary in files.summaries for line in summary.lines()] + files.notes
    report = files.report(dry_run)
    if dry_run:
        reading += [*map(WOULD_IMPORT.format_map, files.imports), "Dry run: nothing was stored."]
        return result(as_json, report, "\n".join(reading))
    warnings = service().skills.warnings(files.skills) if files.skills else []
    say(*reading, *(f"Warning: {warning}" for warning in warnings))
    lines = [*map(IMPORTED.format_map, files.imports)]
    lines += [f"Stored {report['items']:,} items."] if items and not files.logs else []
    lines += [f"Stored {report['skills']:,} skills."] if skills else []
    if roster_id := files.roster_import.get("import_id"):
        lines.append(f"Import {roster_id}: Stored {report['members']:,} members of classes.")
    result(as_json, report, "\n".join(lines))


def _counts_without_a_store(log: "Log") -> dict[str, int]:
    counts = {"duplicates": log.duplicates, "skipped": log.skipped, "ignored": log.ignored}
    return {"stored": len(log), "changed": 0} | counts


def _store_logs(
    service: "Service", files: "ReadFiles", dry_run: bool, append: bool, class_id: str | None
) -> None:
    try:
        for place in range(len(files.logs)):
            with bar("import") as show:
                service.imports.store_log(
                    files, place, dry_run=dry_run, append=append, class_id=class_id, show=show
                )
    except BaseException:
        say(*(IMPORTED.format_map(done) for done in files.imports if not dry_run))  # these stay
        raise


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
    skills: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the skills too.")
    ] = None,
) -> None:
    """Write the stored answers."""
    from tutortrace.serving.files.writing.outputs import require_safe

    if items and items.resolve() == path.resolve():
        raise typer.BadParameter("it must not be the file of answers.", param_hint="--items")
    if skills and skills.resolve() in (path.resolve(), items and items.resolve()):
        raise typer.BadParameter("it needs a file of its own.", param_hint="--skills")
    require_safe([path, items, skills])
    service = open_service()
    accounts = None if student is None else service.students.require_accounts(student, exact)
    count = service.files.export_answers(path, accounts, voided)
    if items:
        say(f"Wrote {service.files.export_items(items):,} items to {items}.")
    if skills:
        written = service.files.export_skills(service.skills.in_order(), skills)
        say(f"Wrote {written:,} skills to {skills}.")
    fields = {"count": count} | ({"accounts": accounts} if accounts else {})
    result(as_json, fields, f"Wrote {count:,} answers to {path}.{listed_accounts(accounts)}")


@imports.command("list")
def list_imports(as_json: Json = False) -> None:
    """Show each import's number, file and stored answers. One that was killed has no count."""

    rows = [entry.model_dump() for entry in reversed(open_service().imports.page(None).imports)]
    header = ["import", "file", "started", "stored", "class", "changed", "members"]
    text = table(header, [list(row.values()) for row in rows])
    result(as_json, {"imports": rows}, text)


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="IMPORT", max=2**31)]) -> None:
    """Take back what an import stored and changed, unless another holds it too."""
    undone = open_service().imports.undo(import_id)
    print(f"Removed {undone.removed:,} answers.")
    if undone.restored:
        print(f"Put back the earlier marks or times of {undone.restored:,}.")
    if undone.members:
        print(f"Took {undone.members:,} students out of their classes.")
