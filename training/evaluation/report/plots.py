"""The report's plots, each an SVG in a data URL. As an image, it can run nothing."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tutortrace.serving.model.inference.metrics import MetricsCalculator
from tutortrace.serving.service.evaluation.scoring import Scored
from tutortrace.training.enas.search import SearchResult
from tutortrace.training.runtime.trainer import FitResult

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tutortrace",
    "text.parse_math": False,  # a skill may have $ in its name
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(STYLE)


def _axes(x: str, y: str, size: tuple[float, float] = (4.6, 3.4)) -> Axes:
    return Figure(size, layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _image(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    with warnings.catch_warnings(action="ignore"):  # of glyphs, which the browser's fonts supply
        figure.savefig(
            svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def reliability(scored: dict[str, Scored]) -> str:
    axes = _axes("Predicted probability", "Mean credit")
    axes.plot([0, 1], [0, 1], color="0.75", linestyle="--", linewidth=1)
    for number, (name, answers) in enumerate(scored.items()):
        count, predicted, observed = MetricsCalculator(
            answers.correct, answers.probability, answers.credit
        ).reliability()
        if number:
            axes.plot(predicted, observed, ".-", label=name, linewidth=0.8, markersize=3, alpha=0.7)
        else:  # the model itself is drawn over the others
            axes.plot(predicted, observed, label=name, linewidth=2, zorder=3)
            axes.scatter(predicted, observed, 6 + 150 * count / count.sum(), zorder=3)
    axes.legend()
    return _image(axes)


def learning_curves(runs: Sequence[FitResult]) -> str | None:
    """Returns None if no run was checked more than once, which leaves no curve to draw."""
    if all(len(run.curve) < 2 for run in runs):
        return None
    axes = _axes("Step", "Log loss")
    for number, run in enumerate(runs):
        for kind, style in (("validation", ".-"), ("training", "x:")):
            steps, losses = (
                [check[key] for check in run.curve] for key in ("step", f"{kind}_loss")
            )
            label = kind if number == 0 else None
            axes.plot(
                steps, losses, style, color=f"C{number}", label=label, linewidth=1.2, markersize=4
            )
    axes.set_xlim(left=0)
    axes.legend()
    return _image(axes)


def search_progress(search: SearchResult) -> str:
    axes = _axes("Architectures scored", "Validation log loss")
    losses = [score.loss for score in search.scores.values()]
    numbers = 1 + np.arange(len(losses))
    axes.scatter(numbers, losses, 8, color="0.55", label="each")
    axes.step(numbers, np.minimum.accumulate(losses), where="post", label="best so far")
    axes.legend()
    return _image(axes)


def similarity_curves(curve: list[dict[str, float]]) -> str:
    axes = _axes("Epoch", "AUC")
    axes.axhline(0.5, color="0.3", linewidth=1, label="chance")
    for kind, style in (("validation", ".-"), ("training", "x:")):
        epochs, aucs = ([check[key] for check in curve] for key in ("epoch", kind))
        axes.plot(epochs, aucs, style, label=kind, linewidth=1.2, markersize=4)
    axes.set_xlim(left=0)
    axes.legend()
    return _image(axes)


def item_map(points: np.ndarray, topics: list[str]) -> str:
    axes = _axes("", "", (5.2, 5.2))
    axes.set_axis_off()
    x, y = points.T
    axes.scatter(x, y, 12, color="0.8")
    largest = [topic for topic, _ in Counter(filter(None, topics)).most_common(10)]
    members = ([name == topic for name in topics] for topic in largest)
    marks = [axes.scatter(x[rows], y[rows], 14) for rows in members]
    if largest:
        labels = ["".join(filter(str.isprintable, topic))[:28] for topic in largest]
        axes.legend(marks, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    return _image(axes)
