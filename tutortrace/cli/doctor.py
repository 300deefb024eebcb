"""The command that checks a machine and a model on it."""

from dataclasses import asdict
from typing import Annotated

import typer

from tutortrace.cli.options import MODEL, PROMOTED, open_bundle
from tutortrace.cli.output import Json, result, say, table
from tutortrace.cli.train import DeviceOption

FEW_ANSWERS = 500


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
