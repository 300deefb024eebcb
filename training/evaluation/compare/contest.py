"""Trains every contestant on one fold, under the same settings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.live.prior import NO_PRIOR
from tutortrace.serving.live.replay import Replay
from tutortrace.training.components import Components, assemble
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split
from tutortrace.training.enas.ensemble import build_ensemble
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.enas.model import ALL_GLOBAL, with_blocks
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import SearchResult, search_supernet
from tutortrace.training.enas.space import EVERY_PATH, adapted
from tutortrace.training.evaluation.baselines import BEST_LR, ITEM_MEAN, Baselines
from tutortrace.training.evaluation.compare.dkt import Dkt
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.evaluation.scoring import Scored, replay, score, trained_network
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.trainer import FitResult, Trainer
from tutortrace.training.settings import TrainSettings

DENSE = 50  # answers an item, from which DKT does better on items than on skills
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
    catalogue: Catalogue
    run: Run
    label: str
    after: float | None  # test answers up to this moment are history, and are not scored

    def score(self, contestant: Contestant) -> Scored:
        """Scores the fold's test answers. A network is scored through its exported graph."""
        if contestant in BASELINES:
            return self._baselines[BASELINES[contestant]]
        network = None
        if contestant is Contestant.DKT:
            network = self._dkt()
        elif contestant is not Contestant.LIVE:
            network = self._transformer(contestant)
        return score(network, self._live, self.split.test, self.catalogue, self.after)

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
    def _supernet(self) -> FitResult:
        space, networks, _, setup, _, sample = self._components
        with self._stage("supernet") as stage:
            return train_supernet(space, networks, setup, sample, self.settings.supernet, stage)

    @cached_property
    def _found(self) -> SearchResult:
        return self._search("search")

    def _search(self, name: str, **changes: Any) -> SearchResult:
        space, networks, costs, setup, _, sample = self._components
        supernet = networks.supernet(space, self._supernet.weights)
        settings, validation = (
            self.settings.search.model_copy(update=changes),
            self.dataset.validation,
        )
        with self._stage(name) as stage:
            return search_supernet(
                space, supernet, sample, validation, costs, settings, setup.seed, stage
            )

    def _exported(self, graph: bytes, architecture: Architecture) -> OnnxNetwork:
        window, threads = self.settings.network.window, torch.get_num_threads()
        return trained_network(graph, architecture, window, self.dataset.stats, threads)

    def _transformer(self, contestant: Contestant) -> OnnxNetwork:
        """A searched architecture inherits the supernet's weights. Others start from scratch."""
        searched = self._searched(contestant)
        architecture, fusion = (
            (searched, "hierarchical") if searched else self._designed(contestant)
        )
        config = self.settings.network.model_copy(update={"fusion": fusion})
        settings = self.settings.model_copy(update={"network": config})
        _, networks, costs, setup, validation, _ = assemble(self.dataset, settings)
        supernet, tuning = self._supernet if searched else None, settings.finetune
        with self._stage(contestant) as stage:
            runs = fine_tune(architecture, supernet, networks, setup, validation, tuning, stage)
        ensemble = build_ensemble(
            architecture,
            runs,
            networks,
            validation,
            costs,
            most=tuning.members,
            calibrate=settings.calibrate,
        )
        return self._exported(ensemble.export(), architecture)

    def _searched(self, contestant: Contestant) -> Architecture | None:
        if contestant is Contestant.ENAS_KT:
            return self._found.winner
        if contestant not in SEARCHES:
            return None
        equal = {"evaluations": len(self._found.scores)}
        return self._search(f"{contestant} search", **SEARCHES[contestant], **equal).winner

    def _designed(self, contestant: Contestant) -> tuple[Architecture, str]:
        """The architecture, and its fusion."""
        space = self._components.space
        vanilla = space.uniform(ALL_GLOBAL)

        def reading(base: Architecture, encoder: Any, decoder: Any) -> Architecture:
            sides = {"encoder_inputs": encoder, "decoder_inputs": decoder}
            return adapted(base.model_copy(update=sides), self.dataset.stats.inputs)

        exercise = Input.ITEM, Input.TOPIC
        published = vanilla.model_copy(update={"corrects_live": False})
        match contestant:
            case Contestant.FIXED:
                return space.fixed(), "hierarchical"
            case Contestant.SAINT:
                return reading(published, exercise, [Input.ANSWER]), "sum"
            case Contestant.SAINT_PLUS:
                return reading(
                    published, exercise, [Input.ANSWER, Input.ELAPSED, Input.LAG_MINUTES]
                ), "sum"
            case Contestant.ALL_CONCAT:
                return vanilla, "concatenate"
            case Contestant.SELECTED_CONCAT:
                return with_blocks(self._found.winner, ALL_GLOBAL), "concatenate"
            case Contestant.SELECTED_HIERARCHICAL:
                return with_blocks(self._found.winner, ALL_GLOBAL), "hierarchical"
            case Contestant.SELECTED_CONVOLUTION:
                return with_blocks(self._found.winner, EVERY_PATH), "hierarchical"
            case Contestant.SEARCHED_CONCAT:
                return self._found.winner, "concatenate"
        assert contestant is Contestant.SEARCHED_ALL, contestant
        return reading(self._found.winner, space.inputs, space.inputs), "hierarchical"

    def _dkt(self) -> OnnxNetwork:
        space, networks, _, setup, validation, _ = self._components
        stats = self.dataset.stats
        sparse = len(self.dataset.training) < DENSE * len(stats.items)
        concept = Input.TOPIC if sparse and Input.TOPIC in stats.inputs else Input.ITEM
        sides = {
            "encoder_inputs": (concept,),
            "decoder_inputs": (Input.ANSWER,),
            "corrects_live": False,
        }
        reads = space.uniform(ALL_GLOBAL).model_copy(update=sides)  # only its inputs matter
        torch.manual_seed(setup.seed)
        network = Dkt(concept, stats.vocabulary.size(concept)).to(networks.device)
        trainer = Trainer(
            network=network,
            sample=lambda random: [reads],
            probes=[reads],
            validation=validation,
            config=self.settings.finetune,
            setup=setup,
            run=1,
        )
        with self._stage(Contestant.DKT) as stage:
            network.load_state_dict(trainer.fit(stage, stage.restore()).weights)
        return self._exported(network.export(), reads)
