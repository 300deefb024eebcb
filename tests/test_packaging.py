import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import Server
from tests.support.programs import ROOT

FOLDERS = ("migrations", "schemas", "serving", "training")
KERNELS = "serving/model/live/kernels"
BIN = Path(sys.executable).parent


@pytest.fixture
def checkout(tmp_path):
    copy, caches = tmp_path / "checkout", shutil.ignore_patterns("__pycache__")
    for name in (*FOLDERS, "tutortrace"):
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def test_the_wheel_holds_every_file_and_serves_without_a_training_library(
    checkout, site, simulated, stored_model
):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", checkout]
    sources = {
        str(Path("tutortrace", file.relative_to(checkout)))
        for name in FOLDERS
        for file in (checkout / name).rglob("*.*")
    }
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(checkout.glob("dist/*.whl"))) as wheel:
        assert sources <= set(wheel.namelist())
        assert all(name.startswith("tutortrace") for name in wheel.namelist())
        wheel.extractall("installed")
    # numba takes compiled kernels for as long as their sources keep their size and time.
    for source in (ROOT / KERNELS).glob("*.py"):
        os.utime(
            Path("installed/tutortrace", KERNELS, source.name), ns=(0, source.stat().st_mtime_ns)
        )
    if (compiled := ROOT / KERNELS / "__pycache__").exists():
        shutil.copytree(compiled, Path("installed/tutortrace", KERNELS, compiled.name))
    for name in ("torch", "sklearn", "scipy", "onnx", "matplotlib"):
        Path("installed", f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    env = {"PYTHONPATH": str(Path("installed").absolute())}
    for command in (
        ["models", "add", stored_model, "--promote"],
        ["import", simulated / "answers.csv"],
    ):
        assert site.spawn(*command, env=env).wait(120) == 0
    with Server(site, "--no-auth", env=env) as server:
        body = {"student_id": "sim-student-1", "item_ids": ["sim-item-1"]}
        assert server.http.post("/v1/predict", json=body).json()["model_version"] == "1"
    with site.spawn("train", env=env, stderr=subprocess.PIPE) as process:
        assert b"`train` extra" in process.stderr.read()


def test_planted_imports_are_caught(checkout):
    def complaints(program, *arguments):
        env = os.environ | {"PYTHONPATH": str(checkout)}
        run = subprocess.run(
            [BIN / program, *arguments], cwd=checkout, env=env, capture_output=True, text=True
        )
        assert run.returncode == 1, run.stdout + run.stderr
        return set(re.findall(r"planted_([a-z]+)", run.stdout))

    for name, module in {
        "training": "tutortrace.training.enas.space",
        "model": "tutortrace.serving.model.inference.bundle",
        "torch": "torch",
        "folder": "schemas",
    }.items():
        (checkout / "serving" / "store" / f"planted_{name}.py").write_text(f"import {module}")
    assert complaints("lint-imports", "--no-cache") == {"training", "model", "torch"}
    assert complaints("ruff", "check", "--select", "TID", "serving") == {"folder"}
