"""After any history, a settled service equals a fresh one that was given the net answers."""

import random
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests.support.api import Api, answer
from tests.support.commands import Site
from tests.support.ledger import assert_consistent
from tests.support.programs import eventually
from tests.support.quizzes import MONDAY, csv, moodle
from tutortrace.serving.engine import settling

MINUTE, HOUR = 60_000, 3_600_000
KNOWN, NEW = [f"sim-item-{n}" for n in range(6)], [f"new-{n}" for n in range(4)]
STUDENTS = [f"s{n}@example.org" for n in range(10)]
COLUMNS = "student_id", "item_id", "correct", "timestamp", "response"
POSTED = 0  # in place of an import's number


@dataclass
class Fact:
    """One answer, with what each way in has said of it, oldest first."""

    response: str | None
    claims: dict[int, tuple[int, bool]] = field(default_factory=dict)  # its moment and its mark


class History:
    """Acts on the service, and keeps the plain list. An answer's key has its time as written."""

    def __init__(self, api, site, seed):
        self.api, self.site, self.random = api, site, random.Random(seed)
        self.facts: dict[tuple[str, str, int], Fact] = {}
        self.accounts, self.erased = {student: student for student in STUDENTS}, set()
        self.imports, self.logs, self.quizzes = [], [], {}
        self.keys, self.voids, self.promotions = {}, set(), 0
        self.minutes = iter(self.random.sample(range(1, 40_000), 5000))

    def net_answers(self):
        for (student, item, _), fact in sorted(self.facts.items()):
            moment, correct = [*fact.claims.values()][-1]
            if item in self.keys:
                correct = fact.response == self.keys[item]
            if item not in self.voids:
                yield student, item, correct, moment, fact.response

    def claim(self, source, student, item, correct, moment, response=None, shift=0):
        if (account := self.accounts[student]) not in self.erased:
            fact = self.facts.setdefault((account, item, moment), Fact(response))
            if source == POSTED:
                fact.claims.clear()
            fact.claims[source] = moment + shift, correct

    def new_moment(self):
        """Never on the quarter hour, where a time might be a mere date."""
        return next(MONDAY + m * MINUTE for m in self.minutes if (m + 12) % 15)

    def new_rows(self, count):
        rows = []
        for _ in range(count):
            response = self.random.choice("aabc")
            student, item = self.random.choice(STUDENTS), self.random.choice(KNOWN + NEW)
            rows.append((student, item, response == "a", self.new_moment(), response))
        return rows

    def send(self, rows):
        receipt = self.api.record(*(dict(zip(COLUMNS, row, strict=True)) for row in rows))
        assert {rejection["code"] for rejection in receipt["rejected"]} <= {"erased_student"}
        for row in rows:
            self.claim(POSTED, *row)

    def post(self):
        self.send(self.new_rows(25))

    def resend(self):
        """Sends answers again that came by any way, under any of their student's ids."""
        sent = [
            (self.random.choice([s for s, a in self.accounts.items() if a == account]), item, *rest)
            for (account, item, moment), fact in self.facts.items()
            if fact.response
            for rest in [([*fact.claims.values()][-1][1], moment, fact.response)]
        ]
        self.send(self.random.sample(sent, min(10, len(sent))))

    def upload(self, content, name, **flags):
        preview = self.api.upload(content, name, dry_run=True, **flags)
        done = self.api.upload(content, name, **flags)
        for count in ("stored", "changed", "duplicates"):
            assert preview[count] == done[count]
        self.imports.append(done["import_id"])
        return done["import_id"]

    def upload_log(self, rows=None):
        rows = rows or self.new_rows(40)
        self.logs.append(rows)
        import_id = self.upload(csv(",".join(COLUMNS), rows + rows[:2]), "log.csv")
        for row in rows:
            self.claim(import_id, *row)

    def upload_log_again(self):
        rows = self.random.choice(self.logs)
        kept = [(s, i, right != (self.random.random() < 0.1), *rest) for s, i, right, *rest in rows]
        self.upload_log(kept[5:] + self.new_rows(5))

    def new_attempts(self, students):
        marks = [[self.random.random() < 0.6 for _ in range(4)] for _ in students]
        return [(s, self.new_moment(), m) for s, m in zip(students, marks, strict=True)]

    def download_quiz(self):
        """Downloads are named as browsers name them, and some are read in another zone."""
        if not self.quizzes or self.random.random() < 0.3:
            self.quizzes[f"quiz {'abcdefghij'[len(self.quizzes)]}"] = self.new_attempts(STUDENTS)
        name, attempts = self.random.choice(list(self.quizzes.items()))
        is_stored = any(item.startswith(name) for _, item, _ in self.facts)
        attempts += self.new_attempts(self.random.sample(STUDENTS, 1))
        self.random.choice(attempts)[2][0] ^= True
        zone, shift = self.random.choice([("UTC", 0), ("Africa/Lagos", -HOUR)])
        file = name + self.random.choice(["-2", " (1)", ""] if is_stored else [""]) + ".csv"
        content = moodle([(s, end, [*map(int, marks)]) for s, end, marks in attempts])
        import_id = self.upload(content, file, time_zone=zone)
        for student, end, marks in attempts:
            for number, mark in enumerate(marks, 1):
                self.claim(import_id, student, f"{name} / Q. {number}", mark, end, shift=shift)

    def undo(self):
        if self.imports:
            import_id = self.imports.pop(self.random.randrange(len(self.imports)))
            assert self.api.delete("/v1/imports", params={"import_id": import_id}).is_success
            for key, fact in list(self.facts.items()):
                fact.claims.pop(import_id, None)
                if not fact.claims:
                    del self.facts[key]

    def living(self):
        return sorted(set(self.accounts.values()) - self.erased)

    def merge(self):
        student, into = self.random.sample(self.living(), 2)
        self.api.submit("students/merge", student_id=student, into=into)
        self.accounts = {s: into if a == student else a for s, a in self.accounts.items()}
        self.facts = {(into if s == student else s, *k): f for (s, *k), f in self.facts.items()}

    def erase(self):
        student = self.random.choice(self.living())
        assert self.api.delete("/v1/students", params={"student_id": student}).is_success
        self.erased.add(student)
        self.facts = {key: fact for key, fact in self.facts.items() if key[0] != student}

    def regrade(self):
        item, key = self.random.choice(
            [(k[1], f.response) for k, f in self.facts.items() if f.response]
        )
        if self.keys and self.random.random() < 0.3:
            self.api.submit("items/regrade", item_id=self.keys.popitem()[0], undo=True)
        else:
            self.api.submit("items/regrade", item_id=item, keys=[key])
            self.keys[item] = key

    def void(self):
        """Only items that the bundle has not learned, since a void also drops its prior."""
        item = self.random.choice(NEW[:2])
        self.api.submit("items/void", item_id=item, void=item not in self.voids)
        self.voids ^= {item}

    def promote_or_roll_back(self):
        self.api.submit("models/rollback" if self.promotions else "models/1/promote")
        self.promotions ^= 1

    def play(self):
        self.post()
        self.upload_log()
        steps = [self.post, self.resend, self.upload_log, self.upload_log_again, self.merge]
        steps += [self.erase, *[self.regrade, self.void] * 2, *[self.download_quiz, self.undo] * 3]
        steps += [self.promote_or_roll_back] * self.random.choice([1, 2])
        self.random.shuffle(steps)
        for step in steps:
            step()


