"""Turns the settings and a dataset into the arguments of the ENAS-KT stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.training.data.batches import BatchLoader, ValidationSet
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.stats import TrainingStats
from tutortrace.training.data.tokenised import TokenisedData
from tutortrace.training.enas.networks import Components, NetworkFactory
from tutortrace.training.enas.space import Space, papers_inputs
from tutortrace.training.runtime.ranks import ALONE, Ranks, torch_device
from tutortrace.training.runtime.trainer import TrainerSetup
from tutortrace.training.settings import TrainSettings

MAX_VALIDATION_ANSWERS = 200_000  # the most that a validation check scores


def assemble(dataset: TokenisedData, settings: TrainSettings, ranks: Ranks = ALONE) -> Components:
    config, device, inputs = settings.network, torch_device(settings.device), dataset.inputs
    mixed_precision = settings.mixed_precision
    if mixed_precision is None:
        mixed_precision = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    stride = 1 + len(dataset.training.tokens[Input.ITEM]) // 20_000
    networks = NetworkFactory(
        config=config,
        supernet_config=config.at_width(settings.supernet_width),
        vocabulary=dataset.vocabulary,
        sample={name: v[::stride].copy() for name, v in dataset.training.tokens.items()},
        seed=settings.seed,
        device=device,
    )

    def validation(limit: int | None) -> ValidationSet:
        return ValidationSet(dataset.validation, config.window, device, limit, dataset.validated)

    return Components(
        space=Space.full(
            papers_inputs(inputs) if settings.inputs == "paper" else inputs,
            networks.supernet_config,
            corrects_live=settings.inputs == "all",
        ),
        networks=networks,
        max_parameters=settings.search.max_parameters,
        max_latency_ms=settings.search.max_latency_ms,
        setup=TrainerSetup(
            loader=BatchLoader.for_training(dataset.training, device),
            window=config.window,
            width=config.width,
            seed=settings.seed,
            ranks=ranks,
            mixed_precision=mixed_precision,
        ),
        validation=validation(MAX_VALIDATION_ANSWERS),
        sample=validation(settings.search.sample),
    )


@dataclass(kw_only=True)
class _TrainedNetwork(OnnxNetwork):
    stats: TrainingStats

    def table(self, item_ids: Sequence[str], catalogue: Catalogue) -> np.ndarray:
        """The training log's items are encoded already, which takes seconds for a large bank."""
        if item_ids is self.stats.item_ids:
            return self.statistics.describe(self.stats.table)
        return super().table(item_ids, catalogue)


def trained_network(
    graph: bytes | Any, architecture: Architecture, window: int, dataset: Dataset
) -> OnnxNetwork:
    """Returns an exported graph as serving would run it. A stand-in for its session will do too."""
    session: Any = graph
    if isinstance(graph, bytes):
        session = OnnxSession(graph, threads=torch.get_num_threads())
    return _TrainedNetwork(
        stats=dataset.stats,
        session=session,
        inputs=architecture.inputs,
        window=window,
        coarse_lag=dataset.stats.coarse_lag,
        vocabulary=dataset.stats.vocabulary,
        statistics=dataset.statistics,
    )
