"""Runs the folds, and tests each contestant against the first."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import ranksums

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.evaluation.compare.contest import Contest
from tutortrace.training.evaluation.compare.entries import Cost, Entry
from tutortrace.training.evaluation.compare.folds import Fold
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibration_period

ALPHA = 0.05


@dataclass(frozen=True)
class Result:
    contestant: str
    auc: float  # this and the next two are means over the folds
    accuracy: float
    rmse: float
    fold_aucs: list[float]
    parameters: int | None  # this and the next are medians over the folds
    training_seconds: float | None
    # Against the first contestant, for which they are None:
    folds_ahead: int | None = None
    p_value: float | None = None  # two-sided Wilcoxon rank-sum test of the folds' AUCs
    verdict: str | None = None


def compare(
    folds: Sequence[Fold],
    contestants: Sequence[Contestant],
    settings: TrainSettings,
    folder: Path,
    run: Run,
    others: Mapping[str, list[Entry]],
) -> list[Result]:
    """`others` are models of other toolkits, each with an entry for every fold."""
    catalogue = folds[0].split.training.log.catalogue({})
    entries: dict[str, list[Entry]] = {contestant: [] for contestant in contestants}
    for number, fold in enumerate(folds, 1):
        split, prepared, after = fold.split, folder / f"fold-{number}", fold.after
        period = calibration_period(split, settings, after)
        dataset = Dataset.prepare(
            split.training,
            split.validation,
            catalogue,
            prepared,
            period and period[0],
            for_live=settings.inputs == "all",
        )
        contest = Contest(
            dataset, settings, split, catalogue, run, prepared, f"fold {number}", after, period
        )
        for contestant in contestants:
            metrics = contest.score(contestant).metrics()
            if metrics.auc is None:
                raise TutorTraceError(
                    f"Fold {number} has test answers all right or all wrong. Use fewer folds."
                )
            entries[contestant].append(Entry(metrics, contest.cost(contestant)))
        shutil.rmtree(prepared, ignore_errors=True)
    return summarise({**entries, **others})


def summarise(entries: Mapping[str, list[Entry]]) -> list[Result]:
    results: list[Result] = []
    for name, folds in entries.items():
        table = np.array([(m.auc, m.accuracy, m.rmse) for m, _ in folds], np.float64)
        (auc, accuracy, rmse), aucs = table.mean(axis=0).tolist(), table[:, 0]
        cost = Cost.median([entry.cost for entry in folds])
        result = Result(name, auc, accuracy, rmse, aucs.tolist(), *cost)
        if results:
            test = ranksums(aucs, results[0].fold_aucs)
            direction = "better" if test.statistic > 0 else "worse"
            result = replace(
                result,
                folds_ahead=int((aucs > results[0].fold_aucs).sum()),
                p_value=float(test.pvalue),
                verdict=direction if test.pvalue < ALPHA else "similar",
            )
        results.append(result)
    return results
