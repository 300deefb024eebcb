import base64
import csv
import itertools
import json
import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import TINY
from tests.support.programs import ROOT, eventually
from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.bundle import (
    EXAMPLE,
    HELD_OUT,
    LIVE,
    REPORT,
    SEARCH,
    Bundle,
)
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import TEST_SHARE, hashes, split_students
from tutortrace.training.runtime import stage
from tutortrace.training.settings import TrainSettings, deep_merge, reusing

SETTINGS = tomllib.loads(TINY.read_text())
# A network that is left untrained, and does not use the live model.
POOR = SETTINGS | {"inputs": "paper", "finetune": {"steps": 1}, "supernet": {"steps": 1}}


@pytest.fixture
def files(course):
    return course / "answers.csv", "--items", course / "items.csv"


def trained(bundle, left_out=(REPORT,)):
    """All that was learned or chosen."""
    manifest = bundle.manifest
    checksums = {name: value for name, value in manifest.checksums.items() if name not in left_out}
    return checksums, manifest.architecture, manifest.fingerprint, manifest.metrics["validation"]


def as_toml(settings, path=Path("settings.toml")):
    def value(v):
        if isinstance(v, dict):
            return "{" + ", ".join(f"{k} = {value(x)}" for k, x in v.items()) + "}"
        return json.dumps("none" if v is None else v)

    path.write_text("\n".join(f"{name} = {value(v)}" for name, v in settings.items()))
    return path


def test_the_model_learns_and_its_figures_are_evaluates(site, course):
    header, *rows = (course / "answers.csv").read_text().splitlines()
    tested = hashes([row.split(",")[0] for row in rows], "split") >= 1 - TEST_SHARE
    for name, chosen in (("test.csv", tested), ("train.csv", ~tested)):
        Path(name).write_text("\n".join([header, *np.array(rows)[chosen]]))
    items = "--items", course / "items.csv"
    command = "train", "train.csv", *items, "--test", "test.csv", "--config", TINY, "--out", "m"
    metrics = site.json(*command)["metrics"]
    assert metrics["test_live"]["auc"] - 0.01 < metrics["test"]["auc"] < 0.85
    evaluated = site.json("evaluate", "test.csv", "--model", "m", "--frozen")
    assert evaluated == pytest.approx(metrics["test"], abs=1e-6)

    trained, after = (
        Bundle.read(Path("m")),
        ("--after", Bundle.read(Path("m")).manifest.trained_until),
    )
    evaluated = site.json("evaluate", "train.csv", *items, "--model", "baseline", *after)
    assert evaluated == pytest.approx(metrics["later_live"], abs=1e-6)
    assert evaluated["count"] == pytest.approx((~tested).sum() / 10, rel=0.2)
    Bundle.of(trained.manifest, trained.contents | {LIVE: NO_PRIOR.to_bytes()}).write(Path("m"))
    evaluated = site.json("evaluate", "train.csv", "--model", "m", *after)
    assert evaluated == pytest.approx(metrics["later"], abs=1e-6)


def test_the_network_never_sees_the_later_period_and_the_live_model_does(course, bundle, tmp_path):
    split = split_students(Log(course / "answers.csv", tmp_path / "log", ReadOptions()))
    until, catalogue = bundle.manifest.trained_until, split.training.log.catalogue({})
    dataset = Dataset.prepare(split.training, split.validation, catalogue, tmp_path / "d", until)
    assert len(dataset.training) == (split.training.timestamps() <= until).sum()
    assert len(dataset.training) < split.training.answers
    assert bundle.live_prior.evidence.items["answers"].sum() == len(split.training.log)


