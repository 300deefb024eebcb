"""A limit on the memory that this process may take. Only Linux enforces one."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.platform == "linux":
    import resource


@contextmanager
def memory_limit(extra_bytes: int) -> Iterator[None]:
    """Within the block, allocations fail once the process has grown by this much."""
    if sys.platform != "linux" or spare_bytes() <= extra_bytes:
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (_allocated_bytes() + extra_bytes, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def spare_bytes() -> int:
    """Returns how much the process may still grow."""
    if sys.platform != "linux":
        return sys.maxsize
    soft, _ = resource.getrlimit(resource.RLIMIT_DATA)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft - _allocated_bytes()


def _allocated_bytes() -> int:
    (kilobytes,) = re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)
