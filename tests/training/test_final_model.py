import tomllib

import numpy as np
import pytest
import torch

from tests.conftest import TINY
from tutortrace.schemas.inputs import Input
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.components import assemble
from tutortrace.training.data.batches import training_windows
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import split_students
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.extensions import live_logit
from tutortrace.training.enas.model import ALL_LOCAL, with_blocks
from tutortrace.training.enas.networks import NetworkFactory
from tutortrace.training.enas.result import Candidate, NoSearch
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.enas.selection import Shuffled
from tutortrace.training.final_model import TEACHER_SHARE, distilling, replaces_fixed
from tutortrace.training.pipeline import run_enas
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import Trainer
from tutortrace.training.settings import TrainSettings, deep_merge

BRIEF = {"finetune": {"steps": 10, "fixed_first": True}, "perceptron": {"steps": 10}}


@pytest.fixture(scope="module")
def dataset(course, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    split = split_students(Log(course / "answers.csv", folder / "log", ReadOptions()))
    catalogue = split.training.log.catalogue({})
    return Dataset.prepare(split.training, split.validation, catalogue, folder / "tokens")


def settings_with(**changes):
    chosen = deep_merge(deep_merge(tomllib.loads(TINY.read_text()), BRIEF), changes)
    return TrainSettings.resolve(chosen, 6000)


@pytest.mark.parametrize(
    ("search", "seconds", "reason"),
    [
        ({"tolerance": 1e-6}, float("inf"), NoSearch.FEW_ANSWERS),
        ({"tolerance": 0.1}, 1e-3, NoSearch.NO_TIME),
        ({"tolerance": 0.1, "evaluations": 1}, float("inf"), NoSearch.GIVEN),
        ({"tolerance": 0.1}, float("inf"), None),
    ],
)
def test_it_searches_only_with_enough_answers_and_time(dataset, search, seconds, reason):
    result = run_enas(dataset, settings_with(search=search), Run(budget=seconds))
    assert result.no_search is reason
    assert (result.supernet is None) == (result.tuned is None) == (reason is not None)
    assert (result.steps()["search"]["evaluations"] == 1) == (reason is not None)


@pytest.mark.parametrize(
    ("cheaper", "behind", "noise", "served"),
    [
        (True, 0.0004, 0, True),
        (True, 0.0006, 0, False),
        (True, -0.001, 0.1, False),
        (False, 0.0001, 0, False),
        (False, -0.0001, 0, True),
    ],
)
def test_the_winner_is_served_if_surely_better_or_cheaper_and_as_good(
    dataset, cheaper, behind, noise, served
):
    parts = assemble(dataset, settings_with())
    design = parts.space.fixed()
    draws = np.random.default_rng(0).normal(size=len(parts.validation.rows))
    fixed = Candidate(Ensemble(design, [None]), [], np.full(len(draws), 0.5))
    found = with_blocks(design, ALL_LOCAL) if cheaper else parts.space.uniform(design.encoder[0])
    winner = Candidate(Ensemble(found, [None]), [], 0.5 + behind + noise * (draws - draws.mean()))
    assert replaces_fixed(parts, winner, fixed, tolerance=0.001) == served


def test_without_a_trained_rival_the_search_keeps_the_fixed_design_unless_it_is_sure(dataset):
    settings = settings_with()
    parts = assemble(dataset, settings)
    weights = train_supernet(parts, settings.supernet, Stage()).weights
    kept, found = (
        search_supernet(parts, weights, settings.search, Stage(), final=final).winner
        for final in (True, False)
    )
    assert kept == parts.space.fixed() != found


class NeedsTwoInputs(torch.nn.Module):
    """Shared weights that predict through a convolution, and only beside some other input."""

    def forward(self, tokens, cut, chosen):
        inputs, (block,) = chosen.decoder_inputs, chosen.decoder
        works = Input.LIVE in inputs and len(inputs) > 1 and block.local != "none"
        return works * live_logit(tokens)


def test_dropping_noise_inputs_does_not_cost_the_winner_an_operation(dataset, monkeypatch):
    monkeypatch.setattr(NetworkFactory, "supernet", lambda *_: NeedsTwoInputs())
    settings = settings_with()
    found = search_supernet(assemble(dataset, settings), {}, settings.search, Stage(), final=False)
    assert found.winner.embedded == (Input.LIVE,) and found.winner.decoder[0].local != "none"


def test_the_supernet_starts_from_the_fixed_designs_weights(dataset):
    settings = settings_with(supernet={"steps": 1, "learning_rate": 1e-9})
    parts = assemble(dataset, settings)
    start = parts.networks.standalone(parts.space.fixed()).state_dict()
    weights = train_supernet(parts, settings.supernet, Stage(), start).weights
    assert len(weights) > len(start)
    assert all(torch.allclose(weights[name], own, atol=1e-6) for name, own in start.items())


def test_each_distilled_target_mixes_its_own_outcome_and_the_teachers_prediction(dataset):
    parts = assemble(dataset, settings_with())
    design, log = parts.space.fixed(), dataset.training
    teacher, outcomes = parts.networks.standalone(design), log.correct.copy()
    torch.nn.init.zeros_(teacher.head.weight)  # so that it predicts the same in any window
    taught = distilling(parts, Candidate(Ensemble(design, [teacher]), [], np.zeros(0)))
    windows = training_windows(log, parts.setup.window, None)
    batch = taught.setup.loader.batch(windows, design.inputs)
    predicted = batch.logits(teacher, design).detach().sigmoid().numpy()
    expected = TEACHER_SHARE * predicted + (1 - TEACHER_SHARE) * outcomes[batch.rows]
    np.testing.assert_allclose(batch.correct, expected, atol=1e-5)
    assert len(expected) == len(log) and np.ptp(predicted) > 0.3
    assert (parts.setup.loader.log.correct == outcomes).all()


def test_only_the_supernet_and_the_winner_are_distilled(dataset, monkeypatch):
    is_soft, fit = [], Trainer.fit

    def watched(trainer, *arguments):
        is_soft.append(not np.isin(trainer.setup.loader.log.correct, [0, 1]).all())
        return fit(trainer, *arguments)

    monkeypatch.setattr(Trainer, "fit", watched)
    run_enas(dataset, settings_with(search={"tolerance": 0.1}), Run())
    assert is_soft == [False, False, True, True]  # the perceptron and the fixed design come first


def test_shuffling_an_input_changes_only_a_network_that_reads_it(dataset):
    parts = assemble(dataset, settings_with())
    design, logits = parts.space.fixed(), parts.validation.logits
    network = parts.networks.standalone(design)
    plain = logits(network, design)
    assert not torch.equal(plain, logits(Shuffled(network, Input.ITEM), design))
    torch.nn.init.zeros_(network.embeddings[Input.ITEM].table)
    assert torch.equal(logits(network, design), logits(Shuffled(network, Input.ITEM), design))


def test_the_settings_of_distillation_are_accepted_and_still_serve_one_network():
    released = {"finetune": {"members": 6, "distil_epochs": 7, "distil_steps": 900}}
    assert TrainSettings.resolve(released, 1000).finetune.served_members == 1


def test_the_direct_path_stands_in_for_a_perceptron_that_is_switched_off():
    choices = {}, {"perceptron": None}, {"network": {"direct_path": True}}
    resolved = [TrainSettings.resolve(chosen, 1000).network.direct_path for chosen in choices]
    assert resolved == [False, True, True]


def test_the_recency_bias_stands_in_for_a_live_model_that_is_not_read():
    choices = {}, {"inputs": "paper"}, {"preset": "paper", "inputs": "paper"}
    resolved = [TrainSettings.resolve(chosen, 1000).network.recency_bias for chosen in choices]
    assert resolved == [False, True, False]
