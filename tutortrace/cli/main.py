"""The `tutortrace` command."""

import sys
from typing import Annotated

import typer

from tutortrace import __version__
from tutortrace.cli import (
    compare,
    data,
    demo,
    doctor,
    evaluate,
    items,
    models,
    operate,
    people,
    predict,
    quality,
    train,
)
from tutortrace.cli.options import forget_service, reads_files, settle_store
from tutortrace.cli.output import say

TRAINING_LIBRARIES = {"torch", "sklearn", "scipy", "onnx", "matplotlib", "jinja2"}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(data.simulate)
app.command("import")(reads_files(data.import_))
app.command()(data.export)
app.command()(reads_files(train.train))
app.command()(reads_files(evaluate.evaluate))
app.command()(reads_files(compare.compare))
app.command()(predict.predict)
app.command()(operate.serve)
app.command()(quality.quality)
app.command()(doctor.doctor)
app.add_typer(quality.alerts, name="alerts")
app.add_typer(models.app, name="models")
app.add_typer(data.imports, name="imports")
app.add_typer(items.app, name="items")
app.add_typer(people.classes, name="classes")
app.add_typer(people.students, name="students")
app.add_typer(operate.keys, name="keys")
app.add_typer(operate.db, name="db")


@app.callback(invoke_without_command=True, result_callback=settle_store)
def root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Knowledge tracing: from students' answers to next-answer probabilities over HTTP.

    Its state is in ./.tutortrace, or in the folder that TUTORTRACE_HOME names.
    """
    forget_service()
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app()
    except Exception as error:
        if (message := _error_message(error)) is None:
            raise
        say(f"Error: {message}")
        sys.exit(1)


def _unless_disk_full(failure: "sys.UnraisableHookArgs") -> None:
    """Hides the repeated disk-full error that a half-written file raises when it is collected."""
    from tutortrace.schemas.errors import is_disk_full

    if not (failure.exc_value and is_disk_full(failure.exc_value)):
        sys.__unraisablehook__(failure)


def _error_message(error: Exception) -> str | None:
    """Returns a message for an error that a user can act on, or None for a bug."""
    import sqlite3

    from pydantic import ValidationError
    from sqlalchemy.exc import DatabaseError
    from sqlalchemy.exc import TimeoutError as Busy

    from tutortrace.schemas.errors import TutorTraceError, explain, is_disk_full

    if is_disk_full(error):
        sys.unraisablehook = _unless_disk_full
        return "No space is left on the disk, or within a quota. Make room, and run this again."
    match error:
        case TutorTraceError():
            return str(error)
        case ModuleNotFoundError() if error.name in TRAINING_LIBRARIES:
            return f"This command needs {error.name}. Install TutorTrace with its `train` extra."
        case ValidationError() if error.title == "Settings":
            name, _, reason = explain(error).partition(":")
            return f"TUTORTRACE_{name.upper()}:{reason}."
        case DatabaseError() | sqlite3.DatabaseError():
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            # This is all that SQLite says of a quota, or when it has no room for its WAL index.
            hint = ". Is the disk full?" if cause == "disk I/O error" else ""
            return f"The database failed: {cause}{hint}"
        case Busy():
            return f"The database is busy: {error.args[0]}."
        case OSError():
            return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
