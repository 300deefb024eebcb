import re
import runpy
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.api import T0, Api, answer
from tests.support.commands import Server
from tests.support.programs import ROOT
from tutortrace import client as module
from tutortrace.client import Amendment, ApiError, Client, Interaction, Item, PredictRequest, Skill


class Unreliable(httpx.BaseTransport):
    """Hands requests to the application, and spoils the replies that it is told to."""

    def __init__(self, api, *mishaps):
        self.api, self.mishaps = api, list(mishaps)

    def handle_request(self, request):
        options = {"content": request.content, "headers": dict(request.headers)}
        reply = self.api.request(request.method, str(request.url), **options)
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if isinstance(mishap, Exception):
            raise mishap
        return mishap or httpx.Response(
            reply.status_code, headers=dict(reply.headers), content=reply.content
        )


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(module, "time", type("Clock", (), {"sleep": taken.append}))
    return taken


def test_a_retry_stores_an_answer_once(served, pauses):
    busy = httpx.Response(503, headers={"Retry-After": "2"})
    client = Client(transport=Unreliable(served, httpx.ReadTimeout("lost"), busy))
    given = Interaction(student_id="ada", item_id="q", correct=True)
    assert client.record([given]).duplicates == 1 and pauses == [0.2, 2]
    (stored,) = client.history("ada")
    assert stored.event_id == given.event_id and stored.timestamp is not None


def test_it_gives_up_and_never_repeats_a_rollback(served, pauses):
    with pytest.raises(ApiError) as refusal:
        Client(retries=1, transport=Unreliable(served, *[httpx.Response(502)] * 2)).models()
    assert refusal.value.status == 502 and len(pauses) == 1
    with pytest.raises(httpx.ReadTimeout):
        Client(transport=Unreliable(served, httpx.ReadTimeout("lost"))).rollback()


def test_every_call(served):
    client, name = Client(transport=Unreliable(served)), "a/b &c"
    client.record(
        Interaction(student_id=name, item_id="q", correct=1, event_id=n) for n in range(1001)
    )
    assert client.amend(name, "0", void=True).void and len(list(client.history(name))) == 1000
    assert client.predict(name, ["q"]).history_length == 1000
    assert len(client.predict_batch([PredictRequest(student_id=name, item_ids=["q"])] * 2)) == 2
    assert client.update_items([Item(item_id="sim-item-1", topic=None)]) == 1
    changed = next(item for item in client.items() if item.item_id == "sim-item-1")
    assert changed.topic is None and changed.skills
    nearest = client.similar("sim-item-1", 2, skill="addition").items[0]
    assert client.similarity([("sim-item-1", nearest.item_id)]).pairs[0].score == pytest.approx(
        nearest.score, abs=1e-5
    )
    assert len(client.mastery(name).skills) == 10 and len(client.recommend(name, 3).items) == 3
    assert client.quality().overall.count == 1000 and client.erase(name) == 1001
    assert (client.rollback().promoted, client.promote("1").promoted) == ("baseline", "1")
    with pytest.raises(ApiError) as refusal:
        client.similar("unheard of")
    assert (refusal.value.status, refusal.value.code) == (404, "unknown_item")


def test_the_example_plays_a_session(site, stored_model):
    site.run("models", "add", stored_model, "--promote")
    key = site.key("app")
    with Server(site) as server:
        example = [sys.executable, ROOT / "examples" / "tutoring_session.py", server.url]
        run = subprocess.run(example, env={"TUTORTRACE_KEY": key}, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
    stages = run.stdout.split("days pass")
    assert "placement" in stages[0] and "mastered" in stages[0] and "Review" in stages[1]
    assert "Not stored" not in run.stdout


def test_the_example_plans_homework(site, stored_model, capsys):
    site.run("models", "add", stored_model, "--promote")
    with Api(site) as api:
        api.submit("skills", skills=[{"skill": "fractions", "prerequisites": ["division"]}])
        runpy.run_path(str(ROOT / "examples" / "homework.py"))["plan"](
            api.typed, "ada", "fractions"
        )
    printed = capsys.readouterr().out
    assert re.search(r"chance to pass is \d+%", printed) and "but easier" in printed
    assert 1 <= printed.count("division, for ") <= 2


def test_the_flashcard_app_gives_what_is_due_and_then_what_is_new(site):
    Path("french.csv").write_text("front,back\nchien,dog\nchat,cat\nvache,cow\n")
    with Api(site) as api:
        api.catalogue({"item_id": "french/vache", "course": "french"})
        api.record(answer("ada", "french/vache", timestamp=T0))
    with Server(site, "--no-auth") as server:
        example = [sys.executable, ROOT / "examples" / "flashcards.py", "french.csv", "ada"]
        typed = "\n3\n" + "\n1\n\nx\n3\n" + "\n4\n"
        run = subprocess.run([*example, server.url], input=typed, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert re.findall("cow|dog|cat|Come back", run.stdout) == [
        "cow",
        "dog",
        "dog",
        "cat",
        "Come back",
    ]


def test_a_timed_answer_is_stored_once_however_it_is_rebuilt_and_a_wrong_clock_costs_only_itself(
    api,
):
    with api.typed as client:
        for stored in (1, 0):
            times = T0, T0, T0 * 1000
            receipt = client.record(Interaction(**answer(timestamp=time)) for time in times)
            assert (receipt.stored, receipt.rejected[0].code) == (stored, "bad_timestamp")


def test_a_score_can_be_cleared_and_mastery_asked_for_a_moment(served):
    client = Client(transport=Unreliable(served))
    client.record([Interaction(**answer(score=0.5, event_id="e", timestamp=T0))])
    assert client.amend("ada", "e", correct=False, score=None).score == 0.5
    assert client.amend("ada", "e", clear_score=True).score is None
    expected = served.read("mastery", student_id="ada", at=T0 + 1)
    assert client.mastery("ada", at=T0 + 1).model_dump(mode="json") == expected


def test_a_teachers_calls(served):
    client = Client(transport=Unreliable(served))
    client.record([Interaction(**answer(name, event_id="e", timestamp=T0)) for name in "ab"])
    assert client.update_skills([Skill(skill="area", prerequisites=["addition"])]) == 1
    assert {s.skill: s.prerequisites for s in client.skills(page_size=3)}["area"] == ["addition"]
    names = [student.student_id for student in client.students(page_size=1)]
    first, _ = client.mastery_batch(names, skills=["addition"], at=T0).students
    assert first.skills == client.mastery("a", skill="addition", at=T0).skills
    assert [point.at for point in client.mastery_history("a", "addition").points] == [T0]
    assert client.amend_batch([Amendment(student_id="a", event_id="e", correct=False)]).amended == 1
    assert [s.share_correct for s in client.item_statistics(item_id="sim-item-1")] == [0.5]
    assert client.void_item("sim-item-1") == client.void_item("sim-item-1", void=False) == 2
