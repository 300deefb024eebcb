"""The `compare` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from tutortrace.cli.options import ItemFile, LogFile, home
from tutortrace.cli.output import Json, bar, result, say, table
from tutortrace.cli.train import Config, DeviceOption, PresetOption, Seed, chosen_settings
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.evaluation.compare.names import Contestant, SplitBy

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
    preset: PresetOption = None,
    seed: Seed = None,
    config: Config = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Run the paper's experiments, fold by fold."""
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.scratch import scratch
    from tutortrace.training.evaluation.compare import results
    from tutortrace.training.evaluation.compare.folds import by_student, by_time
    from tutortrace.training.runtime.run import Run
    from tutortrace.training.settings import TrainSettings

    chosen = chosen_settings(config, preset=preset, seed=seed, device=device)
    if chosen.get("time_budget"):
        raise TutorTraceError(
            "compare gives every contestant equal steps, and takes no time_budget."
        )
    contestants = list(dict.fromkeys(contestant or Contestant))
    run = Run(checkpoints=home() / "checkpoints", bar=bar)
    with scratch(home()) as folder:
        log = Log(path, folder, options, items)
        say(*log.notes)
        splits = (by_time if split is SplitBy.TIME else by_student)(
            log, folds, row_by_row=row_by_row
        )
        settings = TrainSettings.resolve(chosen, splits[0].split.training.answers)
        summaries = results.compare(splits, contestants, settings, folder, run)
    run.clean_up()

    scoring = ROW_BY_ROW if row_by_row else AS_SERVED
    header = [
        "contestant",
        "AUC",
        "accuracy",
        "RMSE",
        "folds ahead",
        "p",
        f"against {contestants[0]}",
    ]
    rows = [
        [r.contestant, r.auc, r.accuracy, r.rmse, r.folds_ahead, r.p_value, r.verdict]
        for r in summaries
    ]
    fields = {
        "folds": folds,
        "split": split,
        "scoring": scoring,
        "results": list(map(asdict, summaries)),
    }
    result(as_json, fields, f"{folds} folds by {split}, scored {scoring}.\n{table(header, rows)}")
