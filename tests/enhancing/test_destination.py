import collections
import shutil

import pytest
import tifffile
from PIL import Image
from shots import SIZE, enhance, shoot, statuses

from burstzoom.core.errors import OutputError


def test_a_second_run_skips_only_the_same_frames_and_settings(tmp_path):
    card, other, out = tmp_path / "a/100CANON", tmp_path / "b/100CANON", tmp_path / "a/100CANON"
    shoot(card, ["IMG_0001.DNG", "IMG_0002.DNG"])
    shoot(other, ["IMG_0001.DNG", "IMG_0002.DNG"], seed=1)
    assert statuses(card, out) == [("written", "IMG_0001_x1.tif")]
    assert statuses(card, out, tile=64) == [("found", "IMG_0001_x1.tif")]
    assert statuses(card, out, scale=1.5, format="dng") == [("written", "IMG_0001_x1.5.dng")]
    assert statuses(other, out) == [("written", "IMG_0001_x1-2.tif")]
    assert statuses(card, out, exposure=1, dry_run=True) == [("planned", "IMG_0001_x1-3.tif")]
    assert statuses(other, out, exposure=1, overwrite=True, dry_run=True) == [("planned", "IMG_0001_x1-2.tif")]
    (out / "IMG_0001_x1.tif").unlink()
    assert statuses(other, out) == [("found", "IMG_0001_x1-2.tif")]


def test_files_are_replaced_only_on_request_and_inputs_never(tmp_path):
    paths = shoot(tmp_path / "in", 2)
    Image.new("RGB", (96, 64)).save(paths[0].with_suffix(".jpg"))
    (tmp_path / "a.tif").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        enhance(paths, tmp_path / "a.tif")
    assert (tmp_path / "a.tif").read_text() == "mine"
    assert tifffile.imread(enhance(paths, tmp_path / "a.tif", overwrite=True).path).shape == (*SIZE, 3)
    for inputs, output in [(paths, paths[1]), (tmp_path / "in", paths[0].with_suffix(".jpg"))]:
        with pytest.raises(OutputError, match="never replaced"):
            enhance(inputs, output, overwrite=True)


def test_output_that_the_disk_cannot_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(3_000_000))
    with pytest.raises(OutputError, match="3 MB free"):
        enhance(shoot(tmp_path), tmp_path / "out", scale=16)
