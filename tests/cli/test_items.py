"""The commands that show items' statistics and void an item."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.api import T0, Api, answer
from tutortrace.cli.items import app
from tutortrace.schemas.errors import TutorTraceError


def test_a_flagged_item_is_found_voided_and_brought_back(site):
    def run(*arguments):
        environment = {"TUTORTRACE_HOME": str(site.home)}
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False).stdout

    with Api(site) as api:
        api.record(*(answer(f"s{n}", "broken", False, timestamp=T0 + n) for n in range(40)))
        api.record(answer(item="fine"))
    (flagged,) = json.loads(run("statistics", "--flagged", "--json"))["items"]
    assert (flagged["item_id"], flagged["flags"]) == ("broken", ["too_hard"])
    assert run("void", "broken", "--before", str(T0 + 15)) == "Voided 15 answers.\n"
    assert run("statistics", "--item", "broken").splitlines()[1].split()[:2] == ["broken", "25"]
    assert run("void", "broken", "--undo") == "Brought back 15 answers.\n"
    with pytest.raises(TutorTraceError, match="before: must be ISO 8601"):
        run("void", "broken", "--before", "yesterday")
