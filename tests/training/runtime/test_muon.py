import pytest
import torch

from tutortrace.training.runtime.muon import MOMENTUM, Muon


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_it_takes_the_steps_of_torchs_own(shape):
    torch.manual_seed(0)
    ours, theirs = ([torch.ones(shape, requires_grad=True) for _ in range(3)] for _ in range(2))
    options = {"weight_decay": 0.3, "momentum": MOMENTUM, "adjust_lr_fn": "match_rms_adamw"}
    optimisers = Muon(ours, 0.3), torch.optim.Muon(theirs, 0.1, **options)
    optimisers[0].param_groups[0]["lr"] = 0.1
    for _ in range(4):
        for own, twin in zip(ours[:2], theirs[:2], strict=True):  # the third has no gradient
            own.grad = twin.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert torch.allclose(torch.stack(ours), torch.stack(theirs), atol=0.005)
    assert ours[0].std() > 0.03 and (ours[2] == 1).all()
