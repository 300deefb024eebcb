"""The checks of `doctor --all`. Each imports what it needs, so a missing library stops no other."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tutortrace.cli.output import say
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError

if TYPE_CHECKING:
    import torch

NEEDED_CUDA = 13, 0
COMMAND_SECONDS = 900
COURSE = "--students", 150, "--answers", 60, "--items", 60
SHORT_RUN = """
preset = "quick"
report = false
calibrate = false  # which would scale a broken network down to nothing
supernet = { steps = 12 }
search = { population = 4, generations = 1, sample = 500, finalists = 2 }
finetune = { steps = 60, warmup = 15 }
similarity = { steps = 10 }
"""
LOSS_MARGIN = 0.02  # by which a short run's log loss may be worse than the baseline's


class Check(NamedTuple):
    name: str
    status: Literal["passed", "failed", "not run"]
    detail: str


class NotRunError(Exception):
    """The machine lacks what a check needs."""


@dataclass
class Checklist:
    device: Device
    model: str | None
    folder: Path  # for the simulated course, its store and its model
    torch_card: "torch.device | None" = None
    serves_on_card: bool = False
    trained: Path | None = None

    def run(self) -> Iterator[Check]:
        checks: dict[str, Callable[[], str]] = {
            "driver": self.driver,
            "torch's card": self.find_torch_card,
            "onnxruntime's card": self.find_serving_card,
            "training: recurrent path": self.recurrent_path,
            "training: attention": self.attention,
            "training: grouped answers": self.grouped_answers,
            "training: narrower widths": self.narrower_widths,
            "training: mixed precision": self.mixed_precision,
            "training: optimisers": self.optimisers,
            "training: export": self.export,
            "training: a whole run": self.whole_run,
            "training: several cards": self.several_cards,
            "serving: every operation": self.every_operation,
            "serving: a model": self.serve_model,
        }
        for name, check in checks.items():
            try:
                yield Check(name, "passed", check())
            except NotRunError as reason:
                yield Check(name, "not run", str(reason))
            except ModuleNotFoundError as error:
                yield Check(name, "not run", f"{error.name} is not installed")
            except Exception as error:  # a card can fail in any way, and the rest must still run
                kind = "" if isinstance(error, TutorTraceError) else f"{type(error).__name__}: "
                yield Check(name, "failed", kind + " ".join(str(error).split())[:500])

    def driver(self) -> str:
        from tutortrace.serving.model.inference import cards

        self._require_card(
            self.device is not Device.CPU and cards.present(), "no driver has a card"
        )
        version = cards.cuda_version()
        detail = f"for CUDA {version[0]}.{version[1]}, with cards {', '.join(cards.visible())}"
        if version < NEEDED_CUDA:
            raise TutorTraceError(f"{detail}. CUDA 13 needs a driver of 580 or later")
        return detail

    def find_torch_card(self) -> str:
        import torch

        from tutortrace.training.runtime.ranks import torch_device

        name = f"torch {torch.__version__}"
        self._require_card(torch.cuda.is_available(), f"{name} finds no card")
        self.torch_card = card = torch_device(Device.CUDA)
        major, minor = torch.cuda.get_device_capability(card)
        return f"{name} on {torch.cuda.get_device_name(card)}, sm_{major}{minor}"

    def find_serving_card(self) -> str:
        import onnxruntime

        from tutortrace.serving.model.inference import session

        name = f"onnxruntime {onnxruntime.__version__}"
        has_cuda = session.CUDA in onnxruntime.get_available_providers()
        lack = f"{name} finds no card" if has_cuda else f"{name} is a build without CUDA"
        self._require_card(session.may_use_gpu(self.device), lack)
        self.serves_on_card = True
        return f"{name} has its CUDA provider"

    def _require_card(self, found: bool, lack: str) -> None:
        if self.device is Device.CPU:
            raise NotRunError("the device is `cpu`")
        if not found:
            raise TutorTraceError(lack) if self.device is Device.CUDA else NotRunError(lack)

    def _card(self) -> "torch.device":
        if self.torch_card is None:
            raise NotRunError("torch has no card")
        return self.torch_card

    def recurrent_path(self) -> str:
        from tutortrace.training.enas import parity

        return parity.compare_training(self._card(), parity.RECURRENT, parity.SINGLE)

    def attention(self) -> str:
        from tutortrace.training.enas import parity

        return parity.compare_training(self._card(), parity.ATTENTION, parity.SINGLE)

    def grouped_answers(self) -> str:
        from tutortrace.training.enas import parity

        groups = parity.GROUPED, parity.LONE_PAIR
        return parity.compare_training(self._card(), parity.BOTH_PATHS, *groups)

    def narrower_widths(self) -> str:
        from tutortrace.training.enas import parity

        return parity.compare_training(self._card(), parity.NARROWED, parity.GROUPED)

    def mixed_precision(self) -> str:
        import torch

        from tutortrace.training.enas import parity

        card, groups = self._card(), (parity.SINGLE, parity.GROUPED)
        if not torch.cuda.is_bf16_supported(False):
            raise NotRunError("this card has no bfloat16, and trains in float32")
        return parity.compare_training(card, parity.BOTH_PATHS, *groups, mixed=True)

    def optimisers(self) -> str:
        from tutortrace.training.enas import parity

        return parity.compare_optimisers(self._card())

    def export(self) -> str:
        from tutortrace.training.enas import parity

        place = self.torch_card or parity.CPU
        return f"from {place.type}: {parity.compare_export(place)}"

    def whole_run(self) -> str:
        detail = self._train(self.folder / "one")
        self.trained = self.folder / "one" / "model"
        return detail

    def several_cards(self) -> str:
        import torch

        self._card()
        if (count := torch.cuda.device_count()) < 2:
            raise NotRunError("torch finds one card")
        launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
        detail = self._train(self.folder / "several", (*launcher, f"--nproc-per-node={count}"))
        return f"{count} ranks {detail}"

    def _train(self, home: Path, launcher: tuple[str, ...] = ()) -> str:
        import tutortrace.training.pipeline  # noqa: F401 (to name a library that is missing)

        place = Device.CUDA if self.torch_card else Device.CPU
        env = {k: v for k, v in os.environ.items() if not k.startswith("TUTORTRACE_")}
        # Training must need no C compiler, nor what one has left in Triton's cache.
        env |= {"TUTORTRACE_HOME": str(home), "CC": "false", "TRITON_CACHE_DIR": str(home)}
        course = command("simulate", home, *COURSE, env=env)
        (config := home / "short.toml").write_text(SHORT_RUN)
        files = course["log"], "--items", course["item_file"], "--out", home / "model"
        options = "--config", config, "--device", place
        metrics = command("train", *files, *options, env=env, launcher=launcher)["metrics"]
        loss, baseline = (metrics[name]["log_loss"] for name in ("test", "test_live"))
        detail = f"on {place}: log loss {loss:.3f}, and the baseline's {baseline:.3f}"
        if not loss <= baseline + LOSS_MARGIN:
            raise TutorTraceError(detail)
        return detail

    def every_operation(self) -> str:
        from tutortrace.serving.model.inference.parity import largest_difference, require_parity

        if not self.serves_on_card:
            raise NotRunError("onnxruntime has no card")
        from tutortrace.training.enas import parity

        on_card, on_cpu = (parity.exported(place) for place in (Device.CUDA, Device.CPU))
        on_card.fix_shapes(parity.ITEMS[0].item_id)
        require_parity(difference := largest_difference(on_card, on_cpu, parity.ITEMS))
        return f"probabilities within {difference:.1e}"

    def serve_model(self) -> str:
        """In a process of its own, where torch has not loaded CUDA's libraries for it."""
        if not (model := self.model or self.trained):
            raise NotRunError("no model was trained, so name one with --model")
        place = Device.CUDA if self.serves_on_card else Device.CPU
        env = os.environ | {"TUTORTRACE_BATCHING": "true"}  # as on a card, also on the CPU
        report = command("doctor", "--model", model, "--device", place, env=env)
        difference, latency = report["difference_from_cpu"], report["latency_ms"]["50"]
        return f"on {place}: probabilities within {difference:.1e}, 50 of them in {latency:.1f} ms"


def command(*arguments: object, env: dict[str, str], launcher: tuple[str, ...] = ()) -> Any:
    """Runs `tutortrace` in a new process, and returns its JSON."""
    words = [sys.executable, *launcher, "-m", "tutortrace", *map(str, arguments), "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, env=env, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            output, errors = process.communicate(timeout=COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()  # which lets a launcher end its ranks
            raise TutorTraceError(f"`{arguments[0]}` did not end in {COMMAND_SECONDS} s") from None
    if process.returncode:
        say(errors.rstrip())
        last_line = errors.rstrip().rpartition("\n")[2]
        raise TutorTraceError(f"`{arguments[0]}` ended with {process.returncode}. {last_line}")
    return json.loads(output.splitlines()[-1])
