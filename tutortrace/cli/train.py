"""The command that trains a model."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutortrace.cli import options as shared
from tutortrace.cli.options import MODEL, ItemFile
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.schemas.device import Device
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.presets import Preset, StageName

if TYPE_CHECKING:
    from tutortrace.schemas.manifest import Manifest, Metrics

NOT_PROMOTED = 3  # exit code

PresetOption = Annotated[
    Preset | None,
    typer.Option(metavar="P", help=f"One of {', '.join(Preset)}.", show_default="standard"),
]
Seed = Annotated[int | None, typer.Option(help="Of every random choice.", show_default="0")]
Config = Annotated[Path | None, typer.Option("--config", help="Settings in TOML. Flags win.")]
DeviceOption = Annotated[
    Device | None,
    typer.Option(
        metavar="D", help="cpu, cuda, or auto for a GPU if there is one.", show_default="auto"
    ),
]


def chosen_settings(config: Path | None, **flags: Any) -> dict[str, Any]:
    from tutortrace.training.settings import deep_merge, read_config

    overrides = {name: value for name, value in flags.items() if value is not None}
    chosen = deep_merge(read_config(config) if config else {}, overrides)
    if isinstance(chosen.get("time_budget"), str):
        chosen["time_budget"] = shared.seconds(chosen["time_budget"])
    return chosen


def train(
    options: ReadOptions,
    path: Annotated[
        Path | None, typer.Argument(metavar="LOG", help="A file of answers. Else the store.")
    ] = None,
    items: ItemFile = None,
    test: Annotated[Path | None, typer.Option(help="Other students' answers, to test on.")] = None,
    preset: PresetOption = None,
    time_budget: Annotated[
        str | None, typer.Option(help="End to end, such as 10m.", show_default="no limit")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="M", help=f"Reuse its architecture. {MODEL}")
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
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Skip the other methods and the report's plots.")
    ] = False,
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
    from tutortrace.serving.model.inference.bundle import FILES, require_writable
    from tutortrace.serving.scratch import scratch
    from tutortrace.training import pipeline
    from tutortrace.training.data.sources import gate_log, training_split
    from tutortrace.training.evaluation.gate import Verdict, promote_if_no_worse
    from tutortrace.training.runtime.ranks import process_group
    from tutortrace.training.runtime.run import Run
    from tutortrace.training.settings import TrainSettings, reusing

    limits = {"max_parameters": max_parameters, "max_latency_ms": max_latency_ms}
    search = {name: value for name, value in limits.items() if value is not None} or None
    chosen = chosen_settings(
        config, preset=preset, time_budget=time_budget, seed=seed, device=device, search=search
    )
    chosen |= {"report": False} if no_report else {}
    if architecture:
        chosen = reusing(shared.open_bundle(architecture).manifest, chosen)
    where = TrainSettings.resolve(chosen, answers=1).device  # a mistake is told before long work
    if out:
        require_safe([out / name for name in FILES], [path, items, test, config])
        require_writable(out)
    service = shared.open_service()
    with process_group(where) as ranks, scratch(shared.home()) as folder, ExitStack() as stack:
        run = Run(began=began)
        if ranks.is_main and stage is None:
            record = stack.enter_context(service.models.recorded_training())
        if ranks.is_main:
            run.checkpoints, run.bar = shared.home() / "checkpoints", bar
        with run.bar("read"):
            split = training_split(path or service, folder, options, items, test, say)
        settings = TrainSettings.resolve(chosen, split.training.answers)
        bundle = pipeline.train(split, settings, folder / "prepared", run, until=stage, ranks=ranks)
        if not ranks.is_main:
            return
        if bundle is None:
            return result(as_json, {"stage": stage}, f"Stopped after the {stage} stage.")
        if out:
            bundle.write(out)
        version = service.models.add(bundle)
        run.clean_up()
        verdict = Verdict(None)
        if promote:
            with run.bar("gate"):
                answers = gate_log(service, split.training.log, folder)
                verdict = promote_if_no_worse(service, version, answers)
        outcome = "not_promoted" if verdict.refusal else "promoted" if promote else "registered"
        record(outcome, version, verdict.refusal)

    refusal = verdict.refusal
    promoted = promote and refusal is None
    metrics = {name: m.model_dump() for name, m in bundle.manifest.metrics.items()}
    fields: dict[str, Any] = {
        "version": version,
        "promoted": promoted,
        "reason": refusal,
        "metrics": metrics,
    }
    fields["gate"] = {name: m.model_dump() for name, m in verdict.figures.items()}
    fields["search"] = bundle.manifest.search and bundle.manifest.search.model_dump()
    report = (
        f"is {out / 'report.html'}"
        if out
        else f"comes with `tutortrace models export {version} DIR`"
    )
    text = (
        f"Registered{' and promoted' if promoted else ''} version {version}. Its report {report}."
    )
    tables = [*_figures(bundle.manifest), _table(f"Gate, on {verdict.basis}", verdict.figures)]
    result(
        as_json, fields, "\n\n".join([_search_line(bundle.manifest), *filter(None, tables), text])
    )
    if refusal:
        say(f"Not promoted. {refusal}")
        raise typer.Exit(NOT_PROMOTED)


def _search_line(manifest: "Manifest") -> str:
    search, summary = manifest.search, manifest.architecture.summary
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
    for name, rival in list(tested.items())[1:]:
        if rival.auc and (manifest.metrics["test"].auc or 0) <= rival.auc:
            say(f"Warning: on test students, the model does not beat {name}.")
    if manifest.largest_jump and manifest.largest_jump.warning:
        say(f"Warning: {manifest.largest_jump.warning}")
    return [_table("On later answers", later), _table("On test students", tested)]


def _table(title: str, measured: dict[str, "Metrics"]) -> str:
    rows = [[name, m.auc, m.accuracy, m.log_loss, m.ece] for name, m in measured.items()]
    return table([title, "AUC", "accuracy", "log loss", "ECE"], rows) if rows else ""
