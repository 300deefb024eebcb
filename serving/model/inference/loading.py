"""A bundle, loaded and warmed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import SimilarityWeights, damaged
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.inference import parity
from tutortrace.serving.model.inference.bundle import NETWORK, SIMILARITY, Bundle
from tutortrace.serving.model.inference.network import NetworkRequest, OnnxNetwork
from tutortrace.serving.model.inference.session import (
    FailoverSession,
    OnnxSession,
    on_working_device,
)
from tutortrace.serving.model.inference.similarity import ItemEmbedder, SimilarityIndex
from tutortrace.serving.model.live.prior import LivePrior


@dataclass(frozen=True)
class LoadedBundle:
    version: str
    onnx_network: OnnxNetwork
    encoder: ItemEmbedder
    trained_at: int
    live_prior: LivePrior
    similarity: SimilarityWeights | None
    expected_auc: float | None

    @classmethod
    def load(
        cls,
        version: str,
        bundle: Bundle,
        device: Device = Device.CPU,
        threads: int = 1,
        batching: bool | None = None,
        *,
        guarded: bool = True,
    ) -> "LoadedBundle":
        """Fails unless both graphs run, on a full window. `batching` is by default on for a GPU.

        A GPU that is `guarded` must agree with the CPU, which then takes over if the GPU fails.
        """

        def load_on(chosen: Device) -> "LoadedBundle":
            loaded = cls._load_on(chosen, version, bundle, threads, batching)
            if guarded and loaded.onnx_network.session.device is Device.CUDA:
                _guard(loaded.onnx_network, bundle, threads)
            return loaded

        return on_working_device(device, load_on)

    @classmethod
    def _load_on(
        cls, device: Device, version: str, bundle: Bundle, threads: int, batching: bool | None
    ) -> "LoadedBundle":
        try:
            onnx_network = OnnxNetwork.of(bundle, device, threads)
            encoder = ItemEmbedder(OnnxSession(bundle.contents[SIMILARITY]), bundle.lexicon)
            live_prior = bundle.live_prior
            item_id = bundle.vocabulary.values[Input.ITEM][0]
            if onnx_network.session.device is Device.CUDA if batching is None else batching:
                onnx_network.fix_shapes(item_id)
            answers = [StoredAnswer.of(Answer(item_id, True))] * (onnx_network.window - 1)
            outputs = [
                onnx_network.predict(answers, [item_id], {}, at=clock.now()),
                encoder([Item(item_id=item_id)]),
            ]
        except TutorTraceError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise damaged(f"it does not run ({str(error).strip()[:300]})") from error
        if not all(np.isfinite(output).all() for output in outputs):
            raise damaged("it gives values that are not numbers")
        trained_at = clock.from_iso(bundle.manifest.created_at)
        metrics, similarity = bundle.manifest.metrics, bundle.manifest.similarity
        auc = next((metrics[k].auc for k in ("later_live", "test_live") if k in metrics), None)
        return cls(version, onnx_network, encoder, trained_at, live_prior, similarity, auc)

    def empty_index(self) -> SimilarityIndex:
        return SimilarityIndex.trained(self.encoder, self.similarity)

    @cached_property
    def training_answers(self) -> dict[str, int]:
        codes = self.onnx_network.vocabulary.codes[Input.ITEM]
        sums = self.onnx_network.statistics.items
        return {item_id: int(sums[code, 0]) for item_id, code in codes.items()}


def _guard(on_card: OnnxNetwork, bundle: Bundle, threads: int) -> None:
    cpu, items = OnnxSession(bundle.contents[NETWORK], threads=threads), parity.some_items(bundle)
    on_cpu = replace(on_card, session=cpu, has_fixed_shapes=False)
    parity.require_parity(parity.largest_difference(on_card, on_cpu, items))
    inputs = on_card.graph_inputs([NetworkRequest.blank(1)], on_card.encode(items).take)
    on_card.session = FailoverSession(on_card.session, cpu, inputs)
