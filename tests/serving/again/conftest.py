from pathlib import Path

import pytest

from tests.support.api import Api


@pytest.fixture(autouse=True)
def settling(monkeypatch):
    monkeypatch.setattr(Api, "settles", True)


@pytest.fixture
def take(store):
    """Imports a text as a file of this name, and returns the summary, or the refusal."""

    def run(content, name="log.csv", *flags, code=0):
        Path(name).write_text(content)
        if code:
            return store.refusal("import", name, *flags)
        return store.json("import", name, *flags)

    return run
