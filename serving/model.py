"""A bundle, loaded and warmed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.architecture import Input
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.bundle import SIMILARITY, Bundle, damaged
from tutortrace.serving.engine import Engine
from tutortrace.serving.similarity import Encoder
from tutortrace.serving.tracer import Tracer, Trail


@dataclass(frozen=True)
class Model:
    version: str
    tracer: Tracer
    encoder: Encoder
    trained_at: int

    @classmethod
    def load(
        cls,
        version: str,
        bundle: Bundle,
        device: Device = Device.CPU,
        threads: int = 1,
        batching: bool | None = None,
    ) -> "Model":
        """Fails unless both graphs run, on a full window. `batching` is by default on for a GPU."""
        try:
            tracer = Tracer.of(bundle, device, threads)
            encoder = Encoder(Engine(bundle.contents[SIMILARITY]), bundle.lexicon)
            item_id = bundle.vocabulary.values[Input.ITEM][0]
            if tracer.engine.device is Device.CUDA if batching is None else batching:
                tracer.start_batching(item_id)
            trail = tracer.extend(Trail(), [Answer(item_id, True)] * (tracer.window - 1), {})
            outputs = [
                tracer.predict(trail, [item_id], {}, at=clock.now()),
                encoder([Item(item_id=item_id)]),
            ]
        except TutorTraceError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise damaged(f"it does not run ({str(error).strip()[:300]})") from error
        if not all(np.isfinite(output).all() for output in outputs):
            raise damaged("it gives values that are not numbers")
        return cls(version, tracer, encoder, clock.from_iso(bundle.manifest.created_at))

    @cached_property
    def training_answers(self) -> dict[str, int]:
        codes, sums = self.tracer.vocabulary.codes[Input.ITEM], self.tracer.statistics.items
        return {item_id: int(sums[code, 0]) for item_id, code in codes.items()}
