import torch

from burstzoom.lens.highlights import restrained

CLIP = torch.ones(1, 3, 1, 1)


def edge_with_zipper(brightness):
    image, change = torch.full((1, 3, 64, 64), 0.05), torch.zeros(1, 3, 64, 64)
    image[..., :32] = brightness
    change[..., 24] = -0.1  # ringing inside the light
    change[..., 32:34] = -0.02 + 0.01 * torch.cos(torch.arange(64) * torch.pi / 2)[:, None]
    return image, change


def test_a_blown_edge_keeps_its_sharpening_without_a_zipper_or_ringing():
    image, change = edge_with_zipper(1)
    kept = restrained(change, image, CLIP)[0, 1, 8:-8]
    assert kept[:, 24].abs().max() < 1e-6 and (kept[:, 32] + 0.02).abs().max() < 0.002


def test_other_edges_are_left_to_the_restorer():
    image, change = edge_with_zipper(0.7)
    assert torch.equal(restrained(change.clone(), image, CLIP), change)
