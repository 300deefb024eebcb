"""The `compare` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutortrace.cli.options import ItemFile, LogFile, checked_id, home
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.cli.train import Config, DeviceOption, PresetOption, Seed, chosen_settings
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.evaluation.compare.names import Contestant, SplitBy

if TYPE_CHECKING:
    from tutortrace.training.evaluation.compare.results import Result

ROW_BY_ROW = "row by row, as in the paper: a group's earlier answers are visible, unlike in service"
AS_SERVED = "as served: no answer of a group is visible to the others"


def compare(
    options: ReadOptions,
    path: LogFile,
    items: ItemFile = None,
    contestant: Annotated[
        list[Contestant] | None,
        typer.Option(
            metavar="C",
            help=f"Repeatable; the rest are tested against the first: {', '.join(Contestant)}.",
            show_default="all",
        ),
    ] = None,
    folds: Annotated[int, typer.Option(min=2)] = 5,
    split: Annotated[SplitBy, typer.Option(help="What the folds hold out.")] = SplitBy.STUDENT,
    row_by_row: Annotated[
        bool, typer.Option("--row-by-row", help="Ignore groups, as the paper does.")
    ] = False,
    write_folds: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write the folds for another toolkit. By itself, it trains nothing."
        ),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="Repeatable. Score another toolkit's model on those folds."
        ),
    ] = None,
    preset: PresetOption = None,
    seed: Seed = None,
    config: Config = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Run the paper's experiments, fold by fold."""
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.files.writing.outputs import require_safe
    from tutortrace.serving.scratch import scratch
    from tutortrace.training.evaluation.compare import fold_files, results
    from tutortrace.training.evaluation.compare.folds import by_student, by_time
    from tutortrace.training.evaluation.compare.prediction_file import score_predictions
    from tutortrace.training.runtime.run import Run
    from tutortrace.training.settings import TrainSettings

    chosen = chosen_settings(config, preset=preset, seed=seed, device=device)
    if chosen.get("time_budget"):
        raise TutorTraceError(
            "compare gives every contestant equal steps, and takes no time_budget."
        )
    contestants = list(dict.fromkeys(contestant or Contestant))
    files = _named_files(predictions or [])
    outputs = fold_files.paths(write_folds, folds) if write_folds else []
    require_safe([options.bad_rows, *outputs], [path, items, config, *files.values()])
    scoring = ROW_BY_ROW if row_by_row else AS_SERVED
    fields = {"folds": folds, "split": split, "scoring": scoring}
    run = Run(checkpoints=home() / "checkpoints", bar=bar)
    with scratch(home()) as folder:
        log = Log(path, folder, options, items)
        require_safe(outputs, log.sources)
        say(*log.notes)
        splits = (by_time if split is SplitBy.TIME else by_student)(
            log, folds, row_by_row=row_by_row
        )
        if write_folds:
            fold_files.write(splits, outputs)
            written = f"Wrote {folds} folds by {split} to {write_folds}."
            if not (contestant or files):
                return result(as_json, fields | {"files": list(map(str, outputs))}, written)
            say(written)
        settings = TrainSettings.resolve(chosen, splits[0].split.training.answers)
        # A mistake in these is told before hours of training.
        others = score_predictions(files, splits, folder / "predictions")
        summaries = results.compare(splits, contestants, settings, folder, run, others)
    run.clean_up()
    text = f"{folds} folds by {split}, scored {scoring}.\n{_table(summaries)}"
    result(as_json, fields | {"results": list(map(asdict, summaries))}, text)


def _named_files(arguments: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        if not (name and file):
            raise typer.BadParameter("write it like hawkes=hawkes.csv.", param_hint="--predictions")
        if name in files or name in list(Contestant):
            raise typer.BadParameter(
                f"the name {name!r} is taken. Give this model another.", param_hint="--predictions"
            )
        files[checked_id(name)] = Path(file)
    return files


def _table(results: list["Result"]) -> str:
    header = ["contestant", "AUC", "accuracy", "RMSE", "parameters", "CPU seconds"]
    header += ["folds ahead", "p", f"against {results[0].contestant}"]
    rows = [
        [
            *(r.contestant, r.auc, r.accuracy, r.rmse),
            None if r.parameters is None else f"{r.parameters:,}",
            None if r.training_seconds is None else f"{r.training_seconds:,.1f}",
            *(r.folds_ahead, r.p_value, r.verdict),
        ]
        for r in results
    ]
    return table(header, rows)
