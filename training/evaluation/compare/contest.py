"""Trains every contestant on one fold, under the same settings."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.serving.model.live.replay import Replay
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split
from tutortrace.training.enas.model import ALL_GLOBAL, with_blocks
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.perceptron import Perceptron
from tutortrace.training.enas.result import Candidate
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import SearchResult, search_supernet
from tutortrace.training.enas.space import EVERY_PATH, adapted
from tutortrace.training.evaluation.baselines import BEST_LR, ITEM_MEAN, Baselines
from tutortrace.training.evaluation.boosting import Boosting
from tutortrace.training.evaluation.compare.attentive import Akt, Sakt, TorchSession
from tutortrace.training.evaluation.compare.bkt import Bkt
from tutortrace.training.evaluation.compare.dkt import Dkt
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.evaluation.scoring import Scored, replay, score
from tutortrace.training.final_model import (
    distilling,
    replaces_fixed,
    train_candidate,
    train_fixed,
    train_perceptron,
)
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.trainer import FitResult, Trainer
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibrate_temporally

DKT_MIN_ANSWERS_PER_ITEM = 50  # answers an item, from which DKT does better on items than on skills
BASELINES = {Contestant.BEST_LR: BEST_LR, Contestant.ITEM_MEAN: ITEM_MEAN}
SEARCHES: dict[Contestant, dict[str, Any]] = {
    Contestant.NO_REDUCTION: {"reduce": False},
    Contestant.RANDOM_SEARCH: {"strategy": "random"},
}


@dataclass
class Contest:
    dataset: Dataset
    settings: TrainSettings
    split: Split
    catalogue: dict[str, Item]
    run: Run
    folder: Path  # for working files
    label: str
    after: float | None  # test answers up to this moment are history, and are not scored
    period: tuple[int, int] | None  # in which our models are calibrated, and not trained

    def score(self, contestant: Contestant) -> Scored:
        """Scores the fold's test answers. A network is scored through its exported graph."""
        split, stats, catalogue = self.split, self.dataset.stats, self.catalogue
        match contestant:
            case Contestant.BEST_LR | Contestant.ITEM_MEAN:
                return self._baselines[BASELINES[contestant]]
            case Contestant.BOOSTING:
                boosting = Boosting.fit(split.training, split.validation, stats)
                return boosting.score(split.test, catalogue, self.after)
            case Contestant.BKT:
                return Bkt.fit(split.training, stats).score(split.test, catalogue, self.after)
            case Contestant.LIVE:
                network = None
            case Contestant.DKT | Contestant.SAKT | Contestant.AKT:
                network = self._id_only_contest._sequence_model(contestant)
            case Contestant.SAINT | Contestant.SAINT_PLUS:
                network = self._id_only_contest._transformer(contestant)
            case _:
                network = self._transformer(contestant)
        return score(network, self._live, split.test, catalogue, self.after)

    @cached_property
    def _id_only_contest(self) -> "Contest":
        """The contest for the models of other papers, which know items by their ids alone."""
        if self.settings.inputs == "paper":
            return self
        split, folder = self.split, self.folder / "published"
        dataset = Dataset.prepare(
            split.training, split.validation, self.catalogue, folder, for_live=False
        )
        network = self.settings.network.model_copy(update={"direct_path": False})
        plain = {"inputs": "paper", "network": network, "perceptron": None}
        return replace(
            self, dataset=dataset, settings=self.settings.model_copy(update=plain), period=None
        )

    @cached_property
    def _live(self) -> Replay:
        """Held-out students learn nothing from each other. A later period is replayed in time."""
        if self.after is None:
            return replay(self.dataset.live.prior(), self.split.test, self.catalogue, frozen=True)
        return replay(NO_PRIOR, self.split.test, self.catalogue)

    @cached_property
    def _baselines(self) -> dict[str, Scored]:
        fitted = Baselines.fit(self.split.training, self.dataset.stats)
        return fitted.score(self.split.test, self.catalogue, self.after)

    def _stage(self, name: str) -> Any:
        checkpoint_key = [self.dataset.fingerprint, self.settings.model_dump(mode="json")]
        return self.run.stage(f"{self.label} {name}", checkpoint_key)

    @cached_property
    def _components(self) -> Components:
        return assemble(self.dataset, self.settings)

    @cached_property
    def _fixed(self) -> Candidate:
        perceptron = self._perceptron
        with self._stage(Contestant.FIXED) as stage:
            return train_fixed(self._components, perceptron, self.settings.finetune, stage)

    @cached_property
    def _fixed_first(self) -> bool:
        parts = self._components
        return self.settings.finetune.fixed_first and parts.within_limits(parts.space.fixed())

    @cached_property
    def _search_components(self) -> Components:
        return distilling(self._components, self._fixed) if self._fixed_first else self._components

    @cached_property
    def _supernet(self) -> FitResult:
        parts, start = self._search_components, self._fixed.weights if self._fixed_first else None
        with self._stage("supernet") as stage:
            return train_supernet(parts, self.settings.supernet, stage, start)

    @cached_property
    def _perceptron(self) -> Perceptron | None:
        if self.settings.perceptron is None:
            return None
        with self._stage("perceptron") as stage:
            return train_perceptron(self._components, self.settings.perceptron, stage)[0]

    @cached_property
    def search_result(self) -> SearchResult:
        return self._search("search")

    def _search(self, name: str, **changes: Any) -> SearchResult:
        weights, settings = self._supernet.weights, self.settings.search.model_copy(update=changes)
        with self._stage(name) as stage:
            return search_supernet(
                self._components, weights, settings, stage, final=not self._fixed_first
            )

    def _exported(self, graph: bytes | TorchSession, architecture: Architecture) -> OnnxNetwork:
        return trained_network(graph, architecture, self.settings.network.window, self.dataset)

    def _transformer(self, contestant: Contestant) -> OnnxNetwork:
        candidate = self._fixed if contestant is Contestant.FIXED else self._trained(contestant)
        ensemble, window = candidate.ensemble, self.settings.network.window
        if self.period:
            ensemble = calibrate_temporally(
                ensemble, self.dataset, self.split, self.catalogue, window, self.period
            )
        return self._exported(ensemble.export(), ensemble.architecture)

    def _trained(self, contestant: Contestant) -> Candidate:
        """A searched architecture inherits the supernet's weights. Others start from scratch."""
        searched = self._searched(contestant)
        design, fusion = (searched, "hierarchical") if searched else self._designed(contestant)
        config = self.settings.network.model_copy(update={"fusion": fusion})
        settings = self.settings.model_copy(update={"network": config})
        parts = self._search_components if searched else assemble(self.dataset, settings)
        supernet = self._supernet if searched else None
        perceptron, tolerance = self._perceptron, settings.search.tolerance
        with self._stage(contestant) as stage:
            own = train_candidate(parts, design, supernet, perceptron, settings.finetune, stage)
        if searched and self._fixed_first:
            return own if replaces_fixed(parts, own, self._fixed, tolerance) else self._fixed
        return own

    def _searched(self, contestant: Contestant) -> Architecture | None:
        if contestant is Contestant.ENAS_KT:
            return self.search_result.winner
        if contestant not in SEARCHES:
            return None
        equal = {"evaluations": len(self.search_result.scores), "patience": None}
        return self._search(f"{contestant} search", **SEARCHES[contestant], **equal).winner

    def _designed(self, contestant: Contestant) -> tuple[Architecture, str]:
        """The architecture, and its fusion."""
        space = self._components.space
        vanilla = space.uniform(ALL_GLOBAL)

        def reading(base: Architecture, encoder: Any, decoder: Any) -> Architecture:
            sides = {"encoder_inputs": encoder, "decoder_inputs": decoder}
            return adapted(base.model_copy(update=sides), self.dataset.inputs)

        exercise = Input.ITEM, Input.TOPIC
        match contestant:
            case Contestant.SAINT:
                return reading(vanilla, exercise, [Input.ANSWER]), "sum"
            case Contestant.SAINT_PLUS:
                return reading(
                    vanilla, exercise, [Input.ANSWER, Input.ELAPSED, Input.LAG_MINUTES]
                ), "sum"
            case Contestant.ALL_CONCAT:
                return vanilla, "concatenate"
            case Contestant.SELECTED_CONCAT:
                return with_blocks(self.search_result.winner, ALL_GLOBAL), "concatenate"
            case Contestant.SELECTED_HIERARCHICAL:
                return with_blocks(self.search_result.winner, ALL_GLOBAL), "hierarchical"
            case Contestant.SELECTED_CONVOLUTION:
                return with_blocks(self.search_result.winner, EVERY_PATH), "hierarchical"
            case Contestant.SEARCHED_CONCAT:
                return self.search_result.winner, "concatenate"
            case Contestant.SEARCHED_RETRAINED:
                return self.search_result.winner, "hierarchical"
        assert contestant is Contestant.SEARCHED_ALL, contestant
        return reading(self.search_result.winner, space.inputs, space.inputs), "hierarchical"

    def _sequence_model(self, contestant: Contestant) -> OnnxNetwork:
        parts, stats = self._components, self.dataset.stats
        sparse = len(self.dataset.training) < DKT_MIN_ANSWERS_PER_ITEM * len(stats.items)
        by_topic = Input.TOPIC in stats.inputs and (sparse or contestant is Contestant.AKT)
        concept = Input.TOPIC if by_topic else Input.ITEM
        concepts, items = stats.vocabulary.size(concept), stats.vocabulary.size(Input.ITEM)
        torch.manual_seed(parts.setup.seed)
        network: Dkt | Sakt | Akt
        inputs: tuple[Input, ...] = (concept,)
        if contestant is Contestant.AKT:
            network, inputs = Akt(concept, concepts, items), (Input.ITEM, concept)
        elif contestant is Contestant.SAKT:
            network = Sakt(concept, concepts, parts.setup.window)
        else:
            network = Dkt(concept, concepts)
        sides = {"encoder_inputs": inputs, "decoder_inputs": (Input.ANSWER,)}
        reads = parts.space.uniform(ALL_GLOBAL).model_copy(update=sides)  # only its inputs matter
        network.to(parts.networks.device)
        config = self.settings.finetune
        trainer = Trainer.for_architecture(network, reads, parts.validation, config, parts.setup, 1)
        with self._stage(contestant) as stage:
            network.load_state_dict(trainer.fit(stage, stage.restore()).weights)
        graph = network.export() if isinstance(network, Dkt) else TorchSession(network, reads)
        return self._exported(graph, reads)
