"""Reads that queue share a call to the service, and none fails or waits for another's sake."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from tests.support.api import T0, answer
from tutortrace.schemas.tutoring import RecommendRequest
from tutortrace.serving.http import reading

OUTAGE = sa.exc.TimeoutError("busy")


class Answerer:
    def __init__(self):
        self.calls, self.entered, self.release = [], threading.Event(), threading.Event()

    def __call__(self, requests):
        self.calls.append(requests)
        if "slow" in requests:
            self.entered.set()
            assert self.release.wait(60)
        if "bad" in requests or "outage" in requests:
            raise OUTAGE if "outage" in requests else KeyError("bad")
        return [request.upper() for request in requests]


def behind_a_slow_one(answerer, reads, *, waits):
    async def run():
        reader = reading.Reader(4)
        slow = reader.batched(answerer, "slow")
        assert await asyncio.to_thread(answerer.entered.wait, 60)
        others = asyncio.gather(*(reader.batched(*read) for read in reads), return_exceptions=True)
        if not waits:
            await asyncio.wait_for(others, 30)
        answerer.release.set()
        assert await slow == "SLOW"
        return await others

    return asyncio.run(run())


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(reading, "PATIENCE_SECONDS", 600)


def test_those_that_queue_share_a_call_with_those_of_their_own_key(patient):
    ours, theirs = Answerer(), Answerer()
    reads = [(ours, "a"), (theirs, "b"), (ours, "c")]
    assert behind_a_slow_one(ours, reads, waits=True) == ["A", "B", "C"]
    assert (ours.calls, theirs.calls) == ([["slow"], ["a", "c"]], [["b"]])


def test_a_fault_fails_only_its_request_and_an_outage_is_waited_for_once(patient):
    ours, theirs = Answerer(), Answerer()
    reads = [(ours, "a"), (ours, "bad"), (theirs, "b"), (theirs, "outage")]
    good, bad, *unserved = behind_a_slow_one(ours, reads, waits=True)
    assert (good, type(bad), unserved, len(theirs.calls)) == ("A", KeyError, [OUTAGE] * 2, 1)


def test_a_slow_batch_holds_up_no_later_one():
    answerer, count = Answerer(), 2 * reading.AT_ONCE + 1
    assert behind_a_slow_one(answerer, [(answerer, "a")] * count, waits=False) == ["A"] * count


def test_recommendations_are_the_same_together_as_alone(served):
    students = [f"s{number}" for number in range(9)]
    for number, student in enumerate(students):
        answers = range(7 * number)
        served.record(*(answer(student, f"sim-item-{n}", n % 3 > 0, timestamp=T0) for n in answers))
    strategies = ["target", "learn", "target", "placement"] * 3
    requests = [
        RecommendRequest(student_id=student, strategy=strategy, k=3, at=T0 + 10**6, recent=5)
        for student, strategy in zip(students, strategies, strict=False)
    ]
    tutoring = served.service.tutoring
    for request, together in zip(requests, tutoring.recommend_all(requests), strict=True):
        alone = tutoring.recommend(request).items
        assert len(alone) == 3
        assert [item.item_id for item in together.items] == [item.item_id for item in alone]
        assert together.items[0].probability == pytest.approx(alone[0].probability, abs=1e-5)
