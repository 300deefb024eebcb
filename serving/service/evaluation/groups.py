"""AUC and calibration for each group of students, with 95% intervals from resampling students."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tutortrace.serving.model.inference.metrics import CALIBRATION_BINS, MetricsCalculator
from tutortrace.serving.service.evaluation.scoring import Scored

RESAMPLES, RESAMPLED_ANSWERS = 400, 40_000_000  # fewer resamples of a very large group
FEW_STUDENTS = 4.0  # effective ones; an interval needs more
Z_95 = 1.96

Interval = tuple[float, float]


@dataclass(frozen=True)
class GroupFigures:
    group: str | None  # None holds the students who are in no group
    students: int  # with a scored answer
    count: int
    auc: float | None = None
    bias: float | None = None  # the mean prediction less the mean credit
    ece: float | None = None
    auc_interval: Interval | None = None
    bias_interval: Interval | None = None
    ece_interval: Interval | None = None


def by_group(
    scored: Scored, student_ids: Sequence[str], members: Mapping[str, Collection[str]]
) -> list[GroupFigures]:
    """Returns the groups by name, and then any scored students who are in none."""
    starts = scored.student.searchsorted(np.arange(len(student_ids) + 1))
    spans = zip(student_ids, starts[:-1], starts[1:], strict=True)
    rows = {student_id: np.arange(start, end) for student_id, start, end in spans if start < end}

    def figures(group: str | None, students: Collection[str]) -> GroupFigures:
        pieces = [rows[student_id] for student_id in sorted(students) if student_id in rows]
        if not pieces:
            return GroupFigures(group, 0, 0)
        return group_figures(group, scored[np.concatenate(pieces)])

    groups = [figures(group, members[group]) for group in sorted(members)]
    ungrouped = set(rows).difference(*members.values())
    return groups + ([figures(None, ungrouped)] if ungrouped else [])


def group_figures(group: str | None, scored: Scored) -> GroupFigures:
    _, student, sizes = np.unique(scored.student, return_inverse=True, return_counts=True)
    calculator = MetricsCalculator(scored.correct, scored.probability, scored.credit)
    errors = calculator.probability - calculator.credit
    metrics, bias = calculator.measure(), float(errors.mean())
    figures = GroupFigures(group, len(sizes), len(scored), metrics.auc, bias, metrics.ece)
    # Kish's effective number: a few students who gave most of the answers count as only a few.
    effective = 1 / np.square(sizes / len(scored)).sum()
    if effective <= FEW_STUDENTS:
        return figures

    def by_bin(weights: np.ndarray) -> np.ndarray:
        """Each bin's part of the bias. The ECE is the sum of their sizes."""
        return np.bincount(calculator.bins, errors * weights, CALIBRATION_BINS) / weights.sum()

    random, observed = np.random.default_rng(0), by_bin(np.ones(len(scored)))
    aucs, shifts = [], []
    for _ in range(min(RESAMPLES, max(50, RESAMPLED_ANSWERS // len(scored)))):
        weights = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)))[student]
        aucs.append(calculator.measure(weights).auc)
        shifts.append(by_bin(weights) - observed)

    def around(value: float | None, reach: float, least: float) -> Interval | None:
        reach = float(reach * _widening(effective))
        if value is None or reach < 1e-9:  # as when every student answered alike
            return None
        return max(least, value - reach), min(1.0, value + reach)

    auc_error = np.std([auc for auc in aucs if auc is not None] or [0])
    # Chance inflates a small group's ECE, so percentiles of it would never reach down to 0.
    # By the triangle inequality, it is off by no more than its bins are in sum.
    ece_reach = np.quantile(np.abs(shifts).sum(axis=1), 0.95)
    return replace(
        figures,
        auc_interval=around(metrics.auc, Z_95 * auc_error, 0.0),
        bias_interval=around(bias, Z_95 * np.sum(shifts, axis=1).std(), -1.0),
        ece_interval=around(metrics.ece, ece_reach, 0.0),
    )


def _widening(students: float) -> float:
    """Few students need Bessel's correction, and Student's t (here by its series) in place of z."""
    freedom = students - 1
    t = Z_95 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
    return t / Z_95 * (students / freedom) ** 0.5
