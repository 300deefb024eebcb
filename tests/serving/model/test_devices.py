"""Faulty cards, mocked: each session runs on the CPU and only claims the CUDA provider."""

import json

import numpy as np
import onnxruntime
import pytest

from tests.support.api import Api
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference import session
from tutortrace.serving.model.inference.bundle import NETWORK, Bundle
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.network import OnnxNetwork

NO_KERNEL = "CUDA error cudaErrorNoKernelImageForDevice: no kernel image is available"


@pytest.fixture(params=["open", "run"])
def faulty_card(request, monkeypatch):
    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **more):
            self.on_card = providers[0] != session.CPU
            if self.on_card and request.param == "open":
                raise RuntimeError(NO_KERNEL)
            super().__init__(model, options, providers=[session.CPU], **more)

        def get_providers(self):
            return [session.CUDA, session.CPU] if self.on_card else [session.CPU]

        def run(self, *arguments):
            if self.on_card:
                raise RuntimeError(NO_KERNEL)
            return super().run(*arguments)

    monkeypatch.setattr(session, "_gpu_present", lambda: True)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcudnn"))
    monkeypatch.setenv("TUTORTRACE_BATCHING", "false")  # which would ask for the card's memory


def test_auto_falls_back_to_the_cpu_and_says_why(store, stored_model, faulty_card, caplog):
    store.run("models", "add", stored_model, "--promote")
    with Api(store) as api:
        assert api.get("/readyz").json()["device"] == "cpu"
        assert api.submit("predict", student_id="a", item_ids=["q"])["model_version"] == "1"
    assert NO_KERNEL in caplog.text and "damaged" not in caplog.text


def test_cuda_names_the_real_cause(store, stored_model, faulty_card):
    message = store.refusal("doctor", "--model", stored_model, "--device", "cuda")
    assert NO_KERNEL in message and "damaged" not in message


def test_a_damaged_bundle_is_not_blamed_on_the_card(stored_bundle, faulty_card):
    broken = Bundle.of(stored_bundle.manifest, stored_bundle.contents | {NETWORK: b"no graph"})
    for device in (Device.AUTO, Device.CUDA):
        with pytest.raises(TutorTraceError, match="damaged"):
            LoadedBundle.load("", broken, device)


def test_doctors_json_is_all_of_its_output(store, stored_model, faulty_card):
    done = store.run("doctor", "--model", stored_model, "--json")
    assert json.loads(done.out)["provider"] == session.CPU and "libcudnn" in done.err


def test_doctor_fails_on_values_that_are_not_numbers(store, stored_model, monkeypatch):
    predict = OnnxNetwork.predict

    def nan_for_many(self, state, item_ids, *rest, **options):
        chances = predict(self, state, item_ids, *rest, **options)
        return np.full_like(chances, np.nan) if len(item_ids) > 1 else chances

    monkeypatch.setattr(OnnxNetwork, "predict", nan_for_many)
    done = store.run("doctor", "--model", stored_model, "--json", code=1)
    assert json.loads(done.out)["difference_from_cpu"] is None and "not numbers" in done.err
