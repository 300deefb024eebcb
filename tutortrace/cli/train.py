"""The command that trains a model."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutortrace.cli import options as shared
from tutortrace.cli.models import metrics_table, report_registration
from tutortrace.cli.options import MODEL, ItemFile
from tutortrace.cli.output import Json, bar, result, say
from tutortrace.schemas.device import Device
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.presets import Preset, StageName

if TYPE_CHECKING:
    from tutortrace.schemas.manifest import Manifest, Metrics
    from tutortrace.serving.model.inference.bundle import Bundle
    from tutortrace.serving.service import Service

PresetOption = Annotated[
    Preset | None,
    typer.Option(metavar="P", help=f"One of {', '.join(Preset)}.", show_default="standard"),
]
Seed = Annotated[int | None, typer.Option(help="Of every random choice.", show_default="0")]
Config = Annotated[
    Path | None, typer.Option("--config", help="Settings in TOML, or a manifest.json. Flags win.")
]
DeviceOption = Annotated[
    Device | None,
    typer.Option(
        metavar="D", help="cpu, cuda, or auto for a GPU if there is one.", show_default="auto"
    ),
]


def chosen_settings(config: Path | None, **flags: Any) -> dict[str, Any]:
    from tutortrace.serving.settings import Settings
    from tutortrace.training.settings import deep_merge, normalised, read_config

    overrides = {name: value for name, value in flags.items() if value is not None}
    chosen = deep_merge(read_config(config) if config else {}, overrides)
    if "device" not in chosen and (device := Settings().device) is not Device.AUTO:
        chosen["device"] = device
    return normalised(chosen)


def train(
    options: ReadOptions,
    path: Annotated[
        Path | None, typer.Argument(metavar="LOG", help="A file of answers. Else the store.")
    ] = None,
    items: ItemFile = None,
    test: Annotated[Path | None, typer.Option(help="Other students' answers, to test on.")] = None,
    parent: Annotated[
        str | None,
        typer.Option("--from", metavar="M", help=f"Go on from its weights and settings. {MODEL}"),
    ] = None,
    architecture: Annotated[
        str | None,
        typer.Option(metavar="M", help=f"Reuse its architecture and settings. {MODEL}"),
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Read the answers as they stood then.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Read no earlier ones.")] = None,
    preset: PresetOption = None,
    time_budget: Annotated[
        str | None, typer.Option(help="End to end, such as 10m.", show_default="no limit")
    ] = None,
    seed: Seed = None,
    config: Config = None,
    device: DeviceOption = None,
    max_parameters: Annotated[int | None, typer.Option(help="A limit for the search.")] = None,
    max_latency_ms: Annotated[float | None, typer.Option(help="A limit for the search.")] = None,
    stage: Annotated[
        StageName | None,
        typer.Option(metavar="S", help=f"Stop after one of {', '.join(StageName)}."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Take up the last run that was cut off, on its data.")
    ] = False,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Skip the other methods and the report's plots.")
    ] = False,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append progress and curves as JSON Lines.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the bundle here too.")
    ] = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Serve it, if no worse. Else exit with 3.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search for a model, train it and register it. Run again after a kill, and it resumes."""
    began = time.monotonic()
    from tutortrace.serving.files.writing.outputs import require_safe
    from tutortrace.serving.model.inference.bundle import FILES
    from tutortrace.serving.scratch import scratch

    require_safe([events, *(out / name for name in FILES if out)], [path, items, test, config])
    service = shared.open_service() if os.environ.get("RANK", "0") == "0" else None
    with ExitStack() as stack:
        stack.enter_context(_ending_on_sigterm())
        if service and stage is None:
            record = stack.enter_context(service.models.recorded_training())
        from tutortrace.training import job, pipeline
        from tutortrace.training.data.sources import Sources
        from tutortrace.training.runtime.events import Events
        from tutortrace.training.runtime.ranks import process_group
        from tutortrace.training.runtime.run import Run
        from tutortrace.training.settings import TrainSettings

        emit = stack.enter_context(Events(events if service else None))
        limits = {"max_parameters": max_parameters, "max_latency_ms": max_latency_ms}
        chosen = chosen_settings(
            config,
            preset=preset,
            time_budget=time_budget,
            seed=seed,
            device=device,
            search={name: value for name, value in limits.items() if value is not None} or None,
            as_of=as_of,
            since=since,
            report=False if no_report else None,
        )
        where = TrainSettings.resolve(
            chosen, answers=1
        ).device  # a mistake is told before long work
        ranks = stack.enter_context(process_group(where))
        folder = stack.enter_context(scratch(shared.home()))
        if service is None:
            return pipeline.assist(folder, ranks)
        chosen, weights = _with_model(service, chosen, parent, architecture)
        request = job.Request(
            sources=Sources(path, options, items, test),
            chosen=chosen,
            parent=weights,
            until=stage,
            out=out,
            promote=promote,
            resume=resume,
        )
        checkpoints = shared.home() / "checkpoints"
        run = Run(began=began, checkpoints=checkpoints, bar=emit.following(bar), events=emit)
        outcome = job.run_job(request, service, folder, run, ranks, say)
        if outcome is None:
            return result(as_json, {"stage": stage}, f"Stopped after the {stage} stage.")
        record(outcome.name, outcome.version, outcome.verdict.refusal)
        emit("ended", outcome=outcome.name, version=outcome.version, detail=outcome.verdict.refusal)

    manifest, version = outcome.bundle.manifest, outcome.version
    fields = manifest.model_dump(include={"metrics"})
    fields["search"] = manifest.search and manifest.search.model_dump()
    report = f"comes with `tutortrace models export {version} DIR`"
    report = f"is {(out or outcome.out) / 'report.html'}" if outcome.out else report
    paragraphs = [_search_line(manifest), *_figures(manifest)]
    closing = f" Its report {report}."
    report_registration(
        as_json,
        version,
        outcome.promote,
        outcome.verdict,
        fields,
        paragraphs,
        closing,
        outcome.is_unchanged,
    )


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """A scheduler's deadline then leaves a record, as Ctrl-C does."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _with_model(
    service: "Service", chosen: dict[str, Any], parent: str | None, architecture: str | None
) -> tuple[dict[str, Any], "Bundle | None"]:
    """Returns the settings over an earlier model's, and that model if it lends its weights."""
    from tutortrace.schemas.api import BASELINE
    from tutortrace.serving.model.inference.bundle import WEIGHTS
    from tutortrace.training.settings import continuing, reusing

    if parent and architecture:
        raise typer.BadParameter("it does not go with --architecture.", param_hint="--from")
    if parent == shared.PROMOTED and service.models.promoted() == BASELINE:
        say("No model is promoted yet, so this run trains one in full.")
        return chosen, None
    if not (model := parent or architecture):
        return chosen, None
    bundle = shared.open_bundle(model)
    if parent and WEIGHTS in bundle.contents:
        return continuing(bundle.manifest, chosen), bundle
    if parent:
        say("That model's format keeps no weights, so this run trains its architecture anew.")
    return reusing(bundle.manifest, chosen), None


