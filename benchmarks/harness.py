"""Timing and printing."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path


def duration(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def megabytes(pid: int, kind: str) -> float:
    """Returns a process's memory, on Linux. VmRSS is what is resident now, and VmHWM its peak."""
    return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def cpu_seconds(pid: int) -> float:
    """Returns the processor time that a process has used, on Linux."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def report(
    name: str,
    value: float,
    detail: str = "",
    *,
    least: float | None = None,
    most: float | None = None,
) -> None:
    goal = ""
    if least is not None:
        goal = f"at least {least:g}: {'met' if value >= least else 'MISSED'}"
    if most is not None:
        goal = f"at most {most:g}: {'met' if value <= most else 'MISSED'}"
    shown = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    print(f"{name:<62} {shown:>8}  {goal:<24} {detail}".rstrip(), flush=True)
