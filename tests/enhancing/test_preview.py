import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from shots import LIGHT, SIZE, enhance, load, shoot
from simulate import RGGB, expose, mosaic, write_raw

from burstzoom.cli.main import commands
from burstzoom.core.geometry import Box
from burstzoom.core.progress import SILENT
from burstzoom.core.settings import EnhanceSettings
from burstzoom.data.synthetic import X_TRANS_ROWS
from burstzoom.enhancing.survey import survey
from burstzoom.enhancing.task import named_frames, settings_for
from burstzoom.render.thumbnail import thumbnail


def preview(*arguments):
    return CliRunner().invoke(commands, ["preview", *map(str, arguments)], catch_exceptions=False)


def test_a_sheet_replaces_only_a_sheet_and_is_never_taken_for_a_frame(tmp_path):
    paths, sheet = shoot(tmp_path / "b", 2), tmp_path / "b/b-preview.jpg"
    assert f"{sheet} (2 frames)" in preview(sheet.parent, "-o", sheet.parent).stdout
    whole = sheet.read_bytes()
    assert f"{sheet} (2 frames)" in preview(sheet.parent, "-o", sheet.parent, "--crop", "50%,0,25%,16").stdout
    assert sheet.read_bytes() != whole
    Image.new("RGB", (8, 8)).save(theirs := tmp_path / "theirs.jpg")
    assert "already exists" in preview(*paths, "-o", theirs).stderr
    assert "reaches outside" in preview(*paths, "-o", tmp_path / "new", "--crop", "90,0,9,9").stderr


@pytest.mark.parametrize("pattern", [RGGB, RGGB[::-1], X_TRANS_ROWS])
def test_a_thumbnail_shows_its_region_in_place(tmp_path, pattern):
    frame = load(write_raw(tmp_path / "a.dng", expose(mosaic(LIGHT, pattern)), {}, pattern))
    values = thumbnail(frame, Box(frame.view.x + 21, frame.view.y + 13, 40, 30), (30, 40))[0].permute(1, 2, 0).numpy()
    errors = {(y, x): abs(values - LIGHT[12 + y :, 20 + x :][:30, :40]).mean() for y, x in np.ndindex(3, 3)}
    assert min(errors, key=errors.get) == (1, 1) and errors[1, 1] < 0.015


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("1", "0003.dng"),
        ("3", "IMG_7.dng"),
        ("0003", "0003.dng"),
        ("img_7", "IMG_7.dng"),
        (4, "4.dng"),
        ("#4", "z.dng"),
    ],
)
def test_a_reference_is_a_name_before_it_is_a_number(tmp_path, given, meant):
    bursts = survey(shoot(tmp_path, ["0003.dng", "4.dng", "IMG_7.dng", "z.dng"]), SILENT, as_one=True).bursts
    (settings,) = settings_for(bursts, EnhanceSettings(reference=given))
    assert named_frames(bursts[0], settings.reference) == [tmp_path / meant]


def test_a_crop_in_percentages_ends_on_the_frames_edge(tmp_path):
    assert enhance(shoot(tmp_path, 1), tmp_path, crop=("25%", 4, "50%", "25%"), dry_run=True).size == (16, SIZE[1] // 2)
    assert EnhanceSettings(crop="50%,33.3%,50%,66.7%").crop_within((101, 99), "") == (50, 34, 49, 67)
