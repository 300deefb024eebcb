"""Runs the commands and calls that the README and the docs show."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.conftest import TINY
from tests.support.commands import Server, Site
from tests.support.programs import ROOT, require
from tutortrace.training.settings import TrainSettings, read_config

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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


def test_every_call_works_against_the_demo(tmp_path):
    require("curl")
    with Server(Site(tmp_path / ".tutortrace"), command="demo") as demo:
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


def test_the_readmes_way_from_a_file_to_a_rollback(site, course):
    for name in ("answers.csv", "items.csv"):
        shutil.copy(course / name, name)
    load, train, key, serve, refresh, rollback = commands("tutortrace")
    site.run(*load)
    Path("untrained.toml").write_text(TINY.read_text().replace("steps = 120", "steps = 1"))
    site.run(*train, "--config", "untrained.toml")
    headers = {"Authorization": f"Bearer {site.run(*key).out.strip()}"}
    assert serve == ["serve"]
    with Server(site) as server:

        def promoted():
            return server.http.get("/v1/models", headers=headers).json()["promoted"]

        assert promoted() == "1"
        site.run(*refresh, "--config", TINY)
        assert promoted() == "2"
        site.run(*rollback)
        assert promoted() == "1"


def test_the_example_settings_are_settings():
    (example,) = blocks("toml")
    Path("example.toml").write_text(example)
    assert TrainSettings.resolve(read_config(Path("example.toml")), 1000).network.width == 64


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
