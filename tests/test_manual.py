"""Runs the commands and calls that the README and the docs show."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.conftest import TINY
from tests.serving.test_operations import gauges
from tests.support.api import Api
from tests.support.commands import Server, Site
from tests.support.programs import ROOT, free_port, require
from tutortrace.cli import demo_school, train
from tutortrace.training.settings import TrainSettings, read_config

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language, pages=PAGES):
    text = "\n".join(page.read_text() for page in pages)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(program):
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(program)]


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_make_targets_do_what_the_readme_says():
    assert commands("make") == [["demo"], ["test"]]
    for target, program in {"demo": "tutortrace demo", "test": "pytest"}.items():
        plan = output(require("make"), "-C", ROOT, "--dry-run", "--always-make", target)
        assert "pip install" in plan and program in plan


@pytest.fixture
def demo_site(tmp_path, monkeypatch):
    """Where the demo has run once, with two classes and a tiny model."""
    monkeypatch.setattr(demo_school, "CLASSES", 2)
    monkeypatch.setattr(train, "train", partial(train.train, config=TINY))
    monkeypatch.setattr("tutortrace.cli.demo.serve", lambda **_: None)
    (site := Site(tmp_path / ".tutortrace")).run("demo", "--port", free_port())
    return site


def test_every_call_works_against_the_demo(demo_site):
    require("curl")
    with Server(demo_site, command="demo") as demo:
        invitation = demo.log.read_text().partition("Try:")[2].partition("Other commands")
        assert f"Console: {demo.url}/console" in invitation[2]
        shell = [block for block in blocks("sh") if block.startswith("curl")]
        for script in [*shell, invitation[0]]:
            calls = script.replace("http://127.0.0.1:8000", demo.url)
            strict = "curl() { command curl -s --noproxy '*' --fail \"$@\"; echo; }"
            replies = output("bash", "-ec", f"{strict}\n{calls}").splitlines()
            assert len(replies) == script.count("curl ")
            for reply in map(json.loads, replies):
                is_stored = reply.get("stored") == 1 or reply.get("reviews")
                assert is_stored or reply["model_version"] == "1"
        assert len(shell) >= 2 and len(blocks("python")) >= 2
        for code in blocks("python"):
            printed = output(sys.executable, "-c", code.replace("http://127.0.0.1:8000", demo.url))
            assert re.search(r"0\.\d\d", printed)


def test_the_readmes_way_from_a_file_to_a_rollback_and_the_record_of_its_runs(site, simulated):
    for name in ("answers.csv", "items.csv"):
        shutil.copy(simulated / name, name)
    load, first_training, export, key, serve, refresh, rollback = commands("tutortrace")
    site.refusal(*first_training)
    site.run(*load)
    Path("untrained.toml").write_text(TINY.read_text().replace("steps = 120", "steps = 1"))
    site.run(*first_training, "--config", "untrained.toml")
    site.run(*export)
    for name in ("tracer.onnx", "similarity.onnx", "report.html"):
        assert Path("model", name).is_file()
    assert serve == ["serve"]
    with Api(site, auth=True) as api:
        api.use(site.run(*key).out.strip())
        promoted, failed = api.read("models")["trainings"]
        assert (promoted["outcome"], promoted["version"]) == ("promoted", "1")
        assert failed["outcome"] == "failed" and "no answers" in failed["detail"]
        metrics, name = gauges(api), "tutortrace_training_timestamp_seconds"
        trained = metrics["tutortrace_model_trained_timestamp_seconds",]
        assert metrics[name, "failed"] < trained < metrics[name, "promoted"]

        site.run(*refresh, "--config", TINY)
        assert api.read("models")["promoted"] == "2"
        site.run(*rollback)
        assert api.read("models")["promoted"] == "1"


def test_the_example_settings_are_settings():
    (example,) = blocks("toml")
    Path("example.toml").write_text(example)
    assert TrainSettings.resolve(read_config(Path("example.toml")), 1000).network.width == 64


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
