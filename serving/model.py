"""A bundle, loaded and warmed."""

from dataclasses import dataclass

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

    @classmethod
    def load(
        cls, version: str, bundle: Bundle, device: Device = Device.CPU, threads: int = 1
    ) -> "Model":
        """Fails unless both graphs run, on a full window."""
        try:
            tracer = Tracer.of(bundle, device, threads)
            encoder = Encoder(Engine(bundle.contents[SIMILARITY]), bundle.lexicon)
            item_id = bundle.vocabulary.values[Input.ITEM][0]
            trail = Trail([Answer(item_id, True)] * (tracer.window - 1))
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
        return cls(version, tracer, encoder)

    def training_answers(self, item_id: str) -> int:
        code = self.tracer.vocabulary.codes[Input.ITEM].get(item_id)
        return int(self.tracer.statistics.items[code, 0]) if code else 0
