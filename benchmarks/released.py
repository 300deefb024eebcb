"""This checkout and the released commit, each run as a user would run it."""

import csv
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.data import real
from benchmarks.service import Running
from tests.support.commands import Server, Site

COMMIT = "0ac2427"
ROOT = Path(__file__).parents[1]
BUNDLE = "TUTORTRACE_BENCHMARK_BUNDLE"  # may name one that the released commit trained on ednet
COLUMNS = "student_id", "item_id", "correct", "timestamp", "elapsed_ms"


@dataclass(frozen=True)
class Version:
    name: str
    source: Path

    @property
    def environment(self) -> dict[str, str]:
        # Without the second, Python would take the package from the working directory.
        return {"PYTHONPATH": str(self.source), "PYTHONSAFEPATH": "1"}

    def start(self, site: Site, *arguments: object) -> "subprocess.Popen[str]":
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return site.spawn(*arguments, env=self.environment, **pipes)

    def run(self, site: Site, *arguments: object) -> str:
        process = self.start(site, *arguments)
        output, _ = process.communicate()
        assert process.returncode == 0, output
        return output.strip()

    def stock(self, site: Site, log: Path) -> None:
        """Promotes the bundle, and imports ednet's items and a log."""
        self.run(site, "models", "add", bundle(), "--promote")
        self.run(site, "import", log, "--items", real("ednet") / "items.csv")

    @contextmanager
    def serving(self, site: Site, **settings: str) -> Iterator[Running]:
        """Starts one worker on the CPU, with keys and its access log on."""
        key = self.run(site, "keys", "create", "--role", "admin").splitlines()
        token = next(line for line in key if " " not in line)
        with Server(site, "--device", "cpu", env=self.environment | settings) as server:
            yield Running(server, token)


@cache
def _scratch() -> TemporaryDirectory[str]:
    """Lasts as long as the process, so that the benchmarks of one run share what is in it."""
    return TemporaryDirectory(prefix="tutortrace-released-")


@cache
def bundle() -> Path:
    """Returns a `standard` model that the released commit has trained for five minutes on ednet."""
    if given := os.environ.get(BUNDLE):
        return Path(given)
    data, folder = real("ednet"), Path(_scratch().name, "bundle")
    files = data / "train.csv.gz", "--items", data / "items.csv", "--out", folder
    site = Site(Path(_scratch().name, "home"))
    versions()[1].run(site, "train", *files, "--preset", "standard", "--time-budget", "5m")
    return folder


@cache
def versions() -> tuple[Version, Version]:
    """Returns this checkout, and the released commit as pip installs it from git."""
    source = Path(_scratch().name, "installed")
    options = "--quiet", "--no-deps", "--no-build-isolation", f"--target={source}"
    install = [sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}@{COMMIT}"]
    if subprocess.run(install, capture_output=True).returncode:
        raise FileNotFoundError(f"it needs a git clone that has the commit {COMMIT}")
    both = Version("new", ROOT), Version("released", source)
    for version in both:
        command = [sys.executable, "-c", "import tutortrace; print(tutortrace.__file__)"]
        found = subprocess.check_output(command, env=os.environ | version.environment, text=True)
        assert Path(found.strip()).is_relative_to(version.source), found
    return both


@cache
def item_ids() -> list[str]:
    """Returns ednet's items."""
    with (real("ednet") / "items.csv").open() as file:
        return [row["item_id"] for row in csv.DictReader(file)]


def write_log(path: Path, rows: Iterable[Sequence[Any]]) -> Path:
    """Each row has the `COLUMNS`."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(rows)
    return path
