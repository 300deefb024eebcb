"""A card is compared with the CPU before it serves, and its failure loses no request."""

import os
import threading

import numpy as np
import pytest
from starlette.testclient import TestClient

from tests.support.api import T0, Api
from tests.support.card import Card
from tests.support.programs import eventually, free_port
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http import server
from tutortrace.serving.model.inference import cards
from tutortrace.serving.model.inference.loading import LoadedBundle

ASKED = {"student_id": "a", "item_ids": ["sim-item-1", "sim-item-2"], "at": T0}
NONSENSE = {
    "everywhere": lambda output: 1 - output,
    "slightly": lambda output: output + 1e-3,
    "in the largest shape": lambda output: output[::-1] if output.shape == (32, 128) else output,
    "past the first window": lambda output: output * np.nan if len(output) > 1 else output,
}


def launch_failure(output):
    raise RuntimeError("CUDA failure 719: unspecified launch failure")


@pytest.fixture
def card(monkeypatch):
    return Card(monkeypatch)


@pytest.fixture
def with_model(site, served_file):
    site.start_from(served_file)
    return site


def probabilities(api):
    return [p["probability"] for p in api.submit("predict", **ASKED)["predictions"]]


@pytest.mark.parametrize("fault", NONSENSE)
def test_a_card_that_computes_nonsense_never_serves(stored_bundle, card, fault, caplog):
    card.fault = NONSENSE[fault]
    assert LoadedBundle.load("", stored_bundle, Device.AUTO).onnx_network.session.device == "cpu"
    assert "differ from the CPU's" in caplog.text or "not numbers" in caplog.text
    with pytest.raises(TutorTraceError, match="not on this GPU"):
        LoadedBundle.load("", stored_bundle, Device.CUDA)


def test_doctor_shows_how_far_off_a_card_is(site, stored_model, card, monkeypatch):
    monkeypatch.setattr("tutortrace.serving.model.inference.doctor.nodes_on_cpu", lambda *_: {})
    card.fault = NONSENSE["slightly"]
    report = site.json("doctor", "--model", stored_model, code=1)
    assert report["difference_from_cpu"] == pytest.approx(1e-3, rel=0.01)


@pytest.mark.parametrize("fault", [launch_failure, lambda output: output * np.nan])
@pytest.mark.parametrize(("device", "probes"), [("auto", 200), ("cuda", 503)])
def test_the_cpu_takes_over_from_a_card_that_dies(with_model, card, fault, device, probes, caplog):
    with Api(with_model, device=device) as api:
        before = probabilities(api)
        assert api.get("/readyz").json()["device"] == "cuda"
        card.fault = fault
        assert probabilities(api) == pytest.approx(before, abs=1e-5)
        calls = card.calls
        assert probabilities(api) == pytest.approx(before, abs=1e-5) and card.calls == calls
        assert [api.get(probe).status_code for probe in ("/healthz", "/readyz")] == [probes] * 2
        assert device == "cuda" or api.get("/readyz").json()["device"] == "cpu"
        eventually(lambda: 'device="cpu",version="1"} 1' in api.get("/metrics").text)
    assert caplog.text.count("the GPU has failed") == 1


def test_a_promoted_model_that_the_card_gets_wrong_is_refused(store, stored_model, card):
    card.fault = NONSENSE["slightly"]
    with Api(store, device="cuda") as api:
        store.run("models", "add", stored_model, "--promote")
        for _ in range(2):
            with pytest.raises(TutorTraceError, match="differ from the CPU's"):
                api.refresh()
        assert len(card.opened) == 1, "it was tried again at once"
        assert api.get("/readyz").status_code == 503
        assert api.submit("predict", **ASKED)["model_version"] == "baseline"


def test_an_error_that_passes_costs_one_call_on_the_cpu(with_model, card):
    def once(output):
        card.fault = lambda output: output
        raise RuntimeError("CUDA failure 2: out of memory")

    with Api(with_model, device="cuda") as api:
        before, card.fault = probabilities(api), once
        assert probabilities(api) == pytest.approx(before, abs=1e-5)
        assert api.get("/readyz").json()["device"] == "cuda"


@pytest.fixture
def supervise(with_model, card, monkeypatch):
    """Runs `serve --workers 3` in this process, with a function as the supervisor."""
    monkeypatch.setattr(os, "environ", os.environ | {cards.VISIBLE: "GPU-a,GPU-b"})
    monkeypatch.setattr(server, "_tuned", lambda app: app)
    monkeypatch.setattr(server, "_share_one_heap", lambda: None)
    monkeypatch.setattr(server.gc, "unfreeze", lambda: None)
    monkeypatch.setattr("tutortrace.serving.http.monitoring.SHARED_FOLDER", "NOT_POOLED")

    def run(supervisor, code=0):
        monkeypatch.setattr(server.uvicorn, "run", lambda *_, **__: supervisor())
        options = "--workers", 3, "--device", "cuda", "--no-auth", "--port", free_port()
        return with_model.run("serve", *options, code=code)

    return run


def test_workers_take_the_cards_in_turn_and_their_parent_takes_none(supervise, card):
    def supervisor():
        assert card.opened == []
        workers = [server.create_worker() for _ in range(3)]
        workers[1].state.number_lock.release()  # as its death would
        server.create_worker()

    supervise(supervisor)
    assert card.opened == ["GPU-a", "GPU-b", "GPU-a", "GPU-b"]


def test_a_worker_that_loses_its_card_ends_and_the_others_are_left_serving(
    supervise, card, monkeypatch
):
    stopped = threading.Event()
    monkeypatch.setattr(server.signal, "raise_signal", lambda number: stopped.set())
    monkeypatch.setenv("TUTORTRACE_POLL_SECONDS", "0.05")

    def supervisor():
        with TestClient(app := server.create_worker(), base_url="http://localhost") as worker:
            card.fault = launch_failure
            assert not stopped.wait(0.2)
            assert worker.post("/v1/predict", json=ASKED).is_success and stopped.wait(30)
        app.state.number_lock.release()
        with pytest.raises(SystemExit) as stop:
            server.create_worker()
        assert stop.value.code != server.STARTUP_FAILURE

    supervise(supervisor)


def test_a_card_that_fails_at_the_start_stops_the_service_with_its_error(supervise, card):
    def supervisor():
        with pytest.raises(SystemExit) as stop:
            server.create_worker()
        assert stop.value.code == server.STARTUP_FAILURE

    card.fault = launch_failure
    assert "CUDA failure 719" in supervise(supervisor, code=1).err
