"""Everything that a training run can be told, and the presets that fill it in."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from tutortrace.schemas.architecture import Architecture, Fusion
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.manifest import Manifest
from tutortrace.schemas.records import Strict
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.evolution import SearchSettings
from tutortrace.training.enas.finetune import FineTuneConfig
from tutortrace.training.presets import Preset, preset_settings
from tutortrace.training.runtime.trainer import TrainerConfig
from tutortrace.training.similarity.fit import SimilaritySettings


class TrainSettings(Strict):
    preset: Preset = Preset.STANDARD
    seed: int = Field(0, ge=0, lt=2**32)
    device: Device = Device.AUTO
    mixed_precision: bool | None = None
    """Train in bfloat16 where that is safe. None: on a GPU that has it."""
    time_budget: PositiveFloat | None = None
    """Seconds, from the start of the command to its end."""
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
        return self

    @classmethod
    def resolve(cls, chosen: dict[str, Any], answers: int) -> "TrainSettings":
        """The chosen preset, sized for so many training answers, under the other choices.

        A width that is chosen replaces all of the preset's widths.
        """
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


def reusing(manifest: Manifest, chosen: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that train a bundle's architecture again, under those `chosen`."""
    stored, architecture = manifest.settings["network"], manifest.architecture
    network = {name: value for name, value in stored.items() if name in ModelConfig.model_fields}
    if manifest.format_version < 4:  # its fusion was a setting
        architecture = architecture.model_copy(update={"fusion": Fusion(network["fusion"])})
    network |= {"width": architecture.width or network["width"], "narrower_widths": []}
    settings = deep_merge({"preset": manifest.settings["preset"], "network": network}, chosen)
    if architecture.width and isinstance(settings["network"], dict):
        width = settings["network"]["width"]  # which the user may have chosen
        return settings | {"architecture": architecture.model_dump() | {"width": width}}
    return settings | {"architecture": architecture}


def deep_merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = deep_merge(base[name], value) if both_tables else value
    return merged


def read_config(path: Path) -> dict[str, Any]:
    """TOML has no null, so the text "none" unsets a number."""

    def unset(table: dict[str, Any]) -> dict[str, Any]:
        return {
            name: unset(value) if isinstance(value, dict) else None if value == "none" else value
            for name, value in table.items()
        }

    try:
        return unset(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise TutorTraceError(f"{path} is not TOML in UTF-8: {error}.") from None
