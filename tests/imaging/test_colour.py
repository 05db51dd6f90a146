import pytest
import torch

from burstzoom.imaging.colour import srgb_decode, srgb_encode


def test_the_srgb_curve_inverts_and_has_finite_gradients():
    values = torch.tensor([-0.1, 0, 1e-3, 0.18, 1], requires_grad=True)
    torch.testing.assert_close(srgb_decode(srgb_encode(values)), values)
    assert srgb_encode(values)[3].item() == pytest.approx(0.46136, abs=1e-5)
    assert torch.autograd.grad(srgb_encode(values).sum(), values)[0].isfinite().all()
