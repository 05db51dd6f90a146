import torch

from burstzoom.training.muon import Muon


def test_muon_takes_the_steps_of_torchs_own():
    moved = []
    for kind in (Muon, torch.optim.Muon):
        torch.manual_seed(0)
        kernels = [torch.randn(shape, requires_grad=True) for shape in ((8, 24), (24, 8), (8, 24), (4, 4))]
        before, optimiser = torch.cat([each.detach().flatten() for each in kernels]), kind(kernels, 0.1)
        for _ in range(3):
            for each in kernels[:3]:
                each.grad = torch.randn_like(each)
            optimiser.step()
        moved.append(torch.cat([each.detach().flatten() for each in kernels]) - before)
    assert (moved[0] - moved[1]).norm() < 0.03 * moved[1].norm()
