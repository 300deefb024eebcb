"""How often the alerts ring on real logs replayed by time, and whether they notice a fault."""

from pathlib import Path

import numpy as np

from benchmarks.data import BY_TIME, real
from benchmarks.harness import report
from tests.support.commands import Site
from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import sql
from tutortrace.serving.tutoring import alerts

FAULTY = 300  # answers
QUERY = (
    "SELECT student, item_id, correct, estimate, moment FROM answers ORDER BY moment DESC, id DESC"
)


def run(folder: Path) -> None:
    for name in BY_TIME:
        Site(folder / name).run("import", *(real(name) / f"{p}.csv.gz" for p in ("past", "future")))
        worker = Service(Settings(home=folder / name)).worker
        with worker.database.read() as connection:
            rows = sql.execute(connection, QUERY)
        log = alerts.Arrivals.of([row[:4] for row in rows], worker.view().catalogue)
        _, ends = np.unique([row[4] // DAY_MS for row in rows], return_index=True)
        days = [log.part(slice(end, end + alerts.READ)) for end in ends]
        false = np.mean([bool(alerts.alerts(day, None)) for day in days])
        report(f"{name}: days that end with an alert", false, f"of {len(days)}", most=0.05)
        found = []
        for day in (day for day in days if len(day.correct) >= 3 * FAULTY):
            inverted = np.concatenate([1 - day.correct[:FAULTY], day.correct[FAULTY:]])
            found.append(bool(alerts.alerts(day._replace(correct=inverted), None)))
        report(f"  with the last {FAULTY} outcomes inverted", np.mean(found))
