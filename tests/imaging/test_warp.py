import torch

from burstzoom.imaging.filters import enlarge
from burstzoom.imaging.warp import enlarge_flow


def test_a_flow_is_not_interpolated_across_a_break():
    flow = torch.zeros(2, 4, 6)
    flow[0, :, 3:] = 8
    assert enlarge_flow(flow, 4).unique().tolist() == [0, 8]
    torch.testing.assert_close(enlarge_flow(flow / 100, 4), enlarge(flow / 100, 4))


def test_a_flow_may_be_one_block_high():
    flow = torch.arange(3.0).expand(2, 1, 3) / 100
    torch.testing.assert_close(enlarge_flow(flow, 4), enlarge(flow, 4))


def test_a_steep_roll_is_not_taken_for_breaks():
    y, x = torch.meshgrid(torch.arange(6.0), torch.arange(7.0), indexing="ij")
    flow = 0.6 * torch.stack([-y, x])
    torch.testing.assert_close(*(each(flow, 4)[:, 4:-4, 4:-4] for each in (enlarge_flow, enlarge)))
