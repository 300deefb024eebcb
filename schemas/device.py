"""Where a network runs."""

from enum import StrEnum


class Device(StrEnum):
    AUTO = "auto"  # CUDA where there is a GPU, else the CPU
    CPU = "cpu"
    CUDA = "cuda"
