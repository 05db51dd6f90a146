import pytest
from rgb_bursts import lead_db

from burstzoom.data.generated import generate_picture


@pytest.mark.parametrize(("suffix", "demosaicked", "least_db"), [(".tif", False, 2), (".jpg", True, 0)])
def test_an_rgb_burst_leads_its_aligned_average(tmp_path, suffix, demosaicked, least_db):
    assert lead_db(generate_picture(0), suffix, demosaicked, tmp_path) > least_db
