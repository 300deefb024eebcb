"""200 kills over both databases, among writes, imports, amendments, erasures and promotions."""

import json
import multiprocessing
import os
import random
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import report
from benchmarks.serving.traffic import ITEMS, OPENING, Caller, Ledger, Row, compared_fields
from tests.support.api import Api
from tests.support.commands import Server, Site
from tests.support.postgres import Postgres
from tests.support.programs import ROOT, eventually

KILLS, WORKERS, WRITERS = 100, 2, 2  # on each database
VICTIMS = {"worker": 8, "command": 8, "service": 2, "parent": 1, "database": 1}  # how often
LATER = OPENING + 10**9
TOLERANCE = 1e-5

# Commands fork from a process that has imported the libraries, so a kill meets them at their work.
commands = multiprocessing.get_context("forkserver")
commands.set_forkserver_preload(
    ["benchmarks.serving.soak", "tutortrace.serving.service.imports", "alembic.command", "psycopg"]
)


def _command(site: Site, *arguments: Any) -> None:
    raise SystemExit(site.run(*arguments, code=None).code)


class Soak:
    def __init__(self, site: Site, server: Server, postgres: Postgres | None) -> None:
        self.site, self.server, self.postgres = site, server, postgres
        self.ledger, self.draw = Ledger(), random.Random(0)
        self.operator = Caller(server.url, self.ledger, seed=0)
        self.version, self.kills = "1", Counter[str]()
        self._last_file: list[Row] = []
        self._seconds: dict[str, float] = {}  # that each kind of command last took

    def run(self, kills: int) -> None:
        stop = threading.Event()
        writers = [Caller(self.server.url, self.ledger, seed=1 + n) for n in range(WRITERS)]
        with ThreadPoolExecutor(WRITERS) as pool:
            running = [pool.submit(writer.study, stop) for writer in writers]
            try:
                while self.kills.total() < kills and not any(r.done() for r in running):
                    self.draw.choice([self._import, self._promote])()
            finally:
                stop.set()
        for writer in running:
            writer.result()

    def _import(self) -> None:
        """Each file repeats the one before, of which a student has since been erased."""
        students = [f"imported-{next(self.ledger.serial)}." for _ in range(3)]
        rows = [self.ledger.new_answer(s, self.draw) for s in students for _ in range(20)]
        file = self.site.home.parent / "log.jsonl"
        file.write_text("\n".join(map(json.dumps, self._last_file + rows)))
        self._with_a_kill("import", file)
        self.ledger.add(rows)
        self.ledger.done.append("imports")
        self.operator.erase(students[0])
        self._last_file = rows

    def _promote(self) -> None:
        self.version = "2" if self.version == "1" else "1"
        self._with_a_kill("models", "promote", self.version)
        self.ledger.done.append("promotions")

    def _with_a_kill(self, kind: str, *arguments: Any) -> None:
        """Kills something at a random moment of the command, then repeats it until it succeeds."""
        for attempt in range(20):
            process = commands.Process(target=_command, args=(self.site, kind, *arguments))
            process.start()
            began, disturbed = time.monotonic(), attempt == 0 and kind in self._seconds
            if disturbed:
                time.sleep(self.draw.uniform(0, self._seconds[kind]))
                self._kill(process)
            process.join()
            if process.exitcode == 0:
                if not disturbed:
                    self._seconds[kind] = time.monotonic() - began
                return
        raise RuntimeError(f"`tutortrace {kind}` keeps failing")

    def _kill(self, command: Any) -> None:
        (victim,) = self.draw.choices(list(VICTIMS), list(VICTIMS.values()))
        server = self.server
        if victim == "command":
            command.kill()
            command.join()
            if command.exitcode != -signal.SIGKILL:
                return  # it had finished
        elif victim == "worker":
            pid = self.draw.choice(server.workers())
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: pid not in server.workers())
        elif victim == "database":
            if not self.postgres:
                return
            self.postgres.stop()
            self.postgres.start()
        else:
            server.process.kill() if victim == "parent" else server.stop(signal.SIGKILL)
            eventually(lambda: _is_closed(server.port))
            server.process.wait()
            server.__enter__()
        self.kills[victim] += 1
        eventually(lambda: len(server.workers()) == WORKERS)


