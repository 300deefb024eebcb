"""A worker's resident memory under the tutoring loop, with its cache full. Linux only."""

from pathlib import Path

from benchmarks.harness import megabytes, report
from benchmarks.serving import models
from benchmarks.serving.service import serving
from tests.support.commands import Site

MINUTES, WARM_UP, CLIENTS = 10, 2, 16
MINUTE_SECONDS, PAPER_SECONDS = 60, 30
STUDENTS = 3000  # more than the default cache holds


def run(folder: Path) -> None:
    with serving(Site(folder / "standard"), models.sized("standard"), STUDENTS) as worker:
        turns, resident = 0, []
        for _ in range(MINUTES):
            turns += len(worker.tutor(CLIENTS, MINUTE_SECONDS))
            resident.append(megabytes(worker.pid, "VmRSS"))
        detail = f"{turns:,} turns; by minute: {' '.join(f'{size:.0f}' for size in resident)}"
        report("standard: peak MB", megabytes(worker.pid, "VmHWM"), detail, most=400)
        report(f"  minute {MINUTES} / minute {WARM_UP}", resident[-1] / resident[WARM_UP - 1])
    with serving(Site(folder / "paper"), models.sized("paper"), STUDENTS) as worker:
        worker.tutor(CLIENTS, PAPER_SECONDS)
        report(f"paper: peak MB in {PAPER_SECONDS} s", megabytes(worker.pid, "VmHWM"), most=400)
