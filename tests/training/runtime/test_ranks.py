import copy
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.conftest import TINY
from tests.support.networks import (
    CONFIG,
    EXTENDED_CONFIG,
    EXTENDED_SPACE,
    ITEMS,
    SPACE,
    VOCABULARY,
    history_of,
    onnx_network_of,
    random_answers,
    random_network,
)
from tests.support.programs import ROOT, free_port
from tests.training.enas.test_search import search
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.training.data.batches import BatchLoader, training_windows
from tutortrace.training.data.tokenised import TokenisedData, write_tokens
from tutortrace.training.enas.extensions import ShortLagNoise
from tutortrace.training.enas.supernet import Supernet
from tutortrace.training.evaluation.compare.dkt import Dkt
from tutortrace.training.runtime import sharing
from tutortrace.training.runtime.gradient import PASS_SIZE, Gradient
from tutortrace.training.runtime.ranks import ALONE, process_group, torch_device
from tutortrace.training.runtime.stage import Stage

CPU = torch.device("cpu")


def torchrun():
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    return ["-m", "torch.distributed.run", "--nproc-per-node", "2", *address]


def material():
    onnx_network = onnx_network_of(random_network(SPACE.fixed()), SPACE.fixed())
    history, table = history_of(random_answers(100)), onnx_network.table(list(ITEMS), ITEMS)
    log = TokenisedLog.of(history, table, Input, coarse_lag=False)
    torch.manual_seed(0)
    windows = training_windows(log, CONFIG.window, np.random.default_rng(0))
    network = Supernet(EXTENDED_SPACE, EXTENDED_CONFIG, VOCABULARY)
    for module in torch.nn.ModuleList([network, *network.narrower.values()]).modules():
        if isinstance(module, ShortLagNoise):  # its draws depend on how a batch is split
            module.forward = torch.clone
    return network, log, windows


def descend(network, gradient, windows):
    """The change of every weight over three steps. The second has fewer windows than ranks."""
    random, before = np.random.default_rng(0), copy.deepcopy(network.state_dict())
    optimiser = torch.optim.SGD(network.parameters(), 0.1)
    for batch in (windows, windows[2:3], windows[:5]):
        gradient(batch, EXTENDED_SPACE.sandwich(random))
        optimiser.step()
        optimiser.zero_grad()
    return torch.cat([(now - before[name]).ravel() for name, now in network.state_dict().items()])


def outcome(ranks=ALONE, resident=False, mixed_precision=False):
    network, log, windows = material()
    loader = BatchLoader(log, CPU, resident=resident)
    gradient = Gradient(network, loader, CONFIG.width, ranks, mixed_precision=mixed_precision)
    return descend(network, gradient, windows)


def searched(ranks=ALONE):
    scored = search(stage=Stage(ranks=ranks), population=7, generations=5, evaluations=37)
    return [(architecture.model_dump_json(), score) for architecture, score in scored]


def test_two_processes_make_the_update_and_the_search_of_one(tmp_path):
    command = [sys.executable, *torchrun(), "-m", __name__, tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    expected = outcome()
    assert expected.abs().max() > 1e-3
    for rank in range(2):
        change, scored = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(change, expected, rtol=0, atol=1e-6)
        assert scored == searched()


def test_the_train_command_runs_under_torchrun(site, course, bundle):
    files = course / "answers.csv", "--items", course / "items.csv"
    with site.spawn("train", *files, "--config", TINY, "--out", "m", launcher=torchrun()) as run:
        assert run.wait(300) == 0
    assert [model["version"] for model in site.json("models", "list")["models"]] == ["1"]
    auc = Bundle.read(Path("m")).manifest.metrics["test"].auc
    assert auc == pytest.approx(bundle.manifest.metrics["test"].auc, abs=0.03)


def test_a_rank_on_another_machine_gets_a_copy_of_the_tokens(monkeypatch):
    """The first rank's messages are kept, and played to a second that cannot see its folder."""
    monkeypatch.setattr(sharing, "CHUNK_BYTES", 500)
    log, sent = material()[1], []
    write_tokens([log], Path("first/training"), log.tokens[Input.SKILLS].shape[1], hashlib.sha256())
    data = TokenisedData(
        folder=Path("first"), vocabulary=VOCABULARY, fingerprint="", validated=None
    )

    def send(message):
        sent.append(message)
        return message

    def ranks(broadcast):
        return SimpleNamespace(broadcast=broadcast, gather=lambda _: [True, False])

    assert sharing.share(data, Path("unused"), ranks(send)).folder == Path("first")
    shutil.rmtree("first")
    received = sharing.share(None, Path("second"), ranks(lambda _: sent.pop(0))).training
    assert not sent and np.array_equal(received.correct, log.correct)
    assert all(np.array_equal(received.tokens[name], log.tokens[name]) for name in log.tokens)


def test_passes_and_resident_batches_change_nothing(monkeypatch):
    expected = outcome()
    assert torch.equal(outcome(resident=True), expected)
    monkeypatch.setitem(PASS_SIZE, "cpu", 20 * CONFIG.width)
    torch.testing.assert_close(outcome(), expected, rtol=0, atol=1e-6)


def test_mixed_precision_goes_the_same_way():
    mixed, full = outcome(mixed_precision=True), outcome()
    assert not torch.equal(mixed, full)
    assert torch.cosine_similarity(mixed, full, dim=0) > 0.99


def test_training_windows_hold_every_answer_once_and_split_no_group():
    _, log, windows = material()
    assert np.concatenate([*map(np.arange, windows.first, windows.end)]).tolist() == list(
        range(100)
    )
    assert (log.cut[windows.first] == windows.first).all()


if __name__ == "__main__":
    PASS_SIZE["cpu"] = 40 * CONFIG.width  # so that ranks make different numbers of passes
    with process_group(Device.CPU) as ranks:
        torch.save((outcome(ranks), searched(ranks)), Path(sys.argv[1], f"{ranks.rank}.pt"))


def test_a_gpu_does_not_get_cudnns_attention(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("tutortrace.training.runtime.ranks._first_kernel_error", lambda gpu: None)
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert torch_device(Device.CUDA).type == "cuda" and not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_card_that_torch_has_no_kernel_for_is_left_out_or_refused(monkeypatch):
    def no_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert torch_device(Device.AUTO).type == "cpu"
    with pytest.raises(TutorTraceError, match=r"no kernel image is available$"):
        torch_device(Device.CUDA)


def test_dkts_lstm_stays_in_full_precision():
    network, seen = Dkt(Input.ITEM, 5), []
    network.lstm.register_forward_hook(lambda module, inputs, output: seen.append(output[0].dtype))
    tokens = dict.fromkeys([Input.ITEM, Input.ANSWER], torch.ones(2, 6, dtype=torch.int32))
    with torch.autocast("cpu", torch.bfloat16):
        network(tokens, torch.ones(2, 1, dtype=torch.int64), None)
    assert seen == [torch.float32]