def _is_closed(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def _predictions(post: Any, students: list[str], version: str) -> np.ndarray:
    probabilities = []
    for start in range(0, len(students), 200):
        requests = [
            {"student_id": s, "item_ids": ITEMS, "at": LATER} for s in students[start:][:200]
        ]
        for result in post(json={"requests": requests})["results"]:
            assert result["model_version"] == version, result["model_version"]
            probabilities.append(
                [prediction["probability"] for prediction in result["predictions"]]
            )
    return np.array(probabilities)


def _fresh_predictions(site: Site, students: list[str], version: str) -> np.ndarray:
    with Api(site) as api:
        return _predictions(lambda json: api.submit("predict/batch", **json), students, version)


def _check_answers(name: str, soak: Soak, export: Path) -> None:
    site, ledger = soak.site, soak.ledger
    stored = Counter(compared_fields(json.loads(line)) for line in export.read_text().splitlines())
    expected, erased = ledger.expected(), set(ledger.erased)
    report(f"{name}: kills", soak.kills.total(), _listed(soak.kills))
    report(
        f"{name}: answers acknowledged and kept", expected.total(), _listed(Counter(ledger.done))
    )
    report(f"{name}: answers lost or changed", (expected - stored).total(), most=0)
    report(f"{name}: answers stored twice, or never sent", (stored - expected).total(), most=0)
    report(f"{name}: erased answers stored", sum(row[0] in erased for row in stored), most=0)
    statuses = Counter(ledger.statuses)
    detail = f"of {statuses.total():,} requests; {statuses[503]} got 503, {statuses[0]} no reply"
    report(f"{name}: replies with status 500", statuses[500], detail, most=0)
    if not soak.postgres:
        files = b"".join(file.read_bytes() for file in site.home.glob("tutortrace.db*"))
        left = sum(student.encode() in files for student in erased)
        report(f"{name}: erased ids in the store's files", left, most=0)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.most_common())


def _soak(folder: Path, models: list[Path], postgres: Postgres | None, kills: int) -> None:
    name = "PostgreSQL" if postgres else "SQLite"
    site, rebuilt = (
        Site(folder / home, postgres.new_database() if postgres else "") for home in ("a", "b")
    )
    for installation in (site, rebuilt):
        for model in models:
            installation.run("models", "add", model)
    site.run("models", "promote", "1")
    env = {"TMPDIR": str(folder)}  # for the metrics that killed services leave
    with Server(site, "--no-auth", "--workers", WORKERS, "--device", "cpu", env=env) as server:
        eventually(lambda: len(server.workers()) == WORKERS)
        soak = Soak(site, server, postgres)
        soak.run(kills)
        line = f'tutortrace_model_workers{{device="cpu",version="{soak.version}"}} {WORKERS}.0'
        eventually(lambda: line in server.http.get("/metrics").text)
        eventually(lambda: server.http.get("/readyz").json().get("settled"), 600)
        time.sleep(3)  # other students' answers reach every worker within two seconds
        students = [*soak.ledger.answers, *soak.ledger.erased[:20]]

        def warm_predictions() -> np.ndarray:
            """Asks several times, since either worker may take a request."""

            def post(json: Any) -> Any:
                return soak.operator.insist("POST", "predict/batch", json=json)

            return np.array([_predictions(post, students, soak.version) for _ in range(4)])

        settled = warm_predictions()
        gap = abs(settled - _fresh_predictions(site, students, soak.version)).max()
        site.run("db", "relearn")
        time.sleep(3)
        relearned = warm_predictions()
        export, items = folder / "answers.jsonl", folder / "items.jsonl"
        site.run("export", export, "--items", items)
        _check_answers(name, soak, export)
    rebuilt.run("models", "promote", soak.version)  # first: a replay starts from its prior
    rebuilt.run("import", export, "--items", items)
    report(f"{name}: warm workers against a fresh one", gap, "largest difference", most=TOLERANCE)
    report(f"{name}: settled against relearned", abs(settled - relearned).max(), most=0.05)
    gap = abs(relearned - _fresh_predictions(rebuilt, students, soak.version)).max()
    detail = f"{len(students):,} students, {len(ITEMS)} items"
    report(
        f"{name}: relearned against a store rebuilt from its export", gap, detail, most=TOLERANCE
    )


def run(folder: Path, kills: int = KILLS) -> None:
    trainer, models = Site(folder / "training"), [folder / "first", folder / "second"]
    trainer.run("simulate", folder, "--students", 100, "--answers", 40, "--items", len(ITEMS))
    files = folder / "answers.csv", "--items", folder / "items.csv"
    for seed, model in enumerate(models):
        config = ROOT / "tests" / "support" / "tiny.toml"
        trainer.run("train", *files, "--config", config, "--seed", seed, "--out", model)
    _soak(folder / "sqlite", models, None, kills)
    with Postgres() as postgres:
        _soak(folder / "postgresql", models, postgres, kills)
