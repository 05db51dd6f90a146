from dataclasses import replace

import numpy as np
import pytest
import torch
from shots import SIZE, load, shoot
from simulate import expose, write_raw

from burstzoom.enhancing.report import _busiest_part
from burstzoom.models.weights_file import load_model
from burstzoom.plan.planner import plan_merge
from burstzoom.render.finish import Finish
from burstzoom.render.tiles import Render


def test_the_detail_is_fine_texture_and_not_a_blown_pattern(tmp_path):
    light, random = np.full(SIZE, 0.2), np.random.default_rng(0)
    light[:, :32], light[:, 64:] = 2 * random.integers(2, size=(64, 32)), random.uniform(0.1, 0.3, (64, 32))
    frame = load(write_raw(tmp_path / "a.dng", expose(light), {}))
    assert _busiest_part(frame, frame.view, 32).x > 56


@pytest.mark.parametrize(("trust", "weight", "drawn_on"), [(255, 1, 2), (0, 1, 1), (255, 3, 1.6)])
def test_frames_count_by_their_trust_and_weight(tmp_path, trust, weight, drawn_on):
    cpu = torch.device("cpu")
    plan = plan_merge([load(path) for path in shoot(tmp_path, 2)], device=cpu, refined=False)
    first, second = plan.stack.layers
    layers = [first, replace(second, trust=torch.full_like(second.trust, trust), weight=weight)]
    render = Render(
        replace(plan, stack=replace(plan.stack, layers=layers)), load_model("lkr", None), SIZE, Finish(), device=cpu
    )
    assert render.effective_frames == pytest.approx(drawn_on, abs=0.01)
