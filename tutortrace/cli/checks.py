"""Commands that say how the serving model is doing."""

from dataclasses import asdict
from typing import Annotated

import typer

from tutortrace.cli.options import PROMOTED, id_option, open_bundle, open_service
from tutortrace.cli.output import Json, result, say, table
from tutortrace.cli.train import MODEL, DeviceOption
from tutortrace.schemas import limits

FEW_ANSWERS = 500


def quality(
    days: Annotated[int, typer.Option(min=1, max=limits.DAYS)] = 30,
    as_json: Json = False,
    class_id: Annotated[str | None, id_option("--class", "Only its students' answers.")] = None,
) -> None:
    """Score the serving model on newer answers, by day, and say whether to retrain."""
    service = open_service()
    service.worker.refresh()
    report = service.predictions.quality(days, class_id)
    periods = [(day.day, day.answers, day.metrics, day.baseline) for day in report.days]
    periods.append(
        ("all", sum(day.answers for day in report.days), report.overall, report.baseline)
    )
    rows = [
        [
            *(name, answers),
            *((model.count, model.auc, model.log_loss, model.ece) if model else [None] * 4),
            *((baseline.auc, baseline.log_loss) if baseline else [None] * 2),
        ]
        for name, answers, model, baseline in periods
    ]
    header = ["day", "answers", "scored", "AUC", "log loss", "ECE"]
    text = table([*header, "baseline AUC", "baseline log loss"], rows)
    if report.overall is None:
        say("There are no figures: they need answers that came after the model was trained.")
    elif report.overall.count < FEW_ANSWERS:
        say(f"Warning: figures from under {FEW_ANSWERS:,} answers are mostly chance.")
    text = f"Model {report.model_version}\n{text}\n{report.advice}".rstrip()
    text += "".join(f"\nAlert: {alert.detail}" for alert in report.alerts)
    result(as_json, report.model_dump(), text)


def doctor(
    model: Annotated[str, typer.Option(metavar="M", help=MODEL)] = PROMOTED,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Check a model on its device. Shows the provider, nodes on the CPU, parity and latency."""
    from tutortrace.serving.model.inference import session
    from tutortrace.serving.model.inference.doctor import examine
    from tutortrace.serving.settings import Settings

    settings = Settings()
    session.require(device or settings.device)
    report = examine(
        open_bundle(model), device or settings.device, settings.threads, settings.batching
    )
    on_cpu = ", ".join(f"{count} {op}" for op, count in (report.nodes_on_cpu or {}).items())
    difference = report.difference_from_cpu
    rows = [
        ["onnxruntime", report.onnxruntime],
        ["provider", report.provider],
        ["nodes on the CPU", "all" if report.nodes_on_cpu is None else on_cpu or "none"],
        ["difference from the CPU", "not a number" if difference is None else f"{difference:.1e}"],
        *([f"latency, {n} to predict", f"{ms:.2f} ms"] for n, ms in report.latency_ms.items()),
    ]
    result(as_json, {"model": model, **asdict(report)}, table(["model", model], rows))
    if difference is None:
        say(f"Error: the model gives values that are not numbers on {report.provider}.")
        raise typer.Exit(1)
    if not report.healthy:
        say("Error: this device's probabilities differ from the CPU's. Serve with --device cpu.")
        raise typer.Exit(1)