def _search_line(manifest: "Manifest") -> str:
    search, summary = manifest.search, manifest.architecture.summary
    if manifest.parent:
        return f"It went on from an earlier model's weights: {summary}."
    if search is None:
        return f"The architecture was given, so there was no search: {summary}."
    if search.winner_is_seed:
        verdict = f"a seed, with a validation loss of {search.winner_loss:.4f}"
    else:
        verdict = f"validation loss {search.winner_loss:.4f}"
        verdict += f", best seed {search.seed_loss:.4f}" if search.seed_loss else ""
    return f"The search scored {search.evaluations} architectures and chose {summary} ({verdict})."


def _figures(manifest: "Manifest") -> list[str]:
    def named(**names: str) -> dict[str, "Metrics"]:
        return {name: manifest.metrics[k] for k, name in names.items() if k in manifest.metrics}

    later = named(later="this model", later_live="the baseline")
    tested = named(
        test="this model",
        test_live="the baseline",
        test_boosting="boosting",
        test_best_lr="Best-LR",
        test_item_mean="item mean",
    )
    tested = {} if tested["this model"] == later.get("this model") else tested  # as in a refresh
    for name, rival in list(tested.items())[1:]:
        if rival.auc and (manifest.metrics["test"].auc or 0) <= rival.auc:
            say(f"Warning: on test students, the model does not beat {name}.")
    if manifest.largest_jump and manifest.largest_jump.warning:
        say(f"Warning: {manifest.largest_jump.warning}")
    return [metrics_table("On later answers", later), metrics_table("On test students", tested)]
