"""The command that checks a machine and a model on it."""

import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tutortrace.cli.options import MODEL, PROMOTED, open_bundle
from tutortrace.cli.output import Json, result, say, table
from tutortrace.cli.train import DeviceOption
from tutortrace.schemas.device import Device


def doctor(
    model: Annotated[
        str | None, typer.Option(metavar="M", help=MODEL, show_default=PROMOTED)
    ] = None,
    device: DeviceOption = None,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Check this machine, training too. Needs no store or model."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Check a model on its device. Shows the provider, nodes on the CPU, parity and latency."""
    if everything:
        return _check_machine(model, device, as_json)
    from tutortrace.serving.model.inference import session
    from tutortrace.serving.model.inference.doctor import examine
    from tutortrace.serving.settings import Settings

    model, settings = model or PROMOTED, Settings()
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


def _check_machine(model: str | None, device: Device | None, as_json: bool) -> None:
    from tutortrace.cli.checklist import Checklist
    from tutortrace.serving.settings import Settings

    checks = []
    with tempfile.TemporaryDirectory(prefix="tutortrace-doctor-") as folder:
        for check in Checklist(device or Settings().device, model, Path(folder)).run():
            checks.append(check)
            # At once, since a faulty card can end the process.
            line = f"{check.status:<8} {check.name:<26} {check.detail}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    counts = Counter(check.status for check in checks)
    summary = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "not run"))
    fields = {"ok": not counts["failed"], "checks": [check._asdict() for check in checks]}
    result(as_json, fields, f"{summary}.")
    if counts["failed"]:
        raise typer.Exit(1)
