"""Commands that move answers in and out."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutortrace.cli.options import ItemFile, home, open_service
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.serving.files.options import Format, ReadOptions

if TYPE_CHECKING:
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.service import Service

SUMMED = ("stored", "duplicates", "skipped", "ignored")  # over the files of one command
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
) -> None:
    """Store answers, items and skills. Answers that are already stored are not stored again."""
    from tutortrace.serving.files.reading import read_files
    from tutortrace.serving.files.scratch import scratch
    from tutortrace.serving.settings import Settings

    paths = [path, *(more or [])] if path else []
    if not (paths or items or skills):
        raise typer.BadParameter(
            "name a file of answers, or give --items or --skills.", param_hint="LOG"
        )
    settings, service = Settings(), cache(open_service)  # a mistake or a dry run makes no store
    has_store = bool(settings.database_url) or settings.store_file.exists()
    if settings.hash_emails and (has_store or not dry_run):
        options = replace(options, stored_id=lambda given: service().files.stored_id(given))
    with scratch(home()) as folder:
        stored = service().items.catalogue() if has_store else {}
        files = read_files(paths, items, skills, folder, options, stored)
        if files.skills and not dry_run:  # first, since the stored skills may close a cycle
            service().tutoring.update_skills(files.skills)
        done = [] if dry_run else _store_all(service(), files.logs, append)
        if not dry_run and not files.logs:
            service().files.store_items(files.items)
    reading = [line for summary in files.summaries for line in summary.lines()] + files.notes
    fields = {"files": [asdict(summary) for summary in files.summaries], "notes": files.notes}
    if dry_run:
        text = "\n".join([*reading, "Dry run: nothing was stored."])
        return result(as_json, fields | {"dry_run": True, "stored": 0}, text)
    say(*reading)
    counts = {name: sum(each[name] for each in done) for name in SUMMED}
    counts |= {"students": files.students, "items": len({item.item_id for item in files.items})}
    ids = {"import_id": done[-1]["import_id"] if done else None, "imports": done}
    lines = [*map(IMPORTED.format_map, done)]
    lines += [f"Stored {counts['items']:,} items."] if items and not done else []
    lines += [f"Stored {len(files.skills):,} skills."] if skills else []
    result(as_json, counts | ids | fields | {"skills": len(files.skills)}, "\n".join(lines))


def _store_all(service: "Service", logs: list["Log"], append: bool) -> list[dict[str, Any]]:
    done: list[dict[str, Any]] = []
    try:
        for log in logs:
            done.append(_store(service, log, append))
    except BaseException:
        say(*map(IMPORTED.format_map, done))  # the earlier files stay stored
        raise
    return done


def _store(service: "Service", log: "Log", append: bool) -> dict[str, Any]:
    earlier = {(row["file"], row["stored"]): row["id"] for row in service.imports.listed()}
    with bar("import") as show:
        done = service.imports.store(log, append=append, show=show)
    service.files.store_items(defaults=log.item_defaults)
    if log.format is Format.XAPI:
        service.statements.void(log.voided)
    twin = earlier.get((log.sheet.path.name, done.stored))
    if twin and done.stored and not done.duplicates:
        say(
            f"Warning: import {twin} stored as many answers from a file of this name. If these are "
            f"the same ones, read another way, run `tutortrace imports undo {twin}`."
        )
    return asdict(done)


def export(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help=".csv, .tsv, .jsonl, .parquet or .xlsx")
    ],
    student: Annotated[str | None, typer.Option(metavar="ID", help="Only this one.")] = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the items too.")] = None,
    as_json: Json = False,
) -> None:
    """Write the stored answers."""
    from tutortrace.serving.files.writing.outputs import require_safe

    if items and items.resolve() == path.resolve():
        raise typer.BadParameter("it must not be the file of answers.", param_hint="--items")
    require_safe([path, items])
    files = open_service().files
    count = files.export_answers(path, student)
    if items:
        say(f"Wrote {files.export_items(items):,} items to {items}.")
    result(as_json, {"count": count}, f"Wrote {count:,} answers to {path}.")


@imports.command("list")
def list_imports(as_json: Json = False) -> None:
    """Show each import's number, file and stored answers. One that was killed has no count."""

    rows = open_service().imports.listed()
    text = table(["import", "file", "started", "stored"], [list(row.values()) for row in rows])
    result(as_json, {"imports": rows}, text)


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="IMPORT", max=2**31)]) -> None:
    """Remove the answers that an import stored. Its items stay."""

    service = open_service()
    print(f"Removed {service.imports.undo(import_id):,} answers.")
    if any(row["id"] > import_id for row in service.imports.listed()):
        say("If a later import repeated some of them, run that one again.")
