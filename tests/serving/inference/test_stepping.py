"""Running only new tokens gives what the whole window does."""

import numpy as np
import pytest

from tests.support.api import T0, Api, answer
from tests.support.networks import (
    CONFIG,
    ITEMS,
    SPACE,
    onnx_network_of,
    random_answers,
    random_network,
    random_perceptron,
    stored,
)
from tests.training.enas.test_export import random_architecture
from tutortrace.schemas.records import Item
from tutortrace.serving.inference.bundle import NETWORK, STEP, Bundle
from tutortrace.serving.inference.network import StudentState
from tutortrace.serving.inference.stepping import StepNetwork, StepSession
from tutortrace.training.enas.export import export
from tutortrace.training.enas.export_step import export_step
from tutortrace.training.enas.model import Network
from tutortrace.training.enas.space import EVERY_PATH, Space

AT = 1_790_000_000_000


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_steps_equal_the_whole_window_through_hops_groups_and_changes(seed):
    architecture = SPACE.uniform(EVERY_PATH) if seed is None else random_architecture(seed)
    network = random_network(architecture)
    perceptron = random_perceptron(architecture)
    whole = onnx_network_of(network, architecture, perceptron=perceptron)
    session = StepSession(export_step([network], architecture, perceptron))
    whole.stepper, run_all, lengths = StepNetwork(session, CONFIG.window), session.run_all, []
    session.run_all = lambda inputs: lengths.append(inputs["cut"].shape[1]) or run_all(inputs)
    answers, kept = stored(random_answers(3 * CONFIG.window)), whole.stepper.blank()
    retagged = ITEMS | {answers[-4].item_id: Item(item_id=answers[-4].item_id, skills=["s0"])}
    amended = [*answers[:-3], answers[-3]._replace(correct=not answers[-3].correct), *answers[-2:]]
    cases = [(answers[:count], ITEMS) for count in range(len(answers))]
    for history, items in [*cases, (answers[:-1], retagged), (amended[:-1], retagged)]:
        state = whole.extend(StudentState(), history, items)
        for group_id in [None, *(a.group_id for a in history[-1:])]:
            asked = state, list(ITEMS)[: 1 + len(history) % 12], items
            found = whole.predict(*asked, at=AT, group_id=group_id, kept=kept)
            expected = whole.predict(*asked, at=AT, group_id=group_id)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    assert len(lengths) > len(answers)


def test_a_worker_runs_one_new_token_after_an_answer(site, bundle, monkeypatch):
    design = bundle.manifest.architecture
    config = CONFIG.model_copy(update={"blocks": 1, "window": bundle.manifest.window})
    members = [Network(Space.of(design), config, bundle.vocabulary).eval()]
    graphs = {NETWORK: export(members, design), STEP: export_step(members, design)}
    Bundle.of(bundle.manifest, bundle.contents | graphs).write(site.home / "model")
    site.run("models", "add", site.home / "model", "--promote")
    run_all, tokens = StepSession.run_all, []

    def counting(session, inputs):
        tokens.append(inputs[design.inputs[0]].shape[1])
        return run_all(session, inputs)

    with Api(site) as api, Api(site, batching=True) as whole:
        monkeypatch.setattr(StepSession, "run_all", counting)
        api.record(*(answer(timestamp=T0 + n) for n in range(5)))
        for n in range(3):
            found = api.predict("ada", "sim-item-2", at=AT)
            assert found == pytest.approx(whole.predict("ada", "sim-item-2", at=AT), abs=1e-5)
            api.record(answer(timestamp=T0 + 10 + n))
    assert tokens == [5 + 1, 1 + 1, 1 + 1]
