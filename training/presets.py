"""Named sets of training settings."""

import math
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
    "tolerance": 0.0002,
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
        "batch": min(max(answers // 20_000, min(answers // 2000, 8), 2), 128),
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
    sizes: dict[str, Any]
    if answers < 300_000:
        sizes = {"blocks": 1, "narrower_widths": [32, 48], "width": 64, "heads": 2}
    elif answers < 1_000_000:
        sizes = {"blocks": 1, "narrower_widths": [64, 96], "width": 128, "heads": 2}
    elif answers < 10_000_000:
        sizes = {"blocks": 2, "narrower_widths": [64, 96], "width": 128, "heads": 4}
    else:
        sizes = {"blocks": 4, "narrower_widths": [128, 192], "width": 256, "heads": 8}
    schedule, epochs = _schedule(answers), max(2, min(20, 30_000_000 // answers))
    # About a fifth of the validation answers, but a few thousand would rank mostly by chance.
    sample = min(max(answers // 45, 10_000), 50_000)
    supernet = {"batch": min(schedule["batch"], max(schedule["batch"] // 2, 8)), "warmup": 50}
    # Small logs overfit: they get more dropout, and a second run that errs differently.
    dropout = min(max(0.3 - 0.2 * math.log10(answers / 50_000), 0.1), 0.3)
    runs = 2 if answers < 100_000 else 1
    sizes |= {"id_width": 24, "pair_width": 16, "recurrent_dropout": round(dropout, 2)}
    return {
        "network": sizes | OUR_NETWORK,
        "supernet": schedule | supernet | {"epochs": max(1, epochs // 5)},
        "search": OUR_SEARCH | {"population": 12, "generations": 8, "sample": sample},
        "finetune": schedule | {"epochs": epochs, "runs": runs, "members": runs},
    }


def _quick(answers: int, timed: bool) -> dict[str, Any]:
    schedule = _schedule(answers) | {"batch": min(max(answers // 6_000, 8), 16), "warmup": 40}
    schedule |= {"check_steps": 150}
    tuning = {"runs": 4, "members": 2} if timed else {"steps": 600}
    sizes = {"blocks": 1, "narrower_widths": [24], "width": 32, "heads": 2, "window": 50}
    return {
        "network": sizes | OUR_NETWORK | {"id_width": 8, "pair_width": 8},
        "supernet": schedule | {"epochs": 4, "steps": 120},
        "search": OUR_SEARCH | {"population": 8, "generations": 3, "sample": 4000},
        "finetune": schedule | {"epochs": 12} | tuning,
        "similarity": {"widths": [16], "steps": 100},
    }
