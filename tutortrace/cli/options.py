"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.options import (
    Blanks,
    DateOrder,
    Format,
    RatingScale,
    ReadOptions,
    TimeUnit,
)

if TYPE_CHECKING:
    from tutortrace.serving.model.inference.bundle import Bundle
    from tutortrace.serving.service import Service

PROMOTED = "promoted"  # in place of a version
MODEL = "A bundle folder, a version, or `promoted`."
LogFile = Annotated[Path, typer.Argument(metavar="LOG", help="A file of answers.")]
ItemFile = Annotated[Path | None, typer.Option("--items", help="A file of items.")]
Exact = Annotated[
    bool, typer.Option("--exact", help="Only the account with this very id, and no CLASS/id.")
]


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar)


def checked_id(text: Any) -> Any:
    """The callback of an option or argument that is an id, or a list of them."""
    from tutortrace.schemas.limits import ID_LENGTH

    for one in text if isinstance(text, list) else [text]:
        if one is not None and not (0 < len(one) <= ID_LENGTH and _is_text(one)):
            raise typer.BadParameter(f"give text of up to {ID_LENGTH} characters.")
    return text


def _is_text(argument: str) -> bool:
    """False if the argument had undecodable bytes, which Python keeps as lone surrogates."""
    return argument == argument.encode(errors="replace").decode()


def id_option(name: str, text: str, metavar: str = "ID") -> Any:
    return typer.Option(name, help=text, metavar=metavar, callback=checked_id)


def id_argument(metavar: str = "ID") -> Any:
    return typer.Argument(metavar=metavar, callback=checked_id)


def _read_options(
    format: Annotated[
        Format, _option("--format", f"One of {', '.join(Format)}.", metavar="F")
    ] = Format.AUTO,
    column: Annotated[
        list[str] | None,
        _option(
            "--column",
            "Name the column of student_id, item_id, correct, timestamp, skills...",
            metavar="OURS=THEIRS",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        _option("--where", "Read only such rows. Repeat it for more.", metavar="COLUMN=VALUE"),
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("--ignore", "Leave a column out.", metavar="COLUMN")
    ] = None,
    keep: Annotated[
        list[str] | None,
        _option("--keep", "Read a doubtful column, row or question as it stands.", metavar="NAME"),
    ] = None,
    blanks: Annotated[
        Blanks | None, _option("--blanks", "Skip unanswered questions, or count them as wrong.")
    ] = None,
    course: Annotated[
        str | None, id_option("--course", "Of the items and skills that name none.", "NAME")
    ] = None,
    encoding: Annotated[str, _option("--encoding", "Such as cp1252 or utf-16.")] = "utf-8",
    sheet: Annotated[str | None, _option("--sheet", "Of a workbook.")] = None,
    skill_model: Annotated[
        str | None, _option("--skill-model", "DataShop's KC model, or ASSISTments' skill column.")
    ] = None,
    group_ties: Annotated[
        bool, _option("--group-ties", "Store a student's answers with one timestamp as a group.")
    ] = False,
    pass_mark: Annotated[float, _option("--pass-mark", "The least score that is correct.")] = 1.0,
    time_unit: Annotated[
        TimeUnit | None,
        _option("--time-unit", "Of numeric times: ns, us, ms, s, min, h or d.", metavar="U"),
    ] = None,
    time_origin: Annotated[
        str | None, _option("--time-origin", "The ISO date from which numeric times count.")
    ] = None,
    time_zone: Annotated[
        str | None,
        _option("--time-zone", "Of times that name none, such as Europe/London.", metavar="NAME"),
    ] = None,
    duration_unit: Annotated[
        TimeUnit | None,
        _option("--duration-unit", "Of elapsed_ms, if its column names none.", metavar="U"),
    ] = None,
    max_points: Annotated[
        str | None,
        _option("--max-points", "Of each question that states none. Or `highest`.", metavar="N"),
    ] = None,
    ratings: Annotated[
        RatingScale | None, _option("--ratings", "The scale of a flashcard log.")
    ] = None,
    quiz: Annotated[
        str | None,
        _option("--quiz", "For questions without ids. Else the file's name.", metavar="NAME"),
    ] = None,
    date_order: Annotated[DateOrder | None, _option("--date-order", "For 01/02/2024.")] = None,
    skip_bad_rows: Annotated[
        bool, _option("--skip-bad-rows", "Go on, and write them to the --bad-rows file.")
    ] = False,
    bad_rows: Annotated[Path, _option("--bad-rows", "Where they go.")] = Path("bad-rows.csv"),
) -> ReadOptions:
    values = {name: value for name, value in locals().items() if value is not None}
    from pydantic import ValidationError

    from tutortrace.schemas.errors import explain
    from tutortrace.serving.files.flags import ReadFlags

    try:
        flags = ReadFlags(**{name: values[name] for name in values.keys() - {"bad_rows", "course"}})
    except ValidationError as error:
        field, _, reason = explain(error).partition(": ")
        flag = "--" + field.partition(".")[0].replace("_", "-")
        raise typer.BadParameter(f"{reason}.", param_hint=flag) from None
    return flags.options(bad_rows, course)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options above, and hands them to it as its first argument."""
    shared = inspect.signature(_read_options).parameters
    command_parameters = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        from tutortrace.serving.files.writing.outputs import require_safe

        options = _read_options(**{name: arguments.pop(name) for name in shared})
        require_safe([options.bad_rows], [a for a in arguments.values() if isinstance(a, Path)])
        command(options, **arguments)

    parameters = [*command_parameters, *shared.values()]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def home() -> Path:
    from tutortrace.serving.settings import Settings

    return Settings().home


_opened: list["Service"] = []


def open_service(settles: bool = True) -> "Service":
    from tutortrace.serving.service import Service
    from tutortrace.serving.settings import Settings

    service = Service(Settings())
    _opened[:] = [service] if settles else []
    return service


def forget_service() -> None:
    _opened.clear()


def settle_store(*_: object, **__: object) -> None:
    """Ends a command that has succeeded, in case no service runs to relearn after its changes."""
    while _opened:
        from sqlalchemy.exc import SQLAlchemyError

        with suppress(TutorTraceError, SQLAlchemyError, OSError):  # the work stays in the backlog
            _opened.pop().settler.settle_if_quick()


def all_pages(page_at: Callable[[Any], Any]) -> list[Any]:
    """Returns every page. `page_at` takes a cursor, which is None for the first."""
    pages = [page_at(None)]
    while cursor := pages[-1].next_cursor:
        pages.append(page_at(cursor))
    return pages


def is_version(model: str) -> bool:
    return (model.isdecimal() or model == PROMOTED) and not Path(model, "manifest.json").exists()


def open_bundle(model: str) -> "Bundle":
    """Reads a bundle from a folder, or from the registry by its version."""
    from tutortrace.schemas.api import BASELINE
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.model.inference.bundle import Bundle

    if not is_version(model):
        return Bundle.read(Path(model))
    models = open_service().models
    version = models.promoted() if model == PROMOTED else model
    if version == BASELINE:
        raise TutorTraceError(
            "The store answers, but no model is promoted. Name a bundle folder or a version."
        )
    return models.bundle(version)