def test_test_students_labels_steer_no_choice(site, course, bundle):
    rows = list(csv.DictReader((course / "answers.csv").read_text().splitlines()))
    for row, draw in zip(rows, hashes([row["student_id"] for row in rows], "split"), strict=True):
        if draw >= 1 - TEST_SHARE:
            row["correct"] = 1 - int(row["correct"])
    with Path("flipped.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    items = "--items", course / "items.csv"
    site.run("train", "flipped.csv", *items, "--config", TINY, "--out", "flipped")
    flipped = Bundle.read(Path("flipped"))
    shipped = REPORT, LIVE, HELD_OUT, EXAMPLE
    assert trained(flipped, shipped) == trained(bundle, shipped)
    assert flipped.manifest.metrics["test"] != bundle.manifest.metrics["test"]


def test_a_poor_model_is_warned_of_and_does_not_replace_the_baseline(site, files):
    config = as_toml(POOR | {"report": True})
    result = site.run("train", *files, "--config", config, "--out", "m", "--promote", code=3)
    poor = Bundle.read(Path("m"))
    metrics, page = poor.manifest.metrics, poor.contents[REPORT].decode()
    assert metrics["test"].auc < metrics["test_best_lr"].auc
    assert "does not beat Best-LR" in result.err and "does not beat Best-LR" in page
    assert "beats Best-LR" not in page and "is worse than the baseline" in page
    assert "worse than version baseline" not in result.err and "beyond noise" in result.err
    assert all(f"\n{name} " in result.out for name in ("candidate", "serving", "baseline"))
    assert site.json("models", "list")["promoted"] == "baseline"


def test_a_killed_run_resumes_to_the_same_model_under_any_hash_seed(site, files, bundle):
    config = as_toml(SETTINGS | {"checkpoint_seconds": 0.1})

    def start(hash_seed):
        options = {"env": {"PYTHONHASHSEED": hash_seed}, "stderr": subprocess.PIPE, "text": True}
        return site.spawn("train", *files, "--config", config, "--out", "model", **options)

    for hash_seed, name in (("1", "supernet"), ("2", "finetune")):
        with start(hash_seed) as process:
            eventually(lambda name=name: list(site.home.glob(f"checkpoints/{name}-*.pt")))
            process.send_signal(signal.SIGKILL)
    with start("3") as process:
        assert "finetune (resumed)" in process.stderr.read()
    assert trained(Bundle.read(Path("model"))) == trained(bundle)
    assert not [
        path for name in ("checkpoints/*", "runs/*", "scratch/*/") for path in site.home.glob(name)
    ]


@pytest.fixture
def clock(monkeypatch):
    """Each look at it moves it on by a second, so that no real time is tested."""
    ticks = itertools.count()
    fake = type("Clock", (), {"monotonic": lambda: next(ticks), "time": stage.time.time})
    for module in ("training.runtime.stage", "training.runtime.run", "cli.train"):
        monkeypatch.setattr(f"tutortrace.{module}.time", fake)
    return ticks


def test_a_time_budget_becomes_steps_that_reproduce_the_model(site, files, clock):
    unlimited = {"steps": None, "epochs": 50, "patience": None}
    config = as_toml(deep_merge(SETTINGS, {"supernet": unlimited, "finetune": unlimited}))
    site.run("train", *files, "--config", config, "--time-budget", "10m", "--out", "a")
    assert 540 < next(clock) < 660
    timed = Bundle.read(Path("a"))
    recorded = timed.manifest.settings
    assert recorded["time_budget"] is None and recorded["search"]["evaluations"] > 1
    assert recorded["finetune"]["steps"] > recorded["supernet"]["steps"] > 1
    site.run("train", *files, "--config", "a/manifest.json", "--out", "b")
    assert trained(Bundle.read(Path("b"))) == trained(timed)


def test_a_budget_that_is_too_short_is_refused_with_one_that_is_enough(site, files, clock):
    command = "train", *files, "--config", TINY, "--time-budget"
    message = site.refusal(*command, "20s")
    assert "20 s is too short" in message and not site.json("models", "list")["models"]
    result = site.json(*command, re.search(r"--time-budget (\d+s)", message)[1])
    assert result["search"]["evaluations"] > 1 and result["metrics"]["test"]["auc"] > 0.68


def test_the_manifest_and_the_log_of_the_search_agree(bundle):
    lines = [json.loads(line) for line in bundle.contents[SEARCH].splitlines()]
    search, served = bundle.manifest.search, bundle.manifest.architecture
    assert len({json.dumps(line["architecture"]) for line in lines}) == search.evaluations > 4
    (winner,) = (line for line in lines if line["is_winner"])
    assert Architecture(**winner["architecture"]) == served.model_copy(update={"also_reads": ()})
    assert winner["is_seed"] == search.winner_is_seed == (search.winner_loss == search.seed_loss)
    assert sum(line["is_seed"] for line in lines) == 2


def test_the_search_finds_an_input_that_the_seed_lacks(site):
    """Whether the explanation was read decides the next answer, and the fixed design ignores it."""
    random, rows = np.random.default_rng(0), []
    for student in range(200):
        read = random.integers(2, size=21)
        correct = np.where(random.random(20) < 0.9, read[:-1], 1 - read[:-1])
        rows += [f"{student},{turn % 5},{correct[turn]},{read[turn + 1]}" for turn in range(20)]
    Path("log.csv").write_text("\n".join(["student_id,item_id,correct,saw_explanation", *rows]))
    changes = {
        "supernet": {"steps": 100, "epochs": 20, "warmup": 10, "patience": 20},
        "search": {"generations": 3},
    }
    changes |= {"network": {"recurrent": False}, "finetune": {"steps": 40}}
    config = as_toml(deep_merge(SETTINGS, changes))
    output = site.run("train", "log.csv", "--config", config, "--out", "m").out
    manifest = Bundle.read(Path("m")).manifest
    assert not manifest.search.winner_is_seed and "explanation" in manifest.features
    assert manifest.search.winner_loss < manifest.search.seed_loss - 0.01
    assert manifest.metrics["test"].auc > 0.8
    assert output.startswith(f"The search scored {manifest.search.evaluations} architectures")


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_released_bundles_architecture_trains_again(site, files, number):
    """Its stored settings include some that no longer exist."""
    shutil.unpack_archive(ROOT / f"tests/formats/bundle-{number}.zip", "m")
    released, config = Bundle.read(Path("m")).manifest, as_toml(POOR | {"inputs": "all"})
    result = site.run("train", *files, "--architecture", "m", "--config", config, "--out", "new")
    retrained = Bundle.read(Path("new"))
    assert retrained.manifest.architecture.decoder == released.architecture.decoder
    assert retrained.manifest.search is None and SEARCH not in retrained.contents
    assert "there was no search" in result.out and "supernet" not in result.err


def test_stages_run_alone_and_the_search_keeps_a_limit(site, files, bundle):
    limit = bundle.manifest.parameters - 500
    command = "train", *files, "--config", TINY, "--max-parameters", limit
    assert site.json(*command, "--stage", "search") == {"stage": "search"}
    assert "search (resumed)" in site.run(*command, "--stage", "finetune").err
    assert "finetune (resumed)" in site.run(*command, "--out", "small").err
    assert Bundle.read(Path("small")).manifest.parameters <= limit
    assert "limit" in site.refusal("train", *files, "--config", TINY, "--max-latency-ms", 1e-6)


def test_a_refresh_from_the_store_promotes_only_a_model_that_is_no_worse(
    site, course, files, bundle
):
    site.run("import", *files)
    site.run("models", "add", course / "model", "--promote")
    refresh = "train", "--architecture", "1", "--promote", "--config"
    result = site.run(*refresh, as_toml(POOR), "--out", "weak", code=3)
    assert "worse than version 1" in result.err and "supernet" not in result.err
    assert site.json("models", "list")["promoted"] == "1"
    weak = Bundle.read(Path("weak")).manifest
    assert weak.architecture.encoder == bundle.manifest.architecture.encoder
    site.run("models", "promote", "2")
    assert site.json(*refresh, TINY, "--out", "good")["promoted"]
    assert Bundle.read(Path("good")).manifest.fingerprint == bundle.manifest.fingerprint
    site.run("models", "rollback")
    assert "pinned" in site.json(*refresh, TINY, code=3)["reason"]


@pytest.mark.parametrize("preset", ["paper", "paper-fast"])
def test_the_papers_presets_run(site, files, preset):
    short = {"steps": 1, "batch": 2}
    settings = {"supernet": short, "finetune": short, "search": {"evaluations": 2, "finalists": 1}}
    settings |= {
        "network": {"blocks": 1},
        "similarity": {"steps": 2, "widths": [4]},
        "report": False,
    }
    site.run("train", *files, "--preset", preset, "--config", as_toml(settings), "--out", "model")
    manifest = Bundle.read(Path("model")).manifest
    assert not {"live", "live_practice", "explanation"} & set(manifest.features)
    assert manifest.settings["similarity"]["form"] == ("paper" if preset == "paper" else "residual")
    assert (manifest.window, manifest.settings["network"]["width"]) == (100, 128)


def test_the_paper_preset_has_the_papers_numbers_and_standard_grows_with_the_data():
    paper = TrainSettings.resolve({"preset": "paper"}, 1000)
    assert (paper.network.blocks, paper.network.heads, paper.network.dropout) == (4, 8, 0.1)
    assert (paper.supernet.epochs, paper.supernet.batch, paper.supernet.warmup) == (60, 128, 8000)
    assert not (paper.network.pair_bias or paper.network.recurrent or paper.mixed_precision)
    assert not (paper.supernet.shift_windows or paper.finetune.shift_windows)
    assert (paper.search.population, paper.search.generations) == (20, 30)
    widths = [TrainSettings.resolve({}, 10**power).network.width for power in (4, 6, 8)]
    assert widths == sorted(set(widths))


def test_a_chosen_width_is_the_only_one(bundle):
    assert TrainSettings.resolve({"network": {"width": 90}}, 1000).network.widths == (90,)
    for chosen, width in ({}, bundle.manifest.architecture.width), ({"network": {"width": 90}}, 90):
        settings = TrainSettings.resolve(reusing(bundle.manifest, chosen), 1000)
        assert settings.network.at_width(settings.architecture.width).widths == (width,)


def test_a_bundle_holds_no_student_path_or_pickle(course, bundle):
    for name, data in bundle.files.items():
        for secret in ("sim-student", str(course), str(ROOT)):
            assert secret.encode() not in data, name
    assert bundle.statistics.items.dtype == np.float64


def test_the_report_stands_alone_and_has_every_part(site, files):
    site.run("train", *files, "--config", as_toml(SETTINGS | {"report": True}), "--out", "m")
    bundle = Bundle.read(Path("m"))
    page = bundle.contents[REPORT].decode()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 5 and all(source.startswith("data:") for source in sources)
    images = [base64.b64decode(source.split(",")[1]) for source in sources]
    assert all(b"<svg" in image for image in images)
    assert any(b"best so far" in image for image in images)
    for words in (
        "Best-LR",
        "Item mean",
        "Student mean",
        "Unseen",
        "Earlier answers",
        "New items",
        "Boosting",
        "Encoder",
    ):
        assert words in page
    assert f"{bundle.manifest.metrics['test'].auc:.4f}" in page


def test_without_the_report_stage_a_short_page_still_has_the_verdicts(site, files):
    config = as_toml(POOR | {"report": True})
    metrics = site.json("train", *files, "--config", config, "--no-report", "--out", "m")["metrics"]
    page = Path("m", REPORT).read_text()
    assert "is worse than the baseline" in page and "<img" not in page and "Boosting" not in page
    assert set(metrics) == {"validation", "later", "later_live", "test", "test_live"}


def test_the_report_shows_names_as_text_and_explains_a_one_class_slice(site):
    random = np.random.default_rng(0)
    rows = [
        f"{student},{item},{1 if item == 0 else random.integers(2)},<script>{item % 6}</script>"
        for student in range(30)
        for item in range(6)
    ]
    Path("log.csv").write_text("\n".join(["student_id,item_id,correct,skills", *rows]))
    site.run("train", "log.csv", "--config", TINY, "--out", "model")
    page = Path("model", REPORT).read_text()
    assert "<script" not in page and "&lt;script&gt;0" in page
    assert "No AUC: every answer is right" in page and "Warning" in page
