import unicodedata

import pytest
from PIL import Image
from shots import enhance, shoot

from burstzoom.core import exif
from burstzoom.core.errors import BurstError
from burstzoom.core.progress import SILENT
from burstzoom.core.tags import text
from burstzoom.enhancing import grouping
from burstzoom.enhancing.survey import survey


def numbered(numbers, suffix=".DNG"):
    return [f"IMG_{number:04}{suffix}" for number in numbers]


def grouped(*inputs):
    found = survey(inputs, SILENT, as_one=False)
    return sorted(burst.paths for burst in found.bursts), sorted(found.singles)


def test_a_card_gives_exactly_its_bursts(tmp_path):
    first, second, third = (tmp_path / "DCIM" / name for name in ("100CANON", "101CANON", "102CANON"))
    odd = tmp_path / unicodedata.normalize("NFD", "Été [2026] (copy)")
    other_body = {exif.MODEL: text("Another")}
    bursts = [
        shoot(first, numbered(range(9970, 9974)), seed=1, start_s=0),
        shoot(first, numbered(range(9974, 9977)), seed=1, start_s=3),  # the same scene, seconds later
        shoot(first, numbered(range(9977, 9980)), seed=2, start_s=4.4),
        shoot(first, numbered(range(9982, 9986)), seed=5, start_s=100, gap_s=31, exposure_s=30),
        shoot(first, numbered(range(9986, 9989)), seed=6, start_s=400, gap_s=17, exposure_s=8),  # with dark frames
        shoot(first, numbered(range(9989, 9992)), seed=7, start_s=600, gap_s=2.5),  # pressed by hand
        shoot(
            tmp_path / "DCIM",
            [f"100CANON/IMG_999{n}.DNG" for n in (8, 9)] + ["101CANON/IMG_0001.DNG"],
            seed=8,
            start_s=700,
        ),
        shoot(second, ["IMG_0002.dng", "img_0003.Dng", "IMG_0004.DNG"], seed=9, start_s=800),
        shoot(second, numbered(range(5, 8)), seed=10, start_s=800.05, tags=other_body),
        shoot(third, numbered([9998, 9999, 0, 1]), seed=11, start_s=None),
        shoot(third, numbered(range(3, 6)), seed=13, start_s=None),
        shoot(odd, [f"café [{n}].dng" for n in (8, 9, 10)], seed=14, start_s=0),
    ]
    singles = [
        *shoot(first, numbered([9980]), seed=3, start_s=6),
        *shoot(first, numbered([9981]), seed=4, start_s=8),
        *shoot(first, numbered([9992]), seed=7, start_s=660),
        *shoot(third, numbered([2]), seed=12, start_s=None),
    ]
    for path in bursts[0]:
        Image.new("RGB", (96, 64)).save(path.with_suffix(".JPG"))
        for name in (f"._{path.name}", f"{path.name}.xmp", f"{path.stem}.MOV"):
            path.with_name(name).write_bytes(b"\0\5\x16\7")
    shoot(tmp_path / ".Trashes", seed=15)
    assert grouped(tmp_path) == (sorted(bursts), sorted(singles))


def test_frames_in_quick_succession_are_grouped_by_their_headers_alone(tmp_path, monkeypatch):
    bursts = [shoot(tmp_path / "card" / name, start_s=start_s) for name, start_s in [("a", 0), ("b", 60)]]
    monkeypatch.delattr(grouping, "glimpse")
    assert grouped(tmp_path / "card") == (bursts, [])
    assert grouped(tmp_path / "card/a") == (bursts[:1], [])


@pytest.mark.parametrize("start_s", [0, None])
def test_a_folder_that_mostly_shows_one_scene_is_one_burst_whatever_its_times(tmp_path, start_s):
    paths = shoot(tmp_path, 6, start_s=start_s, gap_s=500)
    shoot(tmp_path, [paths[2].name], seed=1, start_s=start_s and 1000)
    found = survey([tmp_path], SILENT, as_one=False)
    assert [(burst.name, sorted(burst.paths)) for burst in found.bursts] == [(tmp_path.name, paths)]


def test_a_folder_with_two_scenes_is_two_bursts(tmp_path):
    bursts = [shoot(tmp_path, numbered(range(5)), gap_s=0), shoot(tmp_path, numbered([5, 6]), seed=1, gap_s=0)]
    assert grouped(tmp_path) == (bursts, [])


def test_folders_with_equal_times_are_not_mixed(tmp_path):
    bursts = [shoot(tmp_path / name) for name in "ab"]
    assert grouped(tmp_path) == (bursts, [])


def test_named_files_are_one_burst_without_repeats_or_sidecars(tmp_path):
    paths = [*shoot(tmp_path, ["a.dng"]), *shoot(tmp_path, ["b.dng"], seed=1, start_s=900)]
    extras = [tmp_path / name for name in ("a.xmp", "._a.dng", "a.jpg")]
    for extra in extras:
        extra.write_text("x")
    assert grouped(*paths, paths[0], *extras) == ([paths], [])


@pytest.mark.parametrize(
    ("name", "start", "advice"),
    [
        ("a.HEIC", b"\0\0\0\x18ftypheic", "HEIC.*TIFF"),
        ("a.jpg", b"\0\0\0\x18ftypmif1", "HEIC.*TIFF"),
        ("a.webp", b"RIFF\0\n\0\0WEBP", "WebP.*TIFF"),
        ("a.MOV", b"\0\0\0\x14ftypqt  ", "video.*PNG"),
        ("a.mp4", b"\0\0\0\x20ftypisom", "video.*PNG"),
    ],
)
def test_other_kinds_of_file_are_named_for_what_they_are(tmp_path, name, start, advice):
    (tmp_path / name).write_bytes(start + bytes(500))
    for given in (tmp_path / name, tmp_path):
        with pytest.raises(BurstError, match=f"{name}: is a {advice}"):
            enhance(given, tmp_path / "out")
