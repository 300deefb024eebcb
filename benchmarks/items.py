"""What item statistics and voiding cost in a large store."""

import threading
import time
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from benchmarks.harness import duration, report
from tests.support.api import T0
from tests.support.commands import Site
from tutortrace.schemas.records import Interaction
from tutortrace.schemas.tables import answers
from tutortrace.schemas.tutoring import ItemVoid
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.answers.recording import Change, outcomes

VOIDED, STUDENTS = 1_000_000, 20_000


def _imported(folder: Path, log: Path) -> Service:
    Site(folder).run("import", log)
    return Service(Settings(home=folder))


def _large_store(folder: Path) -> Service:
    """Imports one answer of each student, and copies it in rounds, which is quicker."""
    with (folder / "large.csv").open("w") as file:
        file.write("student_id,item_id,correct,timestamp\n")
        for item_id, count in (("small", 1000), ("large", STUDENTS)):
            file.writelines(f"s{n},{item_id},{int(n % 7 > 2)},{T0 + n}\n" for n in range(count))
    service = _imported(folder / "large", folder / "large.csv")
    copies, large = VOIDED // STUDENTS - 1, answers.c.item_id == "large"
    with unit_of_work(service.worker.database, [f"s{n}" for n in range(STUDENTS)]) as work:
        connection = work.connection
        connection.exec_driver_sql("PRAGMA cache_size = -500000")  # kilobytes
        rows = connection.execute(answers.select().where(large)).all()
        for copy in range(1, copies + 1):
            columns = {column.name: column for column in answers.c if column.name != "id"} | {
                "moment": answers.c.moment + copy * STUDENTS,
                "event_id": sa.literal(f"copy-{copy}"),
            }
            first = sa.select(*columns.values()).where(large, answers.c.moment < T0 + STUDENTS)
            connection.execute(answers.insert().from_select(columns, first.where(~answers.c.void)))
            later = [o._replace(moment=o.moment + copy * STUDENTS) for o in outcomes(rows)]
            work._revise(Change(added=later))
    service.worker.database.engine.dispose()  # so that the large cache is not measured
    service.worker.database.empty_log()
    return service


def run(folder: Path) -> None:
    service = _large_store(folder)
    assert service.items.statistics(1, None, "large").items[0].answers == VOIDED

    def statistics(item_id: str) -> float:
        began = time.process_time()
        for _ in range(20):
            service.items.statistics(1, None, item_id)
        return time.process_time() - began

    statistics("small")
    report(
        f"statistics of {VOIDED:,} answers / of 1,000", statistics("large") / statistics("small")
    )

    def write() -> float:
        time.sleep(0.1)
        answer = Interaction(student_id="other", item_id="small", correct=True)
        return 1000 * duration(lambda: service.answers.record([answer]))

    idle, busy = [write() for _ in range(20)], []
    voiding = threading.Thread(target=service.answers.void_item, args=[ItemVoid(item_id="large")])
    began = time.perf_counter()
    voiding.start()
    while voiding.is_alive():
        busy.append(write())
    assert not service.items.statistics(1, None, "large").items[0].answers
    report(f"seconds to void {VOIDED:,} answers", time.perf_counter() - began)
    detail = f"longest {max(busy):.0f}; {np.median(idle):.0f} when idle; {len(busy)} writes"
    report("  milliseconds of another write meanwhile, median", np.median(busy), detail)
