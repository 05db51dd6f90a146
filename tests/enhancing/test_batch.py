import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from shots import SIZE, enhance, shoot, statuses
from simulate import exif_tags, write_raw

from burstzoom.core.errors import BurstError, OutputError, SettingsError
from burstzoom.enhancing import burst, merge


def test_damaged_frames_are_named_left_out_and_reported(tmp_path, notes):
    paths = shoot(tmp_path, 5)
    paths[0].write_bytes(paths[0].read_bytes()[:5000])
    data = paths[2].read_bytes()
    paths[2].write_bytes(data[:6000] + bytes(6296) + data[12296:])
    outcome = enhance(tmp_path, tmp_path / "out/a.tif", report=True, progress=notes)
    report = json.loads((tmp_path / "out/a.json").read_text())
    assert "frame_0.dng" in notes.text and "frame_2.dng" in notes.text
    assert {frame["name"] for frame in report["frames"] if not frame["used"]} == {"frame_0.dng", "frame_2.dng"}
    assert sum(frame["share"] for frame in report["frames"]) == pytest.approx(1, abs=1e-4)
    assert report["reference"] in ("frame_1.dng", "frame_3.dng", "frame_4.dng")
    assert [frame["name"] for frame in report["frames"]][report["reference_number"] - 1] == outcome.reference.name
    assert 2.5 < outcome.effective_frames <= outcome.used == 3
    with Image.open(outcome.reports[1]) as sheet:
        assert np.asarray(sheet).std() > 10
    with pytest.raises(BurstError, match=r"reference.*frame_2\.dng"):
        enhance(tmp_path, tmp_path / "b.tif", reference="frame_2.dng")
    with pytest.raises(BurstError, match="No frame"):
        enhance([paths[0], paths[2]], tmp_path / "none/c.tif")
    assert not (tmp_path / "none").exists()


def test_one_bad_burst_does_not_stop_the_rest(tmp_path):
    for path in shoot(tmp_path / "card/a"):
        path.write_bytes(path.read_bytes()[:5000])
    for index in range(2):
        write_raw(tmp_path / f"card/b/{index}.dng", np.zeros(SIZE), exif_tags(50 + index / 10))
    shoot(tmp_path / "card/c", 2, start_s=100)
    assert statuses(tmp_path / "card", tmp_path / "out") == [("failed", ""), ("failed", ""), ("written", "c_x1.tif")]


def test_the_python_call_takes_every_burst_whatever_its_callers_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert enhance(shoot(tmp_path, 1), tmp_path, dry_run=True).status == "planned"


@pytest.mark.parametrize(
    ("fail", "advice"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "enough memory.*fewer frames"),
        (Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")), "GPU memory.*--device cpu"),
        (Mock(side_effect=RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")), "GPU memory.*--device cpu"),
    ],
)
def test_memory_that_runs_out_while_aligning_gets_advice(tmp_path, monkeypatch, fail, advice):
    monkeypatch.setattr("burstzoom.enhancing.merge.plan_merge", lambda *_, **__: fail())
    with pytest.raises(BurstError, match=advice):
        enhance(shoot(tmp_path, 1), tmp_path / "a.tif")


def test_a_dng_too_large_for_libraw_is_refused_with_the_scale_that_fits(tmp_path):
    path = write_raw(tmp_path / "a.dng", np.full((1000, 2000), 999), {})
    with pytest.raises(OutputError, match=r"largest scale that fits is 11\.53"):
        enhance(path, tmp_path / "out", format="dng", scale=12)
    assert enhance(path, tmp_path / "out", format="dng", scale=11.53, dry_run=True).size == (11530, 23060)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": float("nan")},
        {"crop": (0, 0, 0, 5)},
        {"format": "png"},
        {"color": "camera", "exposure": 1},
        {"device": "gpu"},
        {"reference": "absent.dng"},
        {"reference": 2},
        {"crop": ("25%", "25%", "half", "50%")},
        {"shadows": 1, "color": "linear"},
        {"denoise": 1.5},
    ],
)
def test_bad_settings_are_refused(tmp_path, options):
    with pytest.raises(SettingsError, match=f"--{next(iter(options))}"):
        enhance(shoot(tmp_path, 1), tmp_path / "a.tif", **options)


def test_the_next_burst_is_read_while_one_merges_if_both_fit(tmp_path, monkeypatch):
    for number, name in enumerate("ab"):
        shoot(tmp_path / "card" / name, 2, start_s=100 * number)
    events, reader, merged = [], burst.BurstReader, merge.merge
    monkeypatch.setattr(burst, "BurstReader", lambda *given: events.append("read") or reader(*given))
    monkeypatch.setattr(merge, "merge", lambda *given: events.append("merge") or merged(*given))
    assert statuses(tmp_path / "card", tmp_path / "out") == [("written", "a_x1.tif"), ("written", "b_x1.tif")]
    monkeypatch.setattr(burst, "bytes_on_disk", lambda headers: 1)
    statuses(tmp_path / "card", tmp_path / "again")
    assert " ".join(events) == "read read merge merge read merge read merge"
