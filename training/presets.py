"""Named sets of training settings."""

from enum import StrEnum
from typing import Any


class Preset(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    PAPER_FAST = "paper-fast"
    PAPER = "paper"


class StageName(StrEnum):
    """In the order that they run."""

    SIMILARITY = "similarity"
    SUPERNET = "supernet"
    SEARCH = "search"
    FINETUNE = "finetune"


OUR_NETWORK = {"id_dropout": 0.3, "dropout": 0.0, "pair_bias": True, "direct_path": True}
OUR_SEARCH = {"seed_design": True, "tolerance": 0.001, "patience": 2, "reduce": False}
MUON = {"optimiser": "muon", "learning_rate": 8e-3, "id_decay": 100.0}


def preset_settings(preset: Preset, answers: int, *, timed: bool) -> dict[str, Any]:
    """What differs from the settings' defaults, which are the paper's."""
    paper = {
        "inputs": "paper",
        "calibrate": False,
        "later_share": 0.0,
        "mixed_precision": False,
        "finetune": {"epochs": 30, "warmup": 4000},
    }
    if preset is Preset.PAPER:
        return paper
    if preset is Preset.PAPER_FAST:
        return paper | {"supernet_width": 64, "supernet": {"epochs": 30}}
    return _quick(answers, timed) if preset is Preset.QUICK else _standard(answers)


def _schedule(answers: int) -> dict[str, Any]:
    """Small data needs many small steps, averaged weights, and regularised ids."""
    return {
        "batch": min(max(answers // 12_000, 8), 128),
        "pack": True,
        "shift_windows": True,
        "learning_rate": 4e-3,
        "warmup": None,
        "weight_decay": min(0.3, 3e5 / answers),
        "id_decay": 500.0,
        "average_epochs": min(2.0, 2e6 / answers),
        "check_steps": 500,
        "patience": 3,
    }


def _standard(answers: int) -> dict[str, Any]:
    if answers < 1_000_000:
        sizes = {"blocks": 1, "width": 48, "heads": 2, "id_width": 10, "pair_width": 16}
    elif answers < 10_000_000:
        sizes = {"blocks": 2, "width": 64, "heads": 4, "id_width": 16, "pair_width": 32}
    else:
        sizes = {"blocks": 4, "width": 128, "heads": 8, "id_width": 32, "pair_width": 32}
    passes = max(2, min(14, 30_000_000 // answers))
    # About a fifth of the validation answers, but a few thousand would rank mostly by chance.
    sample = min(max(answers // 45, 15_000), 50_000)
    with_perceptron = answers < 10_000_000
    return {
        "network": sizes | OUR_NETWORK,
        "supernet": _schedule(answers) | {"epochs": max(1, passes // 4)},
        "search": OUR_SEARCH | {"population": 16, "generations": 8, "sample": sample},
        "finetune": _schedule(answers) | MUON | {"epochs": passes, "fixed_first": True},
        "perceptron": _perceptron(answers) | {"epochs": 2 * passes} if with_perceptron else None,
    }


def _perceptron(answers: int) -> dict[str, Any]:
    """Its batch counts groups of answers, not windows."""
    return _schedule(answers) | {
        "batch": min(max(answers // 300, 64), 4096),
        "pack": False,
        "shift_windows": False,
        "optimiser": "muon",
        "learning_rate": 5e-3,
        "id_decay": 150.0,
    }


def _quick(answers: int, timed: bool) -> dict[str, Any]:
    schedule = _schedule(answers) | {"batch": min(max(answers // 12_000, 4), 8), "warmup": 40}
    schedule |= {"learning_rate": 8e-3, "check_steps": 150}
    tuning = {"runs": None, "members": 2} if timed else {"steps": 450}
    sizes = {"blocks": 1, "width": 32, "heads": 2, "id_width": 8, "pair_width": 8, "window": 50}
    return {
        "network": sizes | OUR_NETWORK,
        "supernet": schedule | {"batch": 2 * schedule["batch"], "epochs": 4, "steps": 120},
        "search": OUR_SEARCH | {"population": 8, "generations": 3, "sample": 4000},
        "finetune": schedule | {"batch": 2 * schedule["batch"], "epochs": 12} | tuning,
        "similarity": {"widths": [16], "steps": 100},
    }
