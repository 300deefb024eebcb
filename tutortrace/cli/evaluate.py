"""The command that scores a model on a log."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutortrace.cli import options as shared
from tutortrace.cli.options import MODEL, ItemFile, LogFile
from tutortrace.cli.output import Json, result, say, table
from tutortrace.serving.files.options import ReadOptions

if TYPE_CHECKING:
    from tutortrace.serving.service.evaluation.groups import GroupFigures, Interval


def evaluate(
    options: ReadOptions,
    path: LogFile,
    model: Annotated[str, typer.Option(metavar="M", help=f"{MODEL} Or `baseline`.")],
    items: ItemFile = None,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Score only later answers. Earlier ones are still learned."
        ),
    ] = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="Students learn nothing from each other.")
    ] = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every scored probability here.")
    ] = None,
    groups: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Of student_id and group. Each group is scored too."),
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Of --groups, if it has several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a log into an empty store, and score what the API would have predicted."""
    from tutortrace.schemas.api import BASELINE
    from tutortrace.schemas.errors import TutorTraceError
    from tutortrace.serving.files.catalogue.group_file import read_group_file
    from tutortrace.serving.files.logs.cohort import Cohort
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.files.values.moments import parse_moment
    from tutortrace.serving.files.writing.outputs import require_safe
    from tutortrace.serving.model.inference.loading import LoadedBundle
    from tutortrace.serving.model.live.prior import NO_PRIOR
    from tutortrace.serving.scratch import scratch
    from tutortrace.serving.service.evaluation import scoring
    from tutortrace.serving.service.evaluation.groups import by_group
    from tutortrace.serving.service.evaluation.learned import learned_answers

    if group_by and not groups:
        raise typer.BadParameter("it needs --groups FILE.", param_hint="--group-by")
    require_safe([options.bad_rows, predictions], [path, items, Path(model), groups])
    moment = None if after is None else parse_moment(after, "--after")
    network, prior, catalogue = None, NO_PRIOR, {}
    if model != BASELINE or Path(model, "manifest.json").exists():
        bundle = shared.open_bundle(model)
        network, prior = LoadedBundle.load(model, bundle).onnx_network, bundle.live_prior
        catalogue = bundle.items()
    if shared.is_version(model) or network is None:
        catalogue = shared.open_service().items.catalogue()
    with scratch(shared.home()) as folder:
        log = Log(path, folder, options, items)
        require_safe([predictions], log.sources)
        group_file = read_group_file(log.db, groups, options, group_by) if groups else None
        say(*log.notes, *(group_file.check_against(log.student_ids) if group_file else ()))
        scored = scoring.evaluate(
            network,
            prior,
            Cohort.everyone(log),
            log.catalogue(catalogue),
            frozen=frozen,
            after=moment,
        )
        if not len(scored):
            raise TutorTraceError(f"--after {after}: no answer of {path} has a later timestamp.")
        if network and (learned := learned_answers(bundle, Cohort.everyone(log), moment)).any():
            if learned.all():
                raise TutorTraceError(
                    f"The model has learned all these answers of {path}, so figures on them would "
                    "be too high. Its report has fair ones. Give other students' or later answers."
                )
            say(f"Answers that the model has learned are not scored: {learned.sum():,}.")
            scored = scored[~learned]
        if predictions:
            scoring.write_predictions(scored, log, predictions)
        log.db.close()
    fields = scored.metrics().model_dump()
    if fields["auc"] is None:
        say("There is no AUC: the answers are all right or all wrong.")
    text = table(list(fields), [list(fields.values())])
    if group_file:
        figures = by_group(scored, log.student_ids, group_file.members)
        fields["groups"] = list(map(asdict, figures))
        text += f"\n\n{_group_table(figures)}"
    result(as_json, fields, text)


def _group_table(groups: list["GroupFigures"]) -> str:
    def cell(value: float | None, interval: "Interval | None", form: str = ".3f") -> str | None:
        if value is None:
            return None
        bounds = " to ".join(format(bound, form) for bound in interval or ())
        return f"{value:{form}} ({bounds or 'too few to tell'})"

    rows = [
        [
            g.group or "(no group)",
            *(g.students, g.count, cell(g.auc, g.auc_interval)),
            *(cell(g.bias, g.bias_interval, "+.3f"), cell(g.ece, g.ece_interval)),
        ]
        for g in groups
    ]
    return table(["group", "students", "answers", "AUC (95%)", "bias (95%)", "ECE (95%)"], rows)
