"""Trains every contestant on one fold, under the same settings."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from tutortrace.schemas.architecture import Architecture, Block, Fusion
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Item
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.serving.model.live.replay import Replay
from tutortrace.serving.service.evaluation.scoring import Scored, replay, score
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.enas.model import ALL_GLOBAL, count_parameters
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import SearchResult, search_supernet
from tutortrace.training.enas.space import EVERY_PATH, adapted
from tutortrace.training.evaluation.baselines import BEST_LR, ITEM_MEAN, Baselines
from tutortrace.training.evaluation.boosting import Boosting
from tutortrace.training.evaluation.compare.attentive import Akt, Sakt, TorchSession
from tutortrace.training.evaluation.compare.bkt import Bkt
from tutortrace.training.evaluation.compare.dkt import Dkt
from tutortrace.training.evaluation.compare.entries import Cost
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibrate_temporally

DKT_MIN_ANSWERS_PER_ITEM = 50  # answers an item, from which DKT does better on items than on skills
BASELINES = {Contestant.BEST_LR: BEST_LR, Contestant.ITEM_MEAN: ITEM_MEAN}
SEARCHES: dict[Contestant, dict[str, Any]] = {
    Contestant.NO_REDUCTION: {"reduce": False},
    Contestant.RANDOM_SEARCH: {"strategy": "random"},
}
FROM_THE_SEARCH = {Contestant.ENAS_KT} | {
    name for name in Contestant if name.startswith(("selected-", "searched-"))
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
    parameters: dict[str, int] = field(default_factory=dict)  # of each contestant
    seconds: dict[str, float] = field(default_factory=dict)  # of CPU, for each stage

    def score(self, contestant: Contestant) -> Scored:
        """Scores the fold's test answers. Our networks are scored through their exported graphs."""
        split, stats, catalogue = self.split, self.dataset.stats, self.catalogue
        match contestant:
            case Contestant.BEST_LR | Contestant.ITEM_MEAN:
                return self._baselines[BASELINES[contestant]]
            case Contestant.BOOSTING:
                with self._timed(contestant):
                    boosting = Boosting.fit(split.training, split.validation, stats)
                return boosting.score(split.test, catalogue, self.after)
            case Contestant.BKT:
                with self._timed(contestant):
                    bkt = Bkt.fit(split.training, stats)
                self.parameters[contestant] = bkt.parameters.size
                return bkt.score(split.test, catalogue, self.after)
            case Contestant.LIVE:
                network = None
            case Contestant.DKT | Contestant.SAKT | Contestant.AKT:
                network = self._id_only_contest._sequence_model(contestant)
            case Contestant.SAINT | Contestant.SAINT_PLUS:
                network = self._id_only_contest._network(contestant)
            case _:
                network = self._network(contestant)
        return score(network, self._live, split.test, catalogue, self.after)

    def cost(self, contestant: Contestant) -> Cost:
        """Once it is scored. A stage that contestants share counts in full for each of them."""
        stages: list[str] = [contestant]
        if contestant in SEARCHES:
            stages += ["supernet", f"{contestant} search"]
        elif contestant in FROM_THE_SEARCH:
            stages += ["supernet", "search"]
        seconds = sum(self.seconds.get(stage, math.nan) for stage in stages)
        return Cost(self.parameters.get(contestant), None if math.isnan(seconds) else seconds)

    @cached_property
    def _id_only_contest(self) -> "Contest":
        """The contest for the models of other papers, which know items by their ids alone."""
        if self.settings.inputs == "paper":
            return self
        split, folder = self.split, self.folder / "published"
        dataset = Dataset.prepare(
            split.training, split.validation, self.catalogue, folder, for_live=False
        )
        settings = self.settings.model_copy(update={"inputs": "paper"})
        return replace(self, dataset=dataset, settings=settings, period=None)

    @cached_property
    def _live(self) -> Replay:
        """Held-out students learn nothing from each other. A later period is replayed in time."""
        if self.after is None:
            return replay(self.dataset.live.prior(), self.split.test, self.catalogue, frozen=True)
        return replay(NO_PRIOR, self.split.test, self.catalogue)

    @cached_property
    def _baselines(self) -> dict[str, Scored]:
        with self._timed(Contestant.BEST_LR):
            fitted = Baselines.fit(self.split.training, self.dataset.stats)
        self.parameters[Contestant.BEST_LR] = fitted.regression.coef_.size + 1
        self.parameters[Contestant.ITEM_MEAN] = len(self.dataset.stats.items)
        return fitted.score(self.split.test, self.catalogue, self.after)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.process_time() - began

    @contextmanager
    def _stage(self, name: str) -> Iterator[Stage]:
        checkpoint_key = [self.dataset.fingerprint, self.settings.model_dump(mode="json")]
        with self.run.stage(f"{self.label} {name}", checkpoint_key) as stage, self._timed(name):
            if stage.checkpoint and stage.checkpoint.exists():
                self.seconds[name] = math.nan  # an earlier process did some of the work
            yield stage

    @cached_property
    def _components(self) -> Components:
        return assemble(self.dataset, self.settings)

    @cached_property
    def _supernet(self) -> FitResult:
        with self._stage("supernet") as stage:
            return train_supernet(self._components, self.settings.supernet, stage)

    @cached_property
    def search_result(self) -> SearchResult:
        return self._search("search")

    def _search(self, name: str, **changes: Any) -> SearchResult:
        weights, settings = self._supernet.weights, self.settings.search.model_copy(update=changes)
        with self._stage(name) as stage:
            return search_supernet(self._components, weights, settings, stage)

    def _exported(self, graph: bytes | TorchSession, architecture: Architecture) -> OnnxNetwork:
        return trained_network(graph, architecture, self.settings.network.window, self.dataset)

    def _network(self, contestant: Contestant) -> OnnxNetwork:
        """A searched architecture inherits the supernet's weights. Others start from scratch."""
        searched, window = self._searched(contestant), self.settings.network.window
        design = searched or self._designed(contestant)
        inherited, config = self._supernet.weights if searched else None, self.settings.finetune
        with self._stage(contestant) as stage:
            ensemble, _ = fine_tune(self._components, design, inherited, config, stage)
        if self.period:
            with self._timed(contestant):
                ensemble = calibrate_temporally(
                    ensemble, self.dataset, self.split, self.catalogue, window, self.period
                )
        self.parameters[contestant] = ensemble.parameters
        return self._exported(ensemble.export(), ensemble.architecture)

    def _searched(self, contestant: Contestant) -> Architecture | None:
        if contestant is Contestant.ENAS_KT:
            return self.search_result.winner
        if contestant not in SEARCHES:
            return None
        equal = {"evaluations": self.search_result.evolved, "patience": None}
        return self._search(f"{contestant} search", **SEARCHES[contestant], **equal).winner

    def _best_transformer(self) -> Architecture:
        """Returns the fittest that was scored without a recurrent path, for the ablations."""
        search, fitness = self.search_result, self.settings.search.fitness
        if not search.winner.recurrent:
            return search.winner
        scores = {a: fitness(score) for a, score in search.scores.items() if not a.recurrent}
        return max(scores, key=scores.__getitem__, default=self._components.space.fixed())

    def _designed(self, contestant: Contestant) -> Architecture:
        space = self._components.space
        vanilla = space.uniform(ALL_GLOBAL)

        def variant(base: Architecture, fusion: Fusion, *sides: Any) -> Architecture:
            """`sides` are other inputs for the encoder and the decoder."""
            inputs = dict(zip(("encoder_inputs", "decoder_inputs"), sides, strict=False))
            changed = base.model_copy(update=inputs | {"fusion": fusion})
            return adapted(changed, self.dataset.inputs, space.corrects_live)

        def selected(block: Block, fusion: Fusion) -> Architecture:
            return variant(space.with_blocks(self._best_transformer(), block), fusion)

        exercise = Input.ITEM, Input.TOPIC
        match contestant:
            case Contestant.FIXED:
                return space.fixed()
            case Contestant.RECURRENT:
                return variant(space.plain_recurrent(), Fusion.SUM)
            case Contestant.SAINT:
                return variant(vanilla, Fusion.SUM, exercise, [Input.ANSWER])
            case Contestant.SAINT_PLUS:
                response = Input.ANSWER, Input.ELAPSED, Input.LAG_MINUTES
                return variant(vanilla, Fusion.SUM, exercise, response)
            case Contestant.ALL_CONCAT:
                return variant(vanilla, Fusion.CONCATENATE)
            case Contestant.SELECTED_CONCAT:
                return selected(ALL_GLOBAL, Fusion.CONCATENATE)
            case Contestant.SELECTED_HIERARCHICAL:
                return selected(ALL_GLOBAL, Fusion.HIERARCHICAL)
            case Contestant.SELECTED_CONVOLUTION:
                return selected(EVERY_PATH, Fusion.HIERARCHICAL)
            case Contestant.SEARCHED_CONCAT:
                return variant(self._best_transformer(), Fusion.CONCATENATE)
            case Contestant.SEARCHED_RETRAINED:
                return self.search_result.winner
        assert contestant is Contestant.SEARCHED_ALL, contestant
        return variant(self._best_transformer(), Fusion.HIERARCHICAL, space.inputs, space.inputs)

    def _sequence_model(self, contestant: Contestant) -> OnnxNetwork:
        components, stats = self._components, self.dataset.stats
        sparse = len(self.dataset.training) < DKT_MIN_ANSWERS_PER_ITEM * len(stats.items)
        by_topic = Input.TOPIC in stats.inputs and (sparse or contestant is Contestant.AKT)
        concept = Input.TOPIC if by_topic else Input.ITEM
        concepts, items = stats.vocabulary.size(concept), stats.vocabulary.size(Input.ITEM)
        torch.manual_seed(components.setup.seed)
        network: Dkt | Sakt | Akt
        inputs: tuple[Input, ...] = (concept,)
        if contestant is Contestant.AKT:
            network, inputs = Akt(concept, concepts, items), (Input.ITEM, concept)
        elif contestant is Contestant.SAKT:
            network = Sakt(concept, concepts, components.setup.window)
        else:
            network = Dkt(concept, concepts)
        sides = {"encoder_inputs": inputs, "decoder_inputs": (Input.ANSWER,)}
        reads = components.space.uniform(ALL_GLOBAL).model_copy(
            update=sides
        )  # only its inputs matter
        network.to(components.networks.device)
        trainer = components.trainer(network, reads, self.settings.finetune)
        with self._stage(contestant) as stage:
            network.load_state_dict(trainer.fit(stage, stage.restore()).weights)
        self.parameters[contestant] = count_parameters(network)
        return self._exported(TorchSession(network, reads), reads)
