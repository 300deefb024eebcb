"""The processes that `torchrun` started for one training run. Without it, there is one.

Every rank takes the same path through the code. Whatever could differ between them, such as a
look at the clock, goes through `broadcast`.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed

from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError

T = TypeVar("T")
U = TypeVar("U")
log = logging.getLogger("tutortrace")
TIMEOUT = timedelta(hours=6)  # the others wait while the first rank fits similarity and baselines


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        """The first rank keeps the checkpoints, and writes the bundle."""
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """The first rank's value."""
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def map(self, function: Callable[[T], U], tasks: Sequence[T]) -> list[U]:
        """Each rank does its share, and all get every result."""
        shares = self.gather([function(task) for task in tasks[self.rank :: self.count]])
        return [shares[i % self.count][i // self.count] for i in range(len(tasks))]


ALONE = Ranks()


def torch_device(device: Device) -> torch.device:
    if device is Device.CUDA and not torch.cuda.is_available():
        raise TutorTraceError("--device cuda was asked for, but torch finds no GPU.")
    if device is Device.CPU or not torch.cuda.is_available():
        return torch.device("cpu")
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if cause := _first_kernel_error(gpu):
        # Ranks that fell back alone would disagree with the others on the backend.
        if device is Device.CUDA or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise TutorTraceError(f"torch cannot run on this GPU: {cause}", code="gpu_unusable")
        return torch.device("cpu")
    # cuDNN's attention plans again for each new shape, and packed batches have many.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # A program that imported torch first has missed the package's TORCH_DISABLE_NATIVE_JIT.
    if native := getattr(torch.backends, "python_native", None):
        native.triton.enabled = False
    return gpu


@cache
def _first_kernel_error(gpu: torch.device) -> str | None:
    """torch calls a card available even if it has no kernel for it, and fails when one runs."""
    try:
        torch.ones(1, device=gpu).add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        log.warning("The GPU will not be used, because torch cannot run on it: %s", cause)
        return cause
    return None


@contextmanager
def process_group(device: Device) -> Iterator[Ranks]:
    place = torch_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    if place.type == "cuda":
        torch.cuda.set_device(place)
    backend = "cpu:gloo,cuda:nccl" if place.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=TIMEOUT)
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
