"""Commands of the model registry."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutortrace.cli.options import PROMOTED, open_service
from tutortrace.cli.output import Json, result, say, table

if TYPE_CHECKING:
    from tutortrace.schemas.manifest import Metrics
    from tutortrace.serving.service.evaluation.gate import Verdict

WORSE = 3  # the exit code
KEPT_MODELS, KEPT_DAYS = 5, 30

app = typer.Typer(no_args_is_help=True, help="List, add, compare, promote and roll back models.")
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
        text += f" {run['detail']}" if run["detail"] else ""
    result(
        as_json,
        listed.model_dump(mode="json"),
        f"{text}\nServing: {listed.promoted}{', pinned' if listed.pinned else ''}",
    )


@app.command()
def add(
    folder: Folder,
    promote: Annotated[
        bool, typer.Option("--promote", help="Serve it, unless it is worse. Else exit with 3.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Register a bundle folder. It brings the items that the catalogue lacks."""
    from tutortrace.serving.model.inference.bundle import Bundle
    from tutortrace.serving.service.evaluation.gate import Verdict, promote_added

    bundle, service = Bundle.read(folder), open_service()
    version = service.models.add(bundle)
    verdict = promote_added(service, version) if promote else Verdict()
    if promote and not verdict.figures:
        say("The store has too few answers that are new to the model, so it was not judged.")
    report_registration(as_json, version, promote, verdict)


def report_registration(
    as_json: bool,
    version: str,
    promote: bool,
    verdict: "Verdict",
    fields: dict[str, Any] | None = None,
    paragraphs: Sequence[str] = (),
    closing: str = "",
    is_unchanged: bool = False,
) -> None:
    """Prints what became of a new model, and exits with 3 if the gate turned it down."""
    promoted = promote and verdict.refusal is None
    gate = {role: metrics.model_dump() for role, metrics in verdict.figures.items()}
    outcome = {"version": version, "promoted": promoted, "reason": verdict.refusal, "gate": gate}
    summary = f"Registered{' and promoted' if promoted else ''} version {version}.{closing}"
    if is_unchanged:
        summary = f"Version {version} is unchanged{', and serves' if promoted else ''}."
    paragraphs = [*paragraphs, metrics_table(f"Gate, on {verdict.basis}", verdict.figures), summary]
    result(as_json, outcome | (fields or {}), "\n\n".join(filter(None, paragraphs)))
    if verdict.refusal:
        say(f"Not promoted. {verdict.refusal}")
        raise typer.Exit(WORSE)


def metrics_table(title: str, measured: dict[str, "Metrics"]) -> str:
    rows = [[name, m.auc, m.accuracy, m.log_loss, m.ece] for name, m in measured.items()]
    return table([title, "AUC", "accuracy", "log loss", "ECE"], rows) if rows else ""


@app.command()
def compare(
    version: Version,
    against: Annotated[
        str, typer.Argument(metavar="OTHER", help="A version, or `baseline`.")
    ] = PROMOTED,
    as_json: Json = False,
) -> None:
    """Score two models on stored answers that neither has learned. Exit with 3 if it is worse."""
    from tutortrace.serving.service.evaluation import gate

    service = open_service(settles=False)
    version, against = (
        service.models.promoted() if v == PROMOTED else v for v in (version, against)
    )
    comparison = gate.compare(service.settings, version, against)
    title = f"On {comparison.metrics.count:,} answers"
    title += f" from {comparison.since}" if comparison.since else ""
    lines = [
        metrics_table(title, {version: comparison.metrics, against: comparison.against_metrics})
    ]
    for name, difference in ("AUC", comparison.auc), ("log loss", comparison.log_loss):
        interval = f"95%: {difference.low:+.4f} to {difference.high:+.4f}"
        lines.append(f"Difference in {name}: {difference.value:+.4f} ({interval})")
    lines.append(f"Model {version} is {'' if comparison.is_worse else 'no '}worse than {against}.")
    result(as_json, comparison.model_dump(), "\n".join(lines))
    if comparison.is_worse:
        raise typer.Exit(WORSE)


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
def prune(
    keep: Annotated[
        int | None, typer.Option(min=0, help="Keep only so many of the newest.")
    ] = None,
) -> None:
    """Remove all models but the five newest, and those that have served in the last 30 days.

    The one that serves and the one before it always stay.
    """
    models = open_service().models
    removed = models.prune(KEPT_MODELS, KEPT_DAYS) if keep is None else models.prune(keep, days=0)
    print(f"Removed: {', '.join(removed) or 'nothing'}.")


@app.command()
def export(version: Version, folder: Folder) -> None:
    """Write a registered model as a bundle folder, with its report."""

    from tutortrace.serving.files.writing.outputs import require_safe

    bundle = open_service().models.bundle(version)
    require_safe(folder / name for name in bundle.files)
    bundle.write(folder)
    print(f"Wrote version {version} to {folder}.")
