"""The commands that tell how well the serving model predicts, and what looks wrong."""

from typing import Annotated

import typer

from tutortrace.cli.options import id_option, open_service
from tutortrace.cli.output import Json, result, say, table
from tutortrace.schemas import limits
from tutortrace.schemas.errors import NotFoundError, TutorTraceError
from tutortrace.schemas.quality import Alert

FEW_ANSWERS = 500

alerts = typer.Typer(help="List and acknowledge alerts about answers.", no_args_is_help=True)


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
    text += "".join(f"\n{_described(alert)}" for alert in report.alerts)
    result(as_json, report.model_dump(), text)


@alerts.command("list")
def list_alerts(
    as_json: Json = False,
    class_id: Annotated[str | None, id_option("--class", "Only its alerts.")] = None,
) -> None:
    """List the alerts that are held, and what to look at."""
    held = open_service().alerts.listed(class_id)
    text = "\n".join(map(_described, held)) or "There are no alerts."
    result(as_json, {"alerts": [alert.model_dump() for alert in held]}, text)


@alerts.command()
def acknowledge(
    alert_ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every alert that is held.")] = False,
    as_json: Json = False,
) -> None:
    """End alerts that have been looked into."""
    if bool(alert_ids) == everything:
        raise TutorTraceError("Give either the alerts' ids or --all.")
    service = open_service()
    held = {alert.id for alert in service.alerts.listed()}
    for number in sorted(set(alert_ids or ()) - held):
        raise NotFoundError(f"No alert {number} is held. `tutortrace alerts list` shows their ids.")
    done = service.alerts.acknowledge(alert_ids or held)
    result(as_json, done.model_dump(), f"Alerts acknowledged: {len(done.alert_ids):,}.")


def _described(alert: Alert) -> str:
    return f"Alert {alert.id}, since {alert.since}: {alert.detail} {alert.advice}"
