import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run on every core

from tests.support.api import Api
from tests.support.commands import Site
from tests.support.postgres import Postgres
from tutortrace.serving.inference.bundle import Bundle

TINY = Path(__file__).parent / "support" / "tiny.toml"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    """No test reaches the developer's own store or folder."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("TUTORTRACE_") and name != "TUTORTRACE_TEST_ALL":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def course(tmp_path_factory):
    """A folder with a simulated answers.csv and items.csv, and the `model` trained on them."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "course"
    with FileLock(f"{folder}.lock"):
        if not (folder / "model" / "manifest.json").exists():
            site = Site(folder / "home")
            site.run("simulate", folder, "--students", 150, "--answers", 60, "--items", 60)
            files = folder / "answers.csv", "--items", folder / "items.csv"
            site.run("train", *files, "--config", TINY, "--out", folder / "model")
    return folder


@pytest.fixture(scope="session")
def bundle(course):
    return Bundle.read(course / "model")


@pytest.fixture(scope="session")
def other_model(course, bundle, tmp_path_factory):
    """The folder of a second bundle, which predicts differently."""
    from tutortrace.serving.features.items import Vocabulary
    from tutortrace.serving.inference.bundle import pack_tables

    muddled = Vocabulary({name: values[::-1] for name, values in bundle.vocabulary.values.items()})
    tables = pack_tables(muddled, bundle.statistics, bundle.lexicon, bundle.items())
    folder = tmp_path_factory.mktemp("other")
    Bundle.of(bundle.manifest, bundle.contents | tables).write(folder)
    return folder


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "home")


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, site):
    """The site, on each kind of database."""
    if request.param == "postgresql":
        site.database_url = request.getfixturevalue("postgres").new_database()
    return site


@pytest.fixture
def api(store):
    """With no model."""
    with Api(store) as client:
        yield client


@pytest.fixture
def served(site, course):
    """With the course's model, on SQLite."""
    site.run("models", "add", course / "model", "--promote")
    with Api(site) as client:
        yield client
