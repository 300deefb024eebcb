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


EXTENDED_SPACE = {"recurrent": True, "fusion": None}
OUR_NETWORK = EXTENDED_SPACE | {"id_dropout": 0.3, "dropout": 0.0, "pair_bias": True}
OUR_SEARCH = {
    "seed_design": True,
    "objective": "log_loss",
    "tolerance": 0.0003,
    "patience": 3,
    "reduce": False,
}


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
        return paper | {"similarity": {"form": "paper"}}
    if preset is Preset.PAPER_FAST:
        return paper | {"supernet_width": 64, "supernet": {"epochs": 30}}
    return _quick(answers, timed) if preset is Preset.QUICK else _standard(answers)


def _schedule(answers: int) -> dict[str, Any]:
    """Small data needs many small steps, averaged weights, and regularised ids."""
    return {
        "batch": min(max(answers // 12_000, 8), 128),
        "pack": True,
        "shift_windows": True,
        "optimiser": "muon",
        "learning_rate": 8e-3,
        "warmup": None,
        "weight_decay": min(0.3, 3e5 / answers),
        "id_decay": 100.0,
        "average_epochs": min(2.0, 2e6 / answers),
        "check_steps": 500,
        "patience": 3,
    }


def _standard(answers: int) -> dict[str, Any]:
    if answers < 1_000_000:
        sizes = {"blocks": 1, "min_width": 64, "width": 128, "heads": 2, "pair_width": 16}
    elif answers < 10_000_000:
        sizes = {"blocks": 2, "min_width": 64, "width": 192, "heads": 4, "pair_width": 32}
    else:
        sizes = {"blocks": 4, "min_width": 128, "width": 256, "heads": 8, "pair_width": 32}
    schedule, epochs = _schedule(answers), max(2, min(14, 30_000_000 // answers))
    # About a fifth of the validation answers, but a few thousand would rank mostly by chance.
    sample = min(max(answers // 45, 10_000), 50_000)
    supernet = {"batch": max(schedule["batch"] // 2, 8), "warmup": 50}
    return {
        "network": sizes | OUR_NETWORK | {"id_width": 24},
        "supernet": schedule | supernet | {"epochs": max(1, epochs // 4)},
        "search": OUR_SEARCH | {"population": 12, "generations": 8, "sample": sample},
        "finetune": schedule | {"epochs": epochs, "runs": 2, "members": 2},
    }


def _quick(answers: int, timed: bool) -> dict[str, Any]:
    schedule = _schedule(answers) | {"batch": min(max(answers // 6_000, 8), 16), "warmup": 40}
    schedule |= {"check_steps": 150}
    tuning = {"runs": None, "members": 2} if timed else {"steps": 600}
    sizes = {"blocks": 1, "min_width": 32, "width": 48, "heads": 2, "window": 50}
    return {
        "network": sizes | OUR_NETWORK | {"id_width": 8, "pair_width": 8},
        "supernet": schedule | {"epochs": 4, "steps": 120},
        "search": OUR_SEARCH | {"population": 8, "generations": 3, "sample": 4000},
        "finetune": schedule | {"epochs": 12} | tuning,
        "similarity": {"widths": [16], "steps": 100},
    }
