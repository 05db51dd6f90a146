import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from burstzoom.core.settings import METHODS

ROOT = Path(__file__).parents[1]


def test_the_wheel_enhances_a_burst_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert all(archive.getinfo(f"burstzoom/weights/{each}.safetensors").file_size < 10e6 for each in METHODS)
        archive.extractall(tmp_path / "site")
    script = (
        "import sys, burstzoom; from burstzoom.models.weights_file import shipped_path; print(shipped_path('lkr'));"
        "burstzoom.enhance(sys.argv[1], 'out.tif', scale=1, crop=(0, 0, 64, 64))"
    )
    call, environment = [sys.executable, "-c", script, ROOT / "examples/burst"], {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(call, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip()).is_relative_to(tmp_path) and (tmp_path / "out.tif").exists()
