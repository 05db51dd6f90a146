import torch

from burstzoom.imaging.filters import enlarge
from burstzoom.imaging.warp import enlarge_flow


def test_a_flow_is_not_interpolated_across_a_break():
    flow = torch.zeros(2, 4, 6)
    flow[0, :, 3:] = 8
    assert enlarge_flow(flow, 4).unique().tolist() == [0, 8]
    torch.testing.assert_close(enlarge_flow(flow / 100, 4), enlarge(flow / 100, 4))
