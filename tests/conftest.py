import gc
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
import typer.main
from filelock import FileLock
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run on every core

from tests.support import forking
from tests.support.api import Api
from tests.support.commands import Server, Site
from tests.support.postgres import Postgres
from tutortrace.serving.http import routes
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.service import uploads
from tutortrace.serving.store.database import Database

TINY = Path(__file__).parent / "support" / "tiny.toml"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
Server.may_fork = True

# These routers hold no state, and building them anew slows the start of every application.
for subject in ("items", "answers", "students", "imports", "tutoring", "models"):
    module = getattr(routes, subject)
    module.routes = cache(module.routes)
# The same goes for the tree of commands, at every command that is run in this process.
typer.main.get_command = cache(typer.main.get_command)

# The tests write and delete thousands of small files, so these stay in memory where there is room.
HAS_ROOM = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4e9
IN_MEMORY = "/dev/shm" if HAS_ROOM else None
if IN_MEMORY:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", IN_MEMORY)

# One worker compiles the kernels for the first file, while the other takes the next ones, which
# need none. The longest follow, so that both workers end together.
FIRST_FILES = """serving/http/test_server
    serving/files/test_misreads serving/files/test_quiz_exports serving/files/test_reading
    serving/files/test_published training/enas/test_export training/enas/test_model
    training/enas/test_search serving/model/test_network
    training/test_pipeline serving/console/test_console_teaching serving/test_stateful
    serving/console/test_console serving/files/test_importing serving/console/test_console_teacher
    training/runtime/test_ranks training/evaluation/test_compare test_manual
    serving/files/test_cases serving/model/test_replay training/test_final_model
    training/test_temporal_calibration training/enas/test_causality serving/http/test_problems
    test_packaging""".split()


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / f"{name}.py": n for n, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


def pytest_collection_finish():
    """The garbage collector need not walk the libraries' objects again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    """No test reaches the developer's own store or folder."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("TUTORTRACE_") and name != "TUTORTRACE_TEST_ALL":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _forked_uploads(monkeypatch):
    """A `Server` still starts its uploads' processes anew."""
    monkeypatch.setattr(uploads, "_process_context", forking.context)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A folder with the answers.csv and items.csv that the stored bundle was trained on."""
    folder = tmp_path_factory.mktemp("simulated")
    Site(folder / "home").run("simulate", folder, "--students", 150, "--answers", 60, "--items", 60)
    return folder


@pytest.fixture(scope="session")
def stored_model(tmp_path_factory):
    """The folder of a released bundle, for every test that needs a model but not a new one."""
    folder = tmp_path_factory.mktemp("stored-model")
    shutil.unpack_archive(Path(__file__).parent / "formats" / "bundle-3.zip", folder)
    return folder


@pytest.fixture(scope="session")
def stored_bundle(stored_model):
    return Bundle.read(stored_model)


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
def other_model(stored_model, tmp_path_factory):
    """The folder of a second bundle, which predicts differently."""
    from tutortrace.serving.model.features.items import Vocabulary
    from tutortrace.serving.model.inference.bundle import pack_tables

    bundle = Bundle.read(stored_model)
    muddled = Vocabulary({name: values[::-1] for name, values in bundle.vocabulary.values.items()})
    tables = pack_tables(muddled, bundle.statistics, bundle.lexicon, bundle.items())
    folder = tmp_path_factory.mktemp("other")
    Bundle.of(bundle.manifest, bundle.contents | tables).write(folder)
    return folder


@pytest.fixture(scope="session")
def postgres():
    with Postgres(IN_MEMORY, fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def migrated_url(postgres):
    Database(url := postgres.new_database()).close()
    return url


def _template(folder, *command):
    """The file of a new SQLite store, after a command has run on it."""
    site = Site(folder)
    site.run(*command)
    site.back_up(folder / "copy.db")
    return folder / "copy.db"


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    return _template(tmp_path_factory.mktemp("migrated"), "db", "upgrade")


@pytest.fixture(scope="session")
def served_file(stored_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return _template(folder, "models", "add", stored_model, "--promote")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "home")


@pytest.fixture
def store(request, site):
    """The site with its tables, unless the test is marked `blank`.

    It is on SQLite, unless the test has `on_both_databases` or `on_postgresql`.
    """
    is_blank = "blank" in request.keywords
    if getattr(request, "param", "sqlite") == "postgresql":
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database(None if is_blank else request.getfixturevalue("migrated_url"))
        site.database_url = url
        request.addfinalizer(lambda: postgres.drop_database(url))
    elif not is_blank:
        site.start_from(request.getfixturevalue("migrated_file"))
    return site


@pytest.fixture
def api(store):
    """With no model."""
    with Api(store) as client:
        yield client


@pytest.fixture
def served(site, served_file):
    """With the stored model, on SQLite."""
    site.start_from(served_file)
    with Api(site) as client:
        yield client
