"""Trains every contestant on one fold, under the same settings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from tutortrace.schemas.architecture import Architecture, Input
from tutortrace.serving.tracer import Catalogue, Tracer
from tutortrace.training.baselines import BEST_LR, ITEM_MEAN, Baselines
from tutortrace.training.compare.dkt import Dkt
from tutortrace.training.compare.names import Contestant
from tutortrace.training.data.split import Split
from tutortrace.training.enas import Enas, Found
from tutortrace.training.ensemble import Ensemble
from tutortrace.training.evaluation import Scored, evaluate
from tutortrace.training.fit import Fitted
from tutortrace.training.run import Run
from tutortrace.training.settings import TrainSettings, overlaid
from tutortrace.training.space import ALL_GLOBAL, EVERY_PATH, with_blocks

DENSE = 50  # answers an item, from which DKT does better on items than on skills
SEARCHES: dict[Contestant, dict[str, Any]] = {
    Contestant.NO_REDUCTION: {"reduce": False},
    Contestant.RANDOM_SEARCH: {"strategy": "random"},
}


@dataclass
class Contest:
    enas: Enas
    split: Split
    catalogue: Catalogue
    run: Run
    label: str

    def score(self, contestant: Contestant) -> Scored:
        """On the fold's test answers, through the exported graph."""
        if contestant in (Contestant.BEST_LR, Contestant.ITEM_MEAN):
            return self._baselines[BEST_LR if contestant is Contestant.BEST_LR else ITEM_MEAN]
        tracer = self._dkt() if contestant is Contestant.DKT else self._transformer(contestant)
        return evaluate(tracer, self.split.test, self.catalogue)

    @cached_property
    def _baselines(self) -> dict[str, Scored]:
        fitted = Baselines.fit(self.split.training, self.enas.dataset.survey)
        return fitted.score(self.split.test, self.catalogue)

    def _stage(self, name: str) -> Any:
        basis = [self.enas.dataset.fingerprint, self.enas.settings.model_dump(mode="json")]
        return self.run.stage(f"{self.label} {name}", basis)

    @cached_property
    def _supernet(self) -> Fitted:
        with self._stage("supernet") as stage:
            return self.enas.train_supernet(stage)

    @cached_property
    def _found(self) -> Found:
        return self._search("search")

    def _search(self, name: str, **settings: Any) -> Found:
        supernet = self._supernet
        with self._stage(name) as stage:
            return self._with(search=settings).search(supernet, stage)

    def _with(self, **changes: Any) -> Enas:
        settings = overlaid(self.enas.settings.model_dump(), changes)
        return replace(self.enas, settings=TrainSettings.model_validate(settings))

    def _transformer(self, contestant: Contestant) -> Tracer:
        """A searched architecture inherits the supernet's weights. Others start from scratch."""
        searched = self._searched(contestant)
        architecture, fusion = (
            (searched, "hierarchical") if searched else self._designed(contestant)
        )
        enas = self._with(network={"fusion": fusion})
        supernet = self._supernet if searched else None
        with self._stage(contestant) as stage:
            runs = enas.fine_tune(architecture, supernet, stage)
        return enas.tracer(Ensemble.choose(enas, architecture, runs).export(), architecture)

    def _searched(self, contestant: Contestant) -> Architecture | None:
        if contestant is Contestant.ENAS_KT:
            return self._found.winner
        if contestant not in SEARCHES:
            return None
        equal = {"evaluations": len(self._found.scores)}
        return self._search(f"{contestant} search", **SEARCHES[contestant], **equal).winner

    def _designed(self, contestant: Contestant) -> tuple[Architecture, str]:
        """The architecture, and its fusion."""
        space = self.enas.space
        vanilla = space.uniform(ALL_GLOBAL)

        def reading(base: Architecture, encoder: Any, decoder: Any) -> Architecture:
            sides = {"encoder_inputs": encoder, "decoder_inputs": decoder}
            return self.enas.adapted(base.model_copy(update=sides))

        exercise = Input.ITEM, Input.TOPIC
        match contestant:
            case Contestant.FIXED:
                return space.fixed(), "hierarchical"
            case Contestant.SAINT:
                return reading(vanilla, exercise, [Input.ANSWER]), "sum"
            case Contestant.SAINT_PLUS:
                return reading(
                    vanilla, exercise, [Input.ANSWER, Input.ELAPSED, Input.LAG_MINUTES]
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

    def _dkt(self) -> Tracer:
        enas, survey = self.enas, self.enas.dataset.survey
        sparse = len(enas.dataset.training) < DENSE * len(survey.items)
        concept = Input.TOPIC if sparse and Input.TOPIC in survey.inputs else Input.ITEM
        sides = {"encoder_inputs": (concept,), "decoder_inputs": (Input.ANSWER,)}
        reads = enas.space.uniform(ALL_GLOBAL).model_copy(update=sides)  # only its inputs matter
        torch.manual_seed(enas.settings.seed)
        network = Dkt(concept, survey.vocabulary.size(concept)).to(enas.device)
        trainer = enas.trainer(network, lambda _: [reads], [reads], enas.settings.finetune, 1)
        with self._stage(Contestant.DKT) as stage:
            network.load_state_dict(trainer.fit(stage, stage.restore()).weights)
        return enas.tracer(network.export(), reads)
