"""The command that writes every student's mastery or predictions."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tutortrace.cli.options import home, id_option, open_service
from tutortrace.cli.output import Json, result, say


def predict(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="To write: .csv, .tsv, .jsonl, .parquet or .xlsx")
    ],
    class_id: Annotated[str | None, id_option("--class", "Only its members, with names.")] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Predict the items in its item_id column.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Up to a year ahead.", show_default="now")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of --items, such as cp1252.")] = "utf-8",
    as_json: Json = False,
) -> None:
    """Write every stored student's mastery, or their predictions for some items."""
    from tutortrace.serving.files.catalogue.item_list import read_item_ids
    from tutortrace.serving.files.tables.columns import quoted_list
    from tutortrace.serving.files.values import cells
    from tutortrace.serving.files.writing.outputs import require_safe
    from tutortrace.serving.scratch import scratch
    from tutortrace.serving.service.prediction_export import PredictionExport

    require_safe([path], [items])
    moment, item_ids = _moment(at), None
    _require_no_other_table(path)
    if items:
        with scratch(home()) as folder, cells.connect(folder) as db:
            item_ids = read_item_ids(db, items, encoding)
    export = PredictionExport(open_service(), class_id, moment)
    rows = export.write_predictions(path, item_ids) if item_ids else export.write_mastery(path)
    if unknown := sorted(export.unknown_items):
        say(f"Not in the catalogue, and so predicted as new items: {quoted_list(unknown, 5)}.")
    fields = {"count": rows, "students": export.students}
    result(as_json, fields, f"Wrote {rows:,} rows of {export.students:,} students to {path}.")


def _require_no_other_table(path: Path) -> None:
    """Other commands take their input in this place, so a log is easily given by mistake."""
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.files.opening import open_sheet
    from tutortrace.serving.files.values import cells
    from tutortrace.serving.scratch import scratch

    if not (path.is_file() and path.stat().st_size):
        return
    with scratch(home()) as folder, cells.connect(folder) as db, suppress(TutorTraceError):
        if "model_version" in open_sheet(db, path, {"modelversion": 1}, "utf-8").header:
            return
    raise TutorTraceError(
        f"{path} exists, and holds no predictions. FILE is what `predict` writes: name a new one."
    )


def _moment(text: str | None) -> int:
    from pydantic import TypeAdapter, ValidationError

    from tutortrace.schemas import clock
    from tutortrace.schemas.api import Ahead

    try:
        return clock.now() if text is None else TypeAdapter(Ahead).validate_python(text.strip())
    except ValidationError:
        hint = "write it like 2025-03-01 or 2025-03-01T09:00Z, up to a year ahead."
        raise typer.BadParameter(hint, param_hint="--at") from None
