"""What earlier releases stored. The files in formats/ are simulated, and are never made again."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.support.api import Api, answer

FORMATS = Path(__file__).parent / "formats"


def expected(name):
    return json.loads((FORMATS / f"{name}.json").read_text())


def assert_predicts_as_it_did(api, then):
    found = api.predict("ada", *then["item_ids"], at=then["at"])
    assert found == pytest.approx(then["probabilities"], abs=1e-4)
    assert api.similar("sim-item-1", k=3) == pytest.approx(then["neighbours"], abs=1e-4)


def test_a_bundle_of_format_1(store):
    then = expected("bundle-1")
    shutil.unpack_archive(FORMATS / "bundle-1.zip", "bundle")
    store.run("models", "add", "bundle", "--promote")
    with Api(store) as api:
        api.record(*then["history"])
        assert_predicts_as_it_did(api, then)


def test_a_store_of_format_0001(site):
    then = expected("bundle-1")
    site.home.mkdir()
    stored = gzip.decompress((FORMATS / "store-0001.db.gz").read_bytes())
    (site.home / "tutortrace.db").write_bytes(stored)
    assert [key["name"] for key in site.json("keys", "list")["keys"]] == ["kept"]
    with Api(site) as api:
        assert api.history() == then["history"]
        assert_predicts_as_it_did(api, then)
        voided, erased = answer(event_id="voided"), answer("erased", timestamp="2024-01-01")
        receipt = api.record(voided, erased)
        assert receipt["duplicates"] == 1 and receipt["rejected"][0]["code"] == "erased_student"
