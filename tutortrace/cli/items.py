"""Commands for the author of an item bank."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from tutortrace.cli.options import all_pages, id_argument, id_option, open_service
from tutortrace.cli.output import Json, result, table
from tutortrace.schemas import limits

if TYPE_CHECKING:
    from pydantic import BaseModel

    from tutortrace.schemas.bank import SuggestedSkill

app = typer.Typer(no_args_is_help=True, help="Tag, compare and check items, and mend a wrong key.")

Body = TypeVar("Body", bound="BaseModel")
Course = Annotated[str | None, id_option("--course", "Only its items.", "NAME")]
Count = Annotated[int, typer.Option("-k", min=1, max=limits.NEIGHBOURS, help="Items to show.")]
Before = Annotated[str | None, typer.Option(metavar="TIME", help="Only earlier answers; ISO 8601.")]


def _request(model: type[Body], **fields: Any) -> Body:
    from pydantic import ValidationError

    from tutortrace.schemas.errors import TutorTraceError, explain

    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise TutorTraceError(f"{explain(error)}.") from None


def _format_skills(skills: "list[SuggestedSkill]") -> str:
    return ", ".join(f"{skill.skill} ({skill.score:.0%})" for skill in skills) or "-"


@app.command()
def similar(
    item: Annotated[str, id_argument()], k: Count = 10, course: Course = None, as_json: Json = False
) -> None:
    """Show the items most like one."""
    from tutortrace.schemas.api import SimilarRequest

    request = _request(SimilarRequest, item_ids=[item], k=k, course=course)
    neighbours = open_service().similarity.similar(request, "item_id")
    rows = [[other.item_id, other.score] for other in neighbours.items]
    result(as_json, neighbours.model_dump(), table(["item", "score"], rows))


@app.command()
def vectors(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help=".csv, .tsv, .jsonl, .parquet or .xlsx")
    ],
    as_json: Json = False,
) -> None:
    """Write the vectors that the promoted model learned from the answers, a row for each item."""
    from tutortrace.serving.files.writing.outputs import require_safe

    require_safe([path])
    count = open_service().files.export_vectors(path)
    result(as_json, {"count": count}, f"Wrote the vectors of {count:,} items to {path}.")


@app.command()
def match(text: str, k: Count = 10, course: Course = None, as_json: Json = False) -> None:
    """Show the items and skills that fit a draft's text. Nothing is stored."""
    from tutortrace.schemas.bank import MatchRequest

    matches = open_service().bank.match(_request(MatchRequest, text=text, k=k, course=course))
    items = table(["item", "score"], [[other.item_id, other.score] for other in matches.items])
    result(as_json, matches.model_dump(), f"{items}\nSkills: {_format_skills(matches.skills)}")


@app.command()
def suggestions(
    accept: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="SCORE", help="Store suggestions this sure."),
    ] = None,
    course: Course = None,
    as_json: Json = False,
) -> None:
    """Suggest skills for the items that have none, the surest first."""
    from tutortrace.schemas.records import Item

    service = open_service()
    pages = all_pages(lambda at: service.bank.suggestions(limits.SUGGESTIONS_PAGE, at, course))
    suggested = [item for page in pages for item in page.items]
    suggested.sort(key=lambda item: -item.skills[0].score if item.skills else 0)
    accepted = [
        i for i in suggested if accept is not None and i.skills and i.skills[0].score >= accept
    ]
    service.imports.store_items([Item(item_id=i.item_id, skills=i.proposed) for i in accepted])
    text = table(
        ["item", "skills"], [[item.item_id, _format_skills(item.skills)] for item in suggested]
    )
    text += "" if accept is None else f"\nTagged {len(accepted):,} items."
    result(
        as_json,
        {"items": [item.model_dump() for item in suggested], "accepted": len(accepted)},
        text,
    )


def _show_groups(pages: list[Any], as_json: bool) -> None:
    item_groups = [group for page in pages for group in page.groups]
    text = "\n".join(", ".join(group.item_ids) for group in item_groups) or "There are none."
    result(as_json, {"groups": [group.model_dump() for group in item_groups]}, text)


@app.command()
def groups(course: Course = None, as_json: Json = False) -> None:
    """Show groups of like items that have no skills, a line each."""
    bank = open_service().bank
    _show_groups(all_pages(lambda cursor: bank.groups(cursor, course)), as_json)


@app.command()
def duplicates(course: Course = None, as_json: Json = False) -> None:
    """Show the items whose texts differ only in markup, case and spacing, a line each."""
    bank = open_service().bank
    _show_groups(all_pages(lambda cursor: bank.duplicates(limits.PAGE, cursor, course)), as_json)


@app.command()
def share(
    item_ids: Annotated[list[str] | None, id_argument("[ITEM]...")] = None,
    class_id: Annotated[str | None, id_option("--class", "All the items of this class.")] = None,
) -> None:
    """Give items that a class brought in to the whole installation, with their answers."""
    if not (item_ids or class_id):
        raise typer.BadParameter("name some items, or give --class.", param_hint="ITEM")
    print(f"Shared {open_service().items.share(item_ids or [], class_id):,} items.")


@app.command()
def remove_skill(skill: Annotated[str, id_argument("SKILL")], course: Course = None) -> None:
    """Remove a skill that no item has and no other skill needs."""
    open_service().skills.remove(skill, course)
    print("Removed.")


@app.command()
def statistics(
    item: Annotated[str | None, typer.Option(metavar="ID", help="Only this one.")] = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only items with a flag.")] = False,
    as_json: Json = False,
) -> None:
    """Show each item's difficulty, discrimination, time and flags."""
    items = open_service().items
    pages = all_pages(lambda cursor: items.statistics(limits.STATISTICS_PAGE, cursor, item))
    entries = [entry for page in pages for entry in page.items if entry.flags or not flagged]
    if flagged:
        entries.sort(key=lambda entry: -entry.key_evidence if "suspect_key" in entry.flags else 0)
    header = ["item", "answers", "right", "difficulty", "error", "discrimination", "ms", "flags"]
    rows = [
        [*list(dict(entry).values())[:7], " ".join(entry.flags), entry.likely_key, entry.voided]
        for entry in entries
    ]
    text = table([*header, "likely key", "voided"], rows)
    result(as_json, {"items": [entry.model_dump() for entry in entries]}, text)


@app.command()
def regrade(
    item: Annotated[str, id_argument()],
    key: Annotated[
        list[str] | None, typer.Option(metavar="RESPONSE", help="Repeat it for more.")
    ] = None,
    before: Before = None,
    undo: Annotated[bool, typer.Option("--undo", help="Put the earlier marks back.")] = False,
    as_json: Json = False,
) -> None:
    """Mark an item's answers by the option that each chose, also those still to come."""
    from tutortrace.schemas.tutoring import Regrade

    receipt = open_service().answers.regrade(
        _request(Regrade, item_id=item, keys=key or [], before=before, undo=undo)
    )
    result(as_json, receipt.model_dump(), f"Changed {receipt.changed:,} answers.")


@app.command()
def void(
    item: Annotated[str, typer.Argument(metavar="ID")],
    before: Before = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring the answers back.")] = False,
    as_json: Json = False,
) -> None:
    """Leave an item's answers out of every history and model, also those still to come."""
    from tutortrace.schemas.tutoring import ItemVoid

    request = _request(ItemVoid, item_id=item, before=before, void=not undo)
    changed = open_service().answers.void_item(request).changed
    text = f"{'Brought back' if undo else 'Voided'} {changed:,} answers."
    result(as_json, {"changed": changed}, text)
