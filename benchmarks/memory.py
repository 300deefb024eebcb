"""A worker's resident memory under the tutoring loop. Linux only."""

from pathlib import Path

from benchmarks.harness import megabytes, report
from benchmarks.service import serving
from benchmarks.throughput import STUDENTS, tutor

MINUTES, WARM_UP, CLIENTS = 10, 2, 16


def run(folder: Path) -> None:
    with serving(folder, "standard", STUDENTS) as (server, key):
        turns, resident = 0, []
        for _ in range(MINUTES):
            turns += len(tutor(server.port, key, CLIENTS, 60))
            resident.append(megabytes(server.process.pid, "VmRSS"))
        detail = f"{turns:,} turns; by minute: {' '.join(f'{size:.0f}' for size in resident)}"
        report("standard: peak MB", megabytes(server.process.pid, "VmHWM"), detail, most=400)
        report(f"  minute {MINUTES} / minute {WARM_UP}", resident[-1] / resident[WARM_UP - 1])
    with serving(folder / "paper", "paper", STUDENTS) as (server, key):
        tutor(server.port, key, CLIENTS, 30)
        report("paper: peak MB in 30 s", megabytes(server.process.pid, "VmHWM"), most=400)
