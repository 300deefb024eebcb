"""Commands that find a broken item and take its answers out."""

from typing import Annotated

import typer

from tutortrace.cli.options import open_service
from tutortrace.cli.output import Json, result, table

app = typer.Typer(no_args_is_help=True, help="Show items' statistics, or void an item's answers.")


@app.command()
def statistics(
    item: Annotated[str | None, typer.Option(metavar="ID", help="Only this one.")] = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only items with a flag.")] = False,
    as_json: Json = False,
) -> None:
    """Show each item's difficulty, discrimination, time and flags."""
    from tutortrace.schemas import limits

    items = open_service().items
    pages = [items.statistics(limits.STATISTICS_PAGE, None, item)]
    while cursor := pages[-1].next_cursor:
        pages.append(items.statistics(limits.STATISTICS_PAGE, cursor, item))
    found = [i.model_dump() for page in pages for i in page.items if i.flags or not flagged]
    header = ["item", "answers", "right", "difficulty", "error", "discrimination", "ms", "flags"]
    rows = [list((fields | {"flags": " ".join(fields["flags"])}).values()) for fields in found]
    result(as_json, {"items": found}, table(header, rows))


@app.command()
def void(
    item: Annotated[str, typer.Argument(metavar="ID")],
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only earlier answers; ISO 8601.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring the answers back.")] = False,
    as_json: Json = False,
) -> None:
    """Leave an item's answers out of every history and model. The item stays active."""
    from pydantic import ValidationError

    from tutortrace.schemas.errors import TutorTraceError, explain
    from tutortrace.schemas.tutoring import ItemVoid

    try:
        request = ItemVoid.model_validate({"item_id": item, "before": before, "void": not undo})
    except ValidationError as error:
        raise TutorTraceError(f"{explain(error)}.") from None
    changed = open_service().answers.void_item(request).changed
    text = f"{'Brought back' if undo else 'Voided'} {changed:,} answers."
    result(as_json, {"changed": changed}, text)
