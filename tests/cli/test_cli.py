import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from shots import shoot

from burstzoom.cli.main import commands

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments):
    return CliRunner().invoke(commands, ["enhance", *map(str, arguments)], catch_exceptions=False)


def test_help_and_dry_run_leave_torch_unloaded(tmp_path):
    for arguments, expected in [(["--help"], "GPS"), ([EXAMPLES / "burst", "--dry-run"], "burst_x2.tif")]:
        call = [sys.executable, "-X", "importtime", "-m", "burstzoom", "enhance", *arguments]
        done = subprocess.run(call, capture_output=True, text=True, check=True, cwd=tmp_path)
        assert expected in done.stdout and " torch\n" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_nothing_is_imported_before_ctrl_c_can_be_answered():
    script = (
        "import sys; before = set(sys.modules); import burstzoom.__main__; print(sorted(set(sys.modules) - before))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "['burstzoom', 'burstzoom.__main__']"


def test_a_cards_table_fits_80_columns_with_single_shots_on_one_line(tmp_path):
    folder = tmp_path / "DCIM/100CANON"
    for index, count in enumerate([3, 1, 2, 1]):
        shoot(folder, [f"IMG_00{index}{n}.DNG" for n in range(count)], seed=index, start_s=100 * index)
    lines = run(tmp_path, "--dry-run", "--min-frames", 3).stdout.splitlines()[1:]
    assert max(map(len, lines)) <= 80 and "2 single shots: IMG_0010.DNG, IMG_0030.DNG" in lines
    assert lines[1].endswith("IMG_0000_x2.tif") and lines[2].endswith("skipped: fewer than 3 frames")


def test_the_example_gives_one_plain_line_with_the_path(tmp_path):
    result = run(EXAMPLES / "burst", "--scale", 2.5, "--crop", "10,20,41,30", "-o", tmp_path)
    (line,) = result.stdout.splitlines()
    assert result.exit_code == 0 and str(tmp_path / "burst_x2.5.tif") in line and "\x1b" not in result.output
    assert tifffile.imread(tmp_path / "burst_x2.5.tif").shape == (75, 102, 3)


def test_the_example_is_what_its_script_makes(tmp_path):
    runpy.run_path(str(EXAMPLES / "make_burst.py"))["main"](tmp_path)
    made, kept = (tifffile.imread(folder / "frame_13.dng") for folder in (tmp_path, EXAMPLES / "burst"))
    np.testing.assert_allclose(made, kept, atol=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("empty", "empty: no frames"),
        ("absent", "absent: there is no such"),
        ("mixed -o a.tif", "is 96×64 and"),
        ("singles", "only 2 single shots"),
        ("burst --scale 100", "--scale must be from 1 to 16"),
        ("burst --crop 90,0,10,10", "96×64 when upright"),
        ("burst --crop 1,2", "four whole numbers"),
        ("burst -o burst/frame_0.dng/x/a.tif", "Cannot write in"),
        ("burst -o pic.webp", "and not .webp"),
        ("burst --weights burst/frame_0.dng", "frame_0.dng"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    for name, size, seed in [("burst", None, 0), ("mixed", (48, 64), 0), ("singles", (64, 96), 1)]:
        shoot(Path(name), 1)
        if size:
            shoot(Path(name), ["other.dng"], size=size, seed=seed, start_s=99)
    before = sorted(tmp_path.rglob("*"))
    result = run(*arguments.split())
    assert result.exit_code != 0 and cause in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_the_table_and_the_status_say_what_failed(tmp_path):
    shoot(tmp_path / "[bold]good", 2)
    (tmp_path / "bad").mkdir()
    for name in ("1.nef", "2.nef"):
        (tmp_path / "bad" / name).write_bytes(b"")
    result = run(tmp_path, "--scale", 1, "-o", tmp_path / "out")
    assert result.exit_code == 1 and "1.nef: is empty" in result.stderr
    assert "[bold]good_x1.tif" in result.stdout and "1 written, 1 failed." in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid such names")
def test_names_with_escapes_and_broken_encoding_stay_text(tmp_path):
    shoot(tmp_path / "in\x1b[2J\udce9", ["a\x1b]0;x\x07\udce9.nef", "b.nef"])
    result = run(tmp_path, "--scale", 1, "--report", "-o", tmp_path / "out")
    assert result.exit_code == 0 and "\x1b" not in result.output and "in\\x1b[2J" in result.output


def test_processes_under_torchrun_share_the_bursts(tmp_path, monkeypatch):
    for index in range(3):
        shoot(tmp_path / f"card/10{index}CANON", 2, seed=index, start_s=100 * index)
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank, names in [("1", {"frame_0_x1-2"}), ("0", {"frame_0_x1", "frame_0_x1-2", "frame_0_x1-3"})]:
        monkeypatch.setenv("RANK", rank)
        assert run(tmp_path / "card", "--scale", 1, "-o", tmp_path / "out").exit_code == 0
        assert {path.stem for path in (tmp_path / "out").iterdir()} == names


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "awaited"), [("SIGINT", "out"), ("SIGHUP", "out/*.partial")])
def test_a_signal_early_or_late_leaves_nothing_behind(tmp_path, name, awaited):
    paths, number = shoot(tmp_path, 2, size=(400, 600)), getattr(signal, name)
    call = [sys.executable, "-m", "burstzoom", "enhance", *paths, "--scale", "8", "-o", tmp_path / "out"]
    with subprocess.Popen(
        call, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        for _ in range(2):  # the folder's probe is a partial file too, but a short-lived one
            time.sleep(0.1)
            while process.poll() is None and not list(tmp_path.glob(awaited)):
                time.sleep(0.005)
        process.send_signal(number)
        assert process.communicate()[1].endswith("Interrupted.\n")
    assert process.returncode == 130 and sorted(tmp_path.iterdir()) == paths


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_closed_pipe_does_not_stop_a_batch_and_a_full_one_is_named(tmp_path):
    for index in range(2):
        shoot(tmp_path / f"card/{index}", 2, seed=index, start_s=100 * index)
    call = [sys.executable, "-m", "burstzoom", "enhance", tmp_path / "card", "--scale", "1", "-o", tmp_path / "out"]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, Path("/dev/full").open("w") as full:
        assert subprocess.run(call, stdout=closed, stderr=closed).returncode == 0
        done = subprocess.run(call, stdout=full, stderr=subprocess.PIPE, text=True)
    assert len(list((tmp_path / "out").iterdir())) == 2
    assert (done.returncode, done.stderr) == (1, "Error: Cannot write to standard output: No space left on device.\n")
