"""Commands that move answers in and out."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tutortrace.cli.options import ItemFile, LogFile, home, open_service
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.serving.files.options import ReadOptions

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
    path: LogFile,
    items: ItemFile = None,
    append: Annotated[
        bool, typer.Option("--append", help="A file without timestamps holds only new answers.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Store a log of answers. Those already stored are not stored again."""
    from tutortrace.serving.files.log import Log
    from tutortrace.serving.files.scratch import scratch

    with scratch(home()) as folder, bar("import") as show:
        log = Log(path, folder, options, items)
        service = open_service()
        earlier = {(row["file"], row["stored"]): row["id"] for row in service.imports.listed()}
        done = service.imports.store(log, append=append, show=show)
    say(*log.notes)
    if (twin := earlier.get((path.name, done.stored))) and done.stored and not done.duplicates:
        say(
            f"Warning: import {twin} stored as many answers from a file of this name. If these are "
            f"the same ones, read another way, run `tutortrace imports undo {twin}`."
        )
    text = (
        f"Import {done.import_id}: {done.stored:,} answers stored, {done.duplicates:,} repeated, "
        f"{done.skipped:,} skipped; {done.students:,} students, {done.items:,} items."
    )
    result(as_json, asdict(done), text)


def export(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help=".csv, .tsv, .jsonl, .parquet or .xlsx")
    ],
    student: Annotated[str | None, typer.Option(metavar="ID", help="Only this one.")] = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the items too.")] = None,
    as_json: Json = False,
) -> None:
    """Write the stored answers."""
    from tutortrace.serving.files.outputs import require_safe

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
