"""A few threads take a turn's requests, and a call that waits holds up no other."""

import asyncio
import threading

import pytest

from tests.support.programs import eventually
from tutortrace.serving.http import threads
from tutortrace.serving.http.threads import RequestThreads


def test_quick_calls_share_a_thread_in_their_order(monkeypatch):
    monkeypatch.setattr(threads, "PATIENCE_SECONDS", 60)
    pool, made = RequestThreads(1), []

    def call(number):
        made.append((number, threading.current_thread()))
        return 6 / number

    async def main():
        calls = [pool.run(call, number) for number in (1, 0, 2, 3)]
        return await asyncio.gather(*calls, return_exceptions=True)

    first, failed, *rest = asyncio.run(main())
    assert [first, *rest] == [6, 3, 2] and isinstance(failed, ZeroDivisionError)
    numbers, used = zip(*made, strict=True)
    assert numbers == (1, 0, 2, 3) and len(set(used)) == 1


def test_calls_that_wait_give_up_their_places():
    pool, everyone = RequestThreads(2), threading.Barrier(7)

    async def main():
        return await asyncio.gather(*(pool.run(everyone.wait, 20) for _ in range(7)))

    assert sorted(asyncio.run(main())) == list(range(7))


@pytest.mark.parametrize("abandoned", [False, True])
def test_an_idle_thread_ends_and_another_takes_the_next_call(monkeypatch, abandoned):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.01)
    pool, used, release = RequestThreads(1), [], threading.Event()

    def call(_):
        used.append(threading.current_thread())
        return release.wait(20)

    async def main(wait):
        outcome = pool.run(call, None)
        if wait:
            release.set()
            return await outcome

    asyncio.run(main(not abandoned))
    release.set()
    eventually(lambda: used and not used[0].is_alive())
    assert asyncio.run(main(True)) and used[1] is not used[0]
