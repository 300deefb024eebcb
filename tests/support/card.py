"""A mocked card. Its sessions run on the CPU, claim the CUDA provider, and fail on demand."""

import os

import onnxruntime

from tutortrace.serving.model.inference import cards, session


class Card:
    def __init__(self, patch):
        self.fault = lambda output: output  # changes each output, or raises
        self.opened = []  # for each session, the cards that its process could see
        self.calls = 0
        card, on_device = self, onnxruntime.OrtValue.ortvalue_from_shape_and_type

        class Session(onnxruntime.InferenceSession):
            def __init__(self, model, options, providers, **more):
                self.on_card = providers[0] != session.CPU
                if self.on_card:
                    card.open()
                super().__init__(model, options, providers=[session.CPU], **more)

            def get_providers(self):
                return [session.CUDA] * self.on_card + [session.CPU]

            def computed(self, outputs):
                card.calls += self.on_card
                return [card.fault(outputs[0])] if self.on_card else outputs

            def run(self, *arguments):
                return self.computed(super().run(*arguments))

            def io_binding(self):
                binding = super().io_binding()
                bind, copy = binding.bind_output, binding.copy_outputs_to_cpu
                binding.bind_output = lambda name, device: bind(name, "cpu")
                binding.copy_outputs_to_cpu = lambda: self.computed(copy())
                return binding

        def buffer(shape, dtype, device):
            return on_device(shape, dtype, "cpu")

        patch.setattr(onnxruntime, "InferenceSession", Session)
        patch.setattr(onnxruntime, "preload_dlls", lambda: None)
        patch.setattr(onnxruntime.OrtValue, "ortvalue_from_shape_and_type", buffer)
        patch.setattr(session, "_gpu_present", lambda: True)
        patch.setattr(cards, "_driver", Driver)

    def open(self):
        self.opened.append(os.environ.get(cards.VISIBLE))


class Driver:
    """With two cards."""

    def cuDeviceGetCount(self, count):
        count._obj.value = 2

    def cuDriverGetVersion(self, version):
        version._obj.value = 13_000
