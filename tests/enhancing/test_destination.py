import collections
import json
import shutil
import subprocess

import pytest
import tifffile
from PIL import Image
from shots import SIZE, enhance, exiftool, shoot, statuses

import burstzoom
from burstzoom.core.errors import OutputError
from burstzoom.enhancing.record import read_record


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


def test_overwrite_in_a_folder_spares_all_but_its_own_result_under_its_own_name(tmp_path):
    burst, out = shoot(tmp_path / "b", 1)[0].parent, tmp_path / "out"
    first = enhance(burst, out).path
    for name in ("b_x1.5.tif", "b_x1-print.tif", "b_x1-7.tif"):
        shutil.copy(first, out / name)
    first.write_text("another program's")
    (out / "b_x1-2.json").write_text('{"result": "b_x1-2.tif"}')
    before = {path: path.read_bytes() for path in out.iterdir()}
    for exposure in (1, 2):
        outcome = enhance(burst, out, overwrite=True, report=True, exposure=exposure)
        assert outcome.path.name == "b_x1-3.tif" and read_record(outcome.path).settings["exposure"] == exposure
    assert all(path.read_bytes() == data for path, data in before.items())


@pytest.mark.parametrize(
    ("format", "editor"),
    [("jpeg", "pillow"), ("png", "pillow"), *((each, "exiftool") for each in ("tiff", "png", "dng", "jpeg"))],
)
def test_overwrite_spares_a_result_that_an_editor_saved_with_our_tags(tmp_path, format, editor):
    paths = shoot(tmp_path / "b", 1)
    result = enhance(paths, tmp_path, format=format).path
    assert enhance(paths, tmp_path, format=format, overwrite=True, dry_run=True).path == result
    if editor == "pillow":
        with Image.open(result) as image:
            image.rotate(180).save(result, exif=image.info["exif"], icc_profile=image.info["icc_profile"])
    else:
        exiftool(result)
        subprocess.run(["exiftool", "-quiet", "-overwrite_original", "-XMP:Rating=5", result], check=True)
    assert read_record(result)
    assert enhance(paths, tmp_path, format=format, overwrite=True, dry_run=True).path != result


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_runs_at_once_both_keep_their_results(tmp_path, overwrite):
    paths, options = shoot(tmp_path / "b", 1), {"overwrite": overwrite, "report": True}

    class OtherRun(burstzoom.Progress):
        outcome = None

        def advance(self, step, done, total):
            if step == "Reading" and not self.outcome:
                self.outcome = enhance(paths, tmp_path, exposure=1, **options)

    other = OtherRun()
    ours = enhance(paths, tmp_path, progress=other, **options)
    for outcome, name, exposure in [(other.outcome, "frame_0_x1.tif", 1), (ours, "frame_0_x1-2.tif", 0)]:
        report = json.loads(outcome.reports[0].read_text())
        assert outcome.path.name == report["result"] == name
        assert read_record(outcome.path).settings["exposure"] == report["settings"]["exposure"] == exposure
