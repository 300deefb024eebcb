"""`doctor --all`, where the CPU stands in for a card."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from tests.support.card import Card
from tests.support.commands import Site
from tests.support.programs import ROOT
from tutortrace.cli import checklist
from tutortrace.cli.checklist import Checklist, NotRunError
from tutortrace.schemas.device import Device
from tutortrace.training.enas import extensions, parity
from tutortrace.training.runtime.ranks import torch_device

STAND_IN = torch.device("cpu", 0)  # which is not equal to `parity.CPU`
TRAINING = {"recurrent path", "attention", "grouped answers", "narrower widths", "mixed precision"}


@pytest.fixture
def torch_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda emulated: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda card: "a stand-in")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: (9, 0))
    monkeypatch.setattr("tutortrace.training.runtime.ranks.torch_device", lambda device: STAND_IN)


@pytest.fixture
def no_whole_run(monkeypatch):
    """Nor an export: the first test has both."""

    def skipped(self):
        raise NotRunError("it is slow")

    monkeypatch.setattr(Checklist, "whole_run", skipped)
    monkeypatch.setattr(Checklist, "export", skipped)


def by_status(report, status):
    return {c["name"]: c["detail"] for c in report["checks"] if c["status"] == status}


def test_it_trains_and_serves_with_no_store_model_or_data(site, monkeypatch):
    def in_this_process(*arguments, env, launcher=()):
        return Site(Path(env["TUTORTRACE_HOME"])).json(*arguments)

    monkeypatch.setattr(checklist, "command", in_this_process)
    report = site.json("doctor", "--all", "--device", "cpu")
    passed = {"training: export", "training: a whole run", "serving: a model"}
    assert set(by_status(report, "passed")) == passed and report["ok"]
    assert not site.home.exists()


def test_training_is_checked_where_onnxruntime_lacks_cuda(
    site, torch_card, no_whole_run, monkeypatch
):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    report = site.json("doctor", "--all")
    assert {f"training: {name}" for name in TRAINING} < set(by_status(report, "passed"))
    assert "a build without CUDA" in by_status(report, "not run")["onnxruntime's card"]


def test_a_card_that_is_asked_for_must_be_there(site, no_whole_run, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("tutortrace.serving.model.inference.cards._driver", lambda: None)
    failed = by_status(site.json("doctor", "--all", "--device", "cuda", code=1), "failed")
    assert list(failed) == ["driver", "torch's card", "onnxruntime's card"]


def test_each_fault_fails_the_checks_that_meet_it(site, torch_card, no_whole_run, monkeypatch):
    def twice_the_gradient(*arguments, sound=functional.scaled_dot_product_attention, **options):
        output = sound(*arguments, **options)
        return 2 * output - output.detach()

    def no_compiler(*arguments):
        raise RuntimeError("Failed to find C compiler.")

    def faulty_pass(device, *arguments, sound=parity._pass, **options):
        with monkeypatch.context() as patch:
            if device == STAND_IN:
                patch.setattr(functional, "scaled_dot_product_attention", twice_the_gradient)
                patch.setattr(extensions, "attend_from_candidates", no_compiler)
            return sound(device, *arguments, **options)

    monkeypatch.setattr(parity, "_pass", faulty_pass)
    Card(monkeypatch).fault = lambda output: output + 1e-3
    report = site.json("doctor", "--all", code=1)
    failed = by_status(report, "failed")
    assert {"driver", "training: recurrent path"} < set(by_status(report, "passed"))
    assert failed["training: attention"].startswith("gradients differ")
    assert failed["training: grouped answers"] == "RuntimeError: Failed to find C compiler."
    assert failed["serving: every operation"].endswith("by up to 1.0e-03")


def test_triton_is_off_whichever_is_imported_first(monkeypatch):
    monkeypatch.delenv("TORCH_DISABLE_NATIVE_JIT")
    code = "import os, tutortrace; exit(os.environ['TORCH_DISABLE_NATIVE_JIT'] != '1')"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("tutortrace.training.runtime.ranks._first_kernel_error", lambda gpu: None)
    torch.backends.python_native.triton.enabled = True
    torch_device(Device.CUDA)
    assert not torch.backends.python_native.triton.enabled