def replies(api, students):
    """Returns the answers, the levels and statuses, and the predictions."""
    api.refresh()
    at, stored, standing, predictions = MONDAY + 41_000 * MINUTE, [], [], []
    for student in students:
        stored += sorted(
            (student, a["item_id"], a["correct"], a["timestamp"]) for a in api.history(student)
        )
        skills = api.read("mastery", student_id=student, at=at)["skills"]
        standing += [(s["skill"], s["status"], round(s["level"] or 0, 6)) for s in skills]
        predictions += api.predict(student, *KNOWN, *NEW, at=at)
    return stored, standing, np.array(predictions)


def describe(api, stored_model, site):
    site.run("models", "add", stored_model)
    api.catalogue(*({"item_id": item, "skills": [f"skill {n % 2}"]} for n, item in enumerate(NEW)))


@pytest.mark.parametrize(
    ("store", "seed"), [("sqlite", 0), ("sqlite", 1), ("postgresql", 2)], indirect=["store"]
)
def test_a_settled_service_equals_a_fresh_one(store, seed, stored_model, tmp_path, monkeypatch):
    monkeypatch.setattr(settling.Pace, "rest", lambda *_, **__: None)
    with Api(store, poll_seconds=0.1) as api:
        describe(api, stored_model, store)
        history = History(api, store, seed)
        history.play()
        eventually(lambda: api.get("/readyz").json()["settled"])
        assert_consistent(api.service)
        assert store.json("db", "check")["ok"]
        stored, standing, predictions = replies(api, history.living())
        items = api.read("items", limit=1000)["items"]

    site = Site(tmp_path / "fresh")
    with Api(site, poll_seconds=600) as fresh:
        describe(fresh, stored_model, site)
        fresh.catalogue(*items)
        if history.promotions:
            fresh.submit("models/1/promote")
            fresh.refresh()
        fresh.record(
            *(
                answer(
                    s, item, correct, timestamp=moment, group_id=None if response else str(moment)
                )
                for s, item, correct, moment, response in history.net_answers()
            )
        )
        expected = replies(fresh, history.living())
    assert len(stored) > 100 and (stored, standing) == expected[:2]
    gaps = abs(predictions - expected[2])
    assert gaps.mean() < 0.01 and gaps.max() < 0.05
