import json
import shutil
from pathlib import Path

import pytest
from shots import enhance, shoot, statuses
from simulate import exif_tags

from burstzoom.core import exif
from burstzoom.core.settings import WEIGHTS_FOLDER
from burstzoom.core.tags import text
from burstzoom.enhancing import record
from burstzoom.files.read.exif import read_exif

ROOT = Path(__file__).parents[2]


def test_a_frame_that_was_copied_again_is_merged_again(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "_SAMPLE_BYTES", 64)  # as in a real frame, the damage lies between the samples
    path = shoot(tmp_path / "b", 2)[1]
    whole = path.read_bytes()
    path.write_bytes(whole[:1000] + bytes(4000) + whole[5000:])
    assert statuses(path.parent, tmp_path) == [("written", "b_x1.tif")]
    assert statuses(path.parent, tmp_path) == [("found", "b_x1.tif")]
    path.write_bytes(whole)
    assert statuses(path.parent, tmp_path, dry_run=True) == [("planned", "b_x1-2.tif")]
    assert statuses(path.parent, tmp_path, dry_run=True, overwrite=True) == [("planned", "b_x1.tif")]


@pytest.mark.parametrize(("changed", "status"), [("lkr", "planned"), ("lens", "planned"), ("burstm", "found")])
def test_new_shipped_weights_count_if_the_run_uses_them(tmp_path, monkeypatch, changed, status):
    monkeypatch.setattr(record, "WEIGHTS_FOLDER", shutil.copytree(WEIGHTS_FOLDER, tmp_path / "weights"))
    paths = shoot(tmp_path / "b", 1)
    enhance(paths, tmp_path)
    (tmp_path / f"weights/{changed}.safetensors").write_text("newer")
    assert enhance(paths, tmp_path, dry_run=True).status == status


def test_a_result_of_the_first_release_is_still_ours(tmp_path):
    folder = tmp_path / "b"
    folder.mkdir()
    for name in ("frame_00.dng", "frame_01.dng"):
        shutil.copy(ROOT / "examples/burst" / name, folder)
    shutil.copy(Path(__file__).with_name("released_0.1.0.png"), folder / "b_x1.png")
    assert record.read_record(folder / "b_x1.png").frames == ["frame_00.dng", "frame_01.dng"]
    options = {"format": "png", "crop": (0, 0, 4, 4), "dry_run": True}
    assert statuses(folder, folder, **options) == [("planned", "b_x1-2.png")]  # it does not say with which weights
    assert statuses(folder, folder, overwrite=True, **options) == [("planned", "b_x1.png")]


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.dng"])
def test_no_path_serial_number_or_owner_leaves_with_the_result(tmp_path, name):
    details = exif_tags()[exif.EXIF_DIRECTORY] | {code: text("private") for code in (42032, exif.SERIAL, 42037)}
    paths = shoot(tmp_path / "private", 3, tags={exif.EXIF_DIRECTORY: details, 315: text("Zoe")})
    paths[2].write_bytes(paths[2].read_bytes()[:5000])
    paths.append(paths[0].with_name("junk.jpg"))
    paths[3].write_text("junk")
    outcome = enhance(paths, tmp_path / name, reference=str(paths[1]), report=True)
    assert not any(b"private" in path.read_bytes() for path in [outcome.path, *outcome.reports])
    assert json.loads(outcome.reports[0].read_text())["settings"]["reference"] == "frame_1.dng"
    assert read_exif(outcome.path).text(315) == "Zoe" and read_exif(paths[0]).text(exif.SERIAL) == "private"
