import os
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


def test_the_wheel_holds_every_file_and_serves_without_a_training_library(checkout, site, course):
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
        ["models", "add", course / "model", "--promote"],
        ["import", course / "answers.csv"],
    ):
        assert site.spawn(*command, env=env).wait(120) == 0
    with Server(site, "--no-auth", env=env) as server:
        body = {"student_id": "sim-student-1", "item_ids": ["sim-item-1"]}
        assert server.http.post("/v1/predict", json=body).json()["model_version"] == "1"
    with site.spawn("train", env=env, stderr=subprocess.PIPE) as process:
        assert b"`train` extra" in process.stderr.read()


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("import tutortrace.training.enas.space", ["lint-imports", "--no-cache"]),
        ("import tutortrace.serving.model.inference.bundle", ["lint-imports", "--no-cache"]),
        ("import torch", ["lint-imports", "--no-cache"]),
        ("import schemas", ["ruff", "check", "--select", "TID", "serving"]),
    ],
)
def test_a_planted_import_is_caught(checkout, line, check):
    def run():
        env = os.environ | {"PYTHONPATH": str(checkout)}
        return subprocess.run(
            [BIN / check[0], *check[1:]], cwd=checkout, env=env, capture_output=True
        )

    assert run().returncode == 0
    (checkout / "serving" / "store" / "planted.py").write_text(line)
    caught = run()
    assert caught.returncode == 1 and b"planted" in caught.stdout
