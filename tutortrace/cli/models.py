"""Commands of the model registry."""

from pathlib import Path
from typing import Annotated

import typer

from tutortrace.cli.options import open_service
from tutortrace.cli.output import Json, result, say, table

app = typer.Typer(no_args_is_help=True, help="List, add, promote and roll back models.")
Version = Annotated[str, typer.Argument(metavar="VERSION")]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]
Serving = Annotated[
    str | None, typer.Option(metavar="VERSION", help="Only if this one serves now.")
]


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """Show the registered models, and which one serves."""

    listed = open_service().models.listed()
    status = "promoted, pinned" if listed.pinned else "promoted"
    rows = [
        [
            m.version,
            m.created_at,
            *(m.metrics[k].auc for k in ("validation", "test")),
            status if m.promoted else "",
        ]
        for m in listed.models
    ]
    text = table(["version", "trained", "validation AUC", "test AUC", ""], rows)
    if run := next(iter(listed.model_dump(mode="json")["trainings"]), None):
        text += f"\nThe last training run, of {run['started_at']}: {run['outcome']}."
    result(
        as_json,
        listed.model_dump(mode="json"),
        f"{text}\nServing: {listed.promoted}{', pinned' if listed.pinned else ''}",
    )


@app.command()
def add(
    folder: Folder,
    promote: Annotated[bool, typer.Option("--promote", help="And serve it.")] = False,
    as_json: Json = False,
) -> None:
    """Register a bundle folder. It brings the items that the catalogue lacks."""
    from tutortrace.serving.model.inference.bundle import Bundle

    bundle, models = Bundle.read(folder), open_service().models
    version = models.add(bundle)
    if promote:
        models.promote(version)
    text = f"Registered{' and promoted' if promote else ''} version {version}."
    result(as_json, {"version": version, "promoted": promote}, text)


@app.command()
def promote(version: Version, serving: Serving = None) -> None:
    """Serve this version, whatever its figures."""

    open_service().models.promote(version, serving=serving)
    print(f"Promoted version {version}.")


@app.command()
def rollback(
    serving: Serving = None,
    to: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Only if this one would serve.")
    ] = None,
) -> None:
    """Undo the last promotion, and pin what served before against `train --promote`."""
    from tutortrace.schemas.api import BASELINE

    version = open_service().models.rollback(serving, to)
    print(f"Rolled back to version {version}, which is now pinned.")
    if version == BASELINE:
        say(
            "Warning: no trained model serves now. `tutortrace models promote VERSION` undoes this."
        )


@app.command()
def unpin() -> None:
    """Let `train --promote` replace the promoted model again."""

    open_service().models.unpin()
    print("Unpinned.")


@app.command()
def prune(keep: Annotated[int, typer.Option(min=0, help="The newest to keep.")] = 5) -> None:
    """Remove old models, but never the one that serves or the one before it."""

    print(f"Removed: {', '.join(open_service().models.prune(keep)) or 'nothing'}.")


@app.command()
def export(version: Version, folder: Folder) -> None:
    """Write a registered model as a bundle folder, with its report."""

    from tutortrace.serving.files.writing.outputs import require_safe

    bundle = open_service().models.bundle(version)
    require_safe(folder / name for name in bundle.files)
    bundle.write(folder)
    print(f"Wrote version {version} to {folder}.")
