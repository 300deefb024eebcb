"""Everything that a training run can be told, and the presets that fill it in."""

import re
import tomllib
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from tutortrace.schemas.architecture import Architecture, Fusion
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.manifest import MANIFEST, Manifest, parse_manifest
from tutortrace.schemas.records import Strict
from tutortrace.serving.files.values.moments import parse_moment
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.evolution import SearchSettings
from tutortrace.training.enas.finetune import FineTuneConfig
from tutortrace.training.presets import Preset, preset_settings
from tutortrace.training.runtime.trainer import TrainerConfig
from tutortrace.training.similarity.fit import SimilaritySettings

REQUESTED = "requested"  # among chosen settings, what they were without a model's architecture
SHAPES = "width", "heads", "window", "id_width", "pair_width"  # of the network's weights
OF_ONE_RUN = {"device", "as_of", "report", "architecture"}  # which a refresh does not inherit


class TrainSettings(Strict):
    preset: Preset = Preset.STANDARD
    seed: int = Field(0, ge=0, lt=2**32)
    device: Device = Device.AUTO
    mixed_precision: bool | None = None
    """Train in bfloat16 where that is safe. None: on a GPU that has it."""
    time_budget: PositiveFloat | None = None
    """Seconds, from the start of the command to its end."""
    as_of: int | None = None
    since: int | None = None
    """The last and the first moment of the answers that are read, in epoch milliseconds."""
    inputs: Literal["all", "paper"] = "all"
    """With the paper's alone, the network does not use the live model."""
    architecture: Architecture | None = None
    """Train this one from scratch, with no supernet and no search."""
    network: ModelConfig = ModelConfig()
    supernet_width: PositiveInt | None = None
    """If it differs from the network's, the winner inherits nothing."""
    supernet: TrainerConfig = TrainerConfig()
    search: SearchSettings = SearchSettings()
    finetune: FineTuneConfig = FineTuneConfig()
    refresh_epochs: PositiveInt = 1
    """In place of `finetune.epochs`, when a run goes on from a model's weights."""
    calibrate: bool = True
    """Serve only as much of the correction to the live model as holds up on later answers."""
    later_share: float = Field(0.1, ge=0, le=0.5)
    """The latest share of a timed log, on which the model is judged and not trained.

    A shorter period before it shows how much of the network's correction lasts.
    """
    similarity: SimilaritySettings = SimilaritySettings()
    report: bool = True
    """Compare with boosting, Best-LR and item mean, and draw the report's plots."""
    checkpoint_seconds: float = Field(30.0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.finetune.runs or self.finetune.steps or self.time_budget):
            raise ValueError("finetune needs runs, steps or a time budget")
        if (self.supernet_width or 0) % self.network.heads:
            raise ValueError("supernet_width must be a multiple of network.heads")
        if self.supernet_width and self.network.narrower_widths:
            raise ValueError("supernet_width cannot be used with network.narrower_widths")
        if self.architecture and (self.architecture.width or 0) % self.network.heads:
            raise ValueError("the architecture's width must be a multiple of network.heads")
        if self.as_of and self.since and self.since >= self.as_of:
            raise ValueError("since must be before as_of")
        return self

    @property
    def is_calibrated(self) -> bool:
        return self.calibrate and self.inputs == "all"

    @classmethod
    def resolve(cls, chosen: dict[str, Any], answers: int) -> "TrainSettings":
        """The chosen preset, sized for so many training answers, under the other choices.

        A width that is chosen replaces all of the preset's widths.
        """
        chosen = {name: value for name, value in chosen.items() if name != REQUESTED}
        try:
            preset = cls(preset=chosen.get("preset", Preset.STANDARD)).preset
            sized = preset_settings(preset, answers, timed=chosen.get("time_budget") is not None)
            network = chosen.get("network")
            if chosen.get("supernet_width") or (isinstance(network, dict) and "width" in network):
                sized = deep_merge(sized, {"network": {"narrower_widths": []}})
            return cls.model_validate(deep_merge(sized, chosen))
        except ValidationError as error:
            unknown = (e["loc"] for e in error.errors() if e["type"] == "extra_forbidden")
            if names := ", ".join(".".join(map(str, place)) for place in unknown):
                raise TutorTraceError(
                    f"There is no setting {names}. CHANGELOG.md has those that were removed."
                ) from None
            raise TutorTraceError(f"Setting {explain(error)}.") from None


