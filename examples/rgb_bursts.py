"""How far `enhance` leads an aligned average at ×2, on bursts of TIFF and JPEG files made from photographs.

python examples/rgb_bursts.py PHOTOGRAPH...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rawpy
import tifffile
import torch
from PIL import Image
from simulate import exif_tags, expose, mosaic, to_camera, view, write_raw

import burstzoom
from burstzoom.bench.baselines import average
from burstzoom.files.read.frame import read_frame
from burstzoom.files.read.header import read_header
from burstzoom.imaging.colour import srgb_decode, srgb_encode
from burstzoom.imaging.metrics import psnr_db, trim
from burstzoom.imaging.resample import Grid
from burstzoom.plan.planner import plan_merge

FRAMES, SIDE_PX, SHRINK, BORDER_PX = 14, 112, 4, 16
SHOT, BRIGHTNESS = 2e-4, 0.8


def lead_db(picture: np.ndarray, suffix: str, demosaicked: bool, folder: Path) -> float:
    """On the sRGB curve. `picture` is (H, W, 3) uint8, and `folder` is empty."""
    random, size = np.random.default_rng(0), (SIDE_PX, SIDE_PX)
    scene = BRIGHTNESS * srgb_decode(torch.from_numpy(picture / 255)).numpy()
    seen = BRIGHTNESS * to_camera(picture) if demosaicked else scene
    paths = [folder / f"{index:02}{suffix}" for index in range(FRAMES)]
    for moved, path in zip([0] + [1] * FRAMES, paths):
        light = view(seen, size, SHRINK, moved * random.uniform(-3, 3, 2), moved * random.uniform(-0.4, 0.4))
        if demosaicked:
            _save(_develop(expose(mosaic(light), random, SHOT), folder / "raw.dng"), path)
        else:
            _save(light + np.sqrt(SHOT * (light.clip(0) + 0.005)) * random.standard_normal(light.shape), path)

    burstzoom.enhance(paths, folder / "result.tif", reference=paths[0].name, color="camera", device="cpu")
    merged = torch.from_numpy(tifffile.imread(folder / "result.tif") / 65535).permute(2, 0, 1)
    frames = [read_frame(header, header.orientation) for header in map(read_header, paths)]
    averaged = average(plan_merge(frames, reference=0, device=torch.device("cpu")), Grid.covering(*size, 2))
    truth = torch.from_numpy(view(scene, (2 * SIDE_PX, 2 * SIDE_PX), SHRINK // 2, (0, 0), 0)).permute(2, 0, 1)
    shown = trim(srgb_encode(torch.stack([merged, averaged, truth]).clamp(0, 1)), BORDER_PX)
    ours, theirs = psnr_db(shown[:2], shown[2:], torch.ones_like(shown[2:, :1]))
    return float(ours - theirs)


def _develop(counts: np.ndarray, path: Path) -> np.ndarray:
    """Linear sRGB by LibRaw's AHD."""
    with rawpy.imread(str(write_raw(path, counts, exif_tags()))) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        return raw.postprocess(gamma=(1, 1), output_bps=16, **options) / 65535


def _save(linear: np.ndarray, path: Path) -> None:
    display = srgb_encode(torch.from_numpy(linear.clip(0, 1))).numpy()
    if path.suffix == ".tif":
        tifffile.imwrite(path, (65535 * display).round().astype(np.uint16), photometric="rgb")
    else:
        Image.fromarray((255 * display).round().astype(np.uint8)).save(path, quality=95, subsampling="4:2:2")


def main(paths: list[str]) -> None:
    for demosaicked in (False, True):
        for suffix in (".tif", ".jpg"):
            leads = []
            for path in paths:
                with tempfile.TemporaryDirectory() as folder:
                    picture = np.asarray(Image.open(path).convert("RGB"))
                    leads.append(lead_db(picture, suffix, demosaicked, Path(folder)))
            kind = "demosaicked" if demosaicked else "full colour"
            print(f"{kind} {suffix}: leads by {np.mean(leads):.2f} dB, and at least by {min(leads):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
