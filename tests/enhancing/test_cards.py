from itertools import accumulate, pairwise

import numpy as np
import pytest
from shots import enhance, scene, shoot, statuses
from simulate import exif_tags, expose, mosaic, write_raw

import burstzoom
from burstzoom.core.errors import BurstError, OutputError
from burstzoom.core.progress import SILENT
from burstzoom.enhancing.survey import survey
from burstzoom.files.read.glimpse import blurred

NOISE = np.random.default_rng(0).standard_normal((128, 640))
WORLD = 0.15 * np.exp(sum(0.7 * sigma * blurred(NOISE, sigma) for sigma in (0.8, 2, 6)))


def write_series(folder, views, times):
    return [
        write_raw(folder / f"IMG_{index:04}.DNG", expose(mosaic(np.dstack([view] * 3))), exif_tags(time))
        for index, (view, time) in enumerate(zip(views, times))
    ]


def sweep(step, count, subject=False):
    views = [WORLD[:, step * index : step * index + 192].copy() for index in range(count)]
    for view in views * subject:
        view[44:84, 70:122] = 2 * WORLD[:40, -52:]
    return views


def refocused(places):
    depths = np.linspace(0, 1, 6)
    strips = ([blurred(WORLD[:, :192], 0.1 + 3 * abs(depth - place)) for depth in depths] for place in places)
    return [np.hstack([each[:, 32 * i : 32 * i + 32] for i, each in enumerate(blurs)]) for blurs in strips]


@pytest.mark.parametrize(
    ("views", "gap_s", "kind"),
    [
        (sweep(20, 8), 0.2, "panorama"),
        (sweep(100, 4), 2, "panorama"),
        (refocused([0, 0.25, 0.5, 0.75, 1]), 0.2, "focus stack"),
        (sweep(0, 8), 5, "time-lapse"),
        (sweep(0, 6), 60, "time-lapse"),
        (sweep(20, 8, subject=True), 0.2, None),
        (sweep(6, 8), 0.2, None),
        (refocused([0, 1, 1, 1, 1]), 0.2, None),
        (sweep(0, 6), 2, None),
    ],
)
def test_a_series_that_is_no_burst_is_named_and_skipped(tmp_path, views, gap_s, kind):
    paths = write_series(tmp_path / "100CANON", views, [gap_s * index for index in range(len(views))])
    found = survey([tmp_path], SILENT, as_one=False)
    assert [(burst.paths, why) for burst, why in found.skipped] == [(paths, f"seems to be a {kind}")] * bool(kind)
    assert [burst.paths for burst in found.bursts] == [paths] * (not kind) and not found.singles


def test_named_outright_it_merges_with_a_note(tmp_path, notes):
    shoot(tmp_path, 5, gap_s=6, size=(32, 32))
    assert enhance(tmp_path, tmp_path / "out", deblur=0, frames=1, progress=notes).status == "written"
    assert "time-lapse" in notes.text


def test_a_full_buffer_does_not_split_a_burst_but_a_pause_of_three_seconds_does(tmp_path):
    times = list(accumulate([0, 0.1, 0.1, 2, 1.1, 2.2, 3, 0.1, 0.1, 3, 0.1]))
    paths = write_series(tmp_path / "100CANON", sweep(1, len(times)), times)
    assert [each.paths for each in survey([tmp_path], SILENT, as_one=False).bursts] == [
        paths[:6],
        paths[6:9],
        paths[9:],
    ]


def test_a_saved_grouping_can_be_corrected_and_given_back(tmp_path):
    names = ["#1 é.dng", "[2].dng", "3.dng", "4.dng"]
    paths = [*shoot(tmp_path / "card/a", names), *shoot(tmp_path / "card/b", 1, start_s=99)]
    saved, options = tmp_path / "groups.txt", {"scale": 1, "dry_run": True}
    planned = statuses(tmp_path / "card", tmp_path, save_groups=saved, **options)
    assert statuses(saved, tmp_path, **options) == planned[:1] == [("planned", "a_x1.tif")]
    with pytest.raises(OutputError, match="already exists"):
        statuses(tmp_path / "card", tmp_path, save_groups=saved, **options)
    text = saved.read_text("utf-8").replace(f"# {paths[4]}", "[lone]\ncard/b/frame_0.dng")
    saved.write_text(text.replace("3.dng\n", "3.dng\n\n").replace("\n", "\r\n"), "utf-8-sig", newline="")
    outcomes = burstzoom.enhance(saved, tmp_path, **options)
    assert {each.path.stem: len(each.frames) for each in outcomes} == {"a_x1": 3, "4_x1": 1, "lone_x1": 1}
    for line, cause in [("[../up]", "line 1: ../up cannot"), ("absent.dng", "line 1: there is no"), ("", "no frames")]:
        saved.write_text(line)
        with pytest.raises(BurstError, match=cause):
            burstzoom.enhance(saved, tmp_path, **options)


def test_progress_counts_bursts_and_rises_over_the_whole_job(tmp_path):
    class Shares(burstzoom.Progress):
        def overall(self, *facts):
            seen.append(facts)

    seen = []
    for index in range(2):
        write_raw(tmp_path / f"card/{index}/a.dng", expose(mosaic(scene(index, (8, 8)))), {})
    statuses([tmp_path / "card/0", tmp_path / "card/1"], tmp_path, deblur=0, progress=Shares())
    assert (seen[0], seen[-1]) == ((1, 2, 0), (2, 2, pytest.approx(1)))
    assert all(before <= after for before, after in pairwise(seen))
