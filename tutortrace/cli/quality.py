"""The command that tells how well the serving model predicts."""

from typing import Annotated

import typer

from tutortrace.cli.options import id_option, open_service
from tutortrace.cli.output import Json, result, say, table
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