def normalised(chosen: dict[str, Any]) -> dict[str, Any]:
    """Turns a duration such as "10m" into seconds, and times as people write them into moments."""
    chosen = dict(chosen)
    if isinstance(text := chosen.get("time_budget"), str):
        units, part = {"h": 3600, "m": 60, "s": 1}, r"(\d+(?:\.\d+)?) ?(h|m|s)(?:in|ec)? ?"
        if not re.fullmatch(f"(?:{part})+", text.lower()):
            raise TutorTraceError("--time-budget: write it like 90s, 10m or 1h30m.")
        chosen["time_budget"] = sum(float(n) * units[u] for n, u in re.findall(part, text.lower()))
    for name in ("as_of", "since"):
        if chosen.get(name) is not None:
            chosen[name] = parse_moment(str(chosen[name]), f"--{name.replace('_', '-')}")
    return chosen


def reusing(manifest: Manifest, chosen: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that train a bundle's architecture again, under those `chosen`."""
    stored, architecture = manifest.settings["network"], manifest.architecture
    network = {name: value for name, value in stored.items() if name in ModelConfig.model_fields}
    if manifest.format_version < 4:  # its fusion was a setting
        architecture = architecture.model_copy(update={"fusion": Fusion(network["fusion"])})
    network |= {"width": architecture.width or network["width"], "narrower_widths": []}
    asked = deep_merge(requested_of(manifest), chosen)
    settings = deep_merge(asked, deep_merge({"network": network}, chosen))
    settings |= {REQUESTED: asked, "architecture": architecture.model_dump(mode="json")}
    if architecture.width and isinstance(settings["network"], dict):
        settings["architecture"]["width"] = settings["network"]["width"]  # the user may choose it
    return settings


def continuing(manifest: Manifest, chosen: dict[str, Any]) -> dict[str, Any]:
    """Does as `reusing`, for a network that must still fit the bundle's weights and limits."""
    kept, wanted = (reusing(manifest, each) for each in ({}, chosen))
    kept, wanted = (TrainSettings.resolve(each, 1).model_dump() for each in (kept, wanted))
    fixed = [("inputs",), ("search", "max_latency_ms"), *(("network", name) for name in SHAPES)]
    for path in fixed:
        if reduce(getitem, path, kept) != reduce(getitem, path, wanted):
            raise TutorTraceError(
                f"--from keeps the model's network, so it cannot change {'.'.join(path)}. "
                "Train without --from."
            )
    return reusing(manifest, chosen)


def requested_of(manifest: Manifest) -> dict[str, Any]:
    """Returns the settings that a model's successors keep. The preset sizes the others anew."""
    if manifest.requested is not None:
        return manifest.requested
    stored = manifest.settings
    kept = {
        name: stored[name] for name in ("preset", "seed", "inputs", "later_share") if name in stored
    }
    limits = {name: stored["search"].get(name) for name in ("max_parameters", "max_latency_ms")}
    return kept | {"search": limits, "similarity": {"form": stored["similarity"]["form"]}}


def requested(chosen: dict[str, Any]) -> dict[str, Any]:
    """Returns what `requested_of` will say of a model that is trained with these settings."""
    return {k: v for k, v in chosen.get(REQUESTED, chosen).items() if k not in OF_ONE_RUN}


def deep_merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = deep_merge(base[name], value) if both_tables else value
    return merged


def read_config(path: Path) -> dict[str, Any]:
    """Reads TOML, or a bundle's manifest. TOML has no null, so the text "none" unsets a number."""
    if path.is_dir() or path.suffix.lower() == ".json":
        manifest = parse_manifest((path / MANIFEST if path.is_dir() else path).read_bytes())
        if manifest.requested is None:  # some of its settings no longer exist
            return requested_of(manifest)
        return {name: value for name, value in manifest.settings.items() if name != "device"}

    def unset(table: dict[str, Any]) -> dict[str, Any]:
        return {
            name: unset(value) if isinstance(value, dict) else None if value == "none" else value
            for name, value in table.items()
        }

    try:
        return unset(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise TutorTraceError(f"{path} is not TOML in UTF-8: {error}.") from None
