"""From a split log to a bundle."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tutortrace import __version__
from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.manifest import Manifest
from tutortrace.serving import bundle
from tutortrace.serving.bundle import Bundle
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split
from tutortrace.training.enas import Enas, Found
from tutortrace.training.ensemble import Ensemble
from tutortrace.training.evaluation import evaluate
from tutortrace.training.fit import Fitted
from tutortrace.training.presets import StageName
from tutortrace.training.ranks import ALONE, Ranks
from tutortrace.training.report.findings import MODEL, Findings
from tutortrace.training.report.page import render
from tutortrace.training.run import Run
from tutortrace.training.settings import TrainSettings, overlaid
from tutortrace.training.similarity.stage import ExportedSimilarity

# Of the time that is left when each stage begins. Fine-tuning takes the rest.
SIMILARITY_SHARE, SUPERNET_SHARE, SEARCH_SHARE = 0.08, 0.25, 0.13
REPORT_SECONDS = 2.0


@dataclass(frozen=True)
class Evolved:
    ensemble: Ensemble
    supernet: Fitted | None
    found: Found | None
    runs: list[Fitted]

    def steps(self) -> dict[str, Any]:
        """The settings that take the place of a time budget."""
        tuned = {"steps": sum(run.steps for run in self.runs), "runs": len(self.runs)}
        steps: dict[str, Any] = {"time_budget": None, "finetune": tuned}
        if self.supernet and self.found:
            steps["supernet"] = {"steps": self.supernet.steps}
            steps["search"] = {"evaluations": len(self.found.scores)}
        return steps


def evolve(
    enas: Enas, run: Run, *, reserve: float = 0.0, held_out: int = 0, until: StageName | None = None
) -> Evolved | None:
    """Supernet, search and fine-tuning. None after the stage `until`, or on a helping rank.

    It leaves `reserve` seconds of the budget, and the time to score `held_out` answers.
    """
    settings, ranks = enas.settings, enas.ranks
    supernet, found = None, None
    basis = _basis(enas.dataset, settings, "inputs", "network", "supernet_width", "architecture")
    if settings.architecture:
        winner = enas.adapted(settings.architecture)
        if not ranks.agree(enas.within_limits(winner)):
            raise TutorTraceError("The architecture is over the limit on parameters or latency.")
    else:
        basis += [settings.supernet.model_dump(), settings.search.sample]
        with run.stage(StageName.SUPERNET, basis, SUPERNET_SHARE, reserve, ranks) as stage:
            supernet = enas.train_supernet(stage)
        if until is StageName.SUPERNET:
            return None
        basis += [settings.search.model_dump()]
        with run.stage(StageName.SEARCH, basis, SEARCH_SHARE, reserve, ranks) as stage:
            found = enas.search(supernet, stage)
        winner = found.winner
    if until in (StageName.SUPERNET, StageName.SEARCH):
        return None
    basis += [settings.finetune.model_dump(), winner.model_dump()]
    if settings.time_budget:
        passes = settings.finetune.members * (len(enas.validation.rows) + held_out)
        reserve += enas.seconds_an_answer(winner) * passes
    with run.stage(StageName.FINETUNE, basis, reserve=reserve, ranks=ranks) as stage:
        runs = enas.fine_tune(winner, supernet, stage)
    if until is StageName.FINETUNE or not ranks.leads:
        return None
    return Evolved(Ensemble.choose(enas, winner, runs), supernet, found, runs)


def _basis(dataset: Dataset, settings: TrainSettings, *names: str) -> list[Any]:
    included = settings.model_dump(mode="json", include={"seed", "time_budget", *names})
    return [__version__, dataset.fingerprint, included]


def train(
    split: Split,
    settings: TrainSettings,
    folder: Path,
    run: Run,
    *,
    until: StageName | None = None,
    ranks: Ranks = ALONE,
) -> Bundle | None:
    """None after the stage `until`, or on a helping rank. `folder` takes the prepared arrays."""
    run.budget = settings.time_budget or math.inf
    run.checkpoint_seconds = settings.checkpoint_seconds
    catalogue = split.training.log.catalogue({})
    test_catalogue = split.test.log.catalogue(catalogue)
    with run.bar("prepare"):
        dataset = Dataset.prepare(split.training, split.validation, catalogue, folder)
    if len(set(ranks.gather(dataset.fingerprint))) > 1:
        raise TutorTraceError(
            "The ranks read different answers. Give each the same file, not a live store."
        )
    survey, enas = dataset.survey, Enas(dataset, settings, ranks)
    if not ranks.leads:
        if until is not StageName.SIMILARITY:
            evolve(enas, run, until=until)
        return None

    basis = _basis(dataset, settings, "similarity")
    with run.stage(StageName.SIMILARITY, basis, SIMILARITY_SHARE) as stage:
        similarity = ExportedSimilarity.train(
            split, survey, catalogue, settings.similarity, settings.seed, stage
        )
    if until is StageName.SIMILARITY:
        return None
    # What needs no model is done first, so that little is left to guess about the time at the end.
    with run.bar("baselines"):
        findings = Findings.begin(split, survey, test_catalogue, similarity)

    held_out = split.validation.answers + split.test.answers
    evolved = evolve(enas, run, reserve=REPORT_SECONDS, held_out=held_out, until=until)
    if evolved is None:
        return None

    with run.bar("evaluate"):
        ensemble, graph = evolved.ensemble, evolved.ensemble.export()
        tracer = enas.tracer(graph, ensemble.architecture)
        validation = evaluate(tracer, split.validation, catalogue).metrics()
        findings.scored = {MODEL: evaluate(tracer, split.test, test_catalogue)} | findings.scored
        steps = evolved.steps() | {"similarity": {"steps": similarity.model.steps}}
        manifest = Manifest(
            created_at=clock.to_iso(clock.now()),
            architecture=ensemble.architecture,
            features=ensemble.architecture.inputs,
            window=tracer.window,
            coarse_lag=tracer.coarse_lag,
            parameters=ensemble.parameters,
            fingerprint=dataset.fingerprint,
            settings=overlaid(settings.model_dump(mode="json"), steps),
            metrics={"validation": validation} | findings.metrics(),
        )
        lexicon = similarity.model.lexicon
        contents = bundle.pack_tables(tracer.vocabulary, tracer.statistics, lexicon, catalogue)
        contents[bundle.TRACER], contents[bundle.SIMILARITY] = graph, similarity.graph
        contents[bundle.REPORT] = render(
            manifest,
            findings,
            members=len(ensemble.members),
            supernet=evolved.supernet,
            runs=[run for run in evolved.runs if run.weights],
            search=evolved.found.scores if evolved.found else [],
        ).encode()
    return Bundle.of(manifest, contents)
