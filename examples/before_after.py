"""Make docs/before-after.jpg: one frame of examples/burst as LibRaw develops it, beside burstzoom's result."""

import tempfile
from pathlib import Path

import rawpy
from PIL import Image, ImageDraw, ImageFont

import burstzoom

ROOT, SCALE, REFERENCE = Path(__file__).parents[1], 3, "frame_00.dng"

with rawpy.imread(str(ROOT / "examples/burst" / REFERENCE)) as raw:
    developed = raw.postprocess(use_camera_wb=True, no_auto_bright=True, bright=2**0.15, gamma=(2.4, 12.92))
with tempfile.TemporaryDirectory() as folder:
    burstzoom.enhance(ROOT / "examples/burst", Path(folder, "after.png"), scale=SCALE, reference=REFERENCE)
    after = Image.open(Path(folder, "after.png")).convert("RGB")
before = Image.fromarray(developed).resize(after.size, Image.Resampling.LANCZOS)

sheet = Image.new("RGB", (2 * after.width + 8, after.height + 30), "white")
for left, picture, caption in ((0, before, "One frame, enlarged"), (after.width + 8, after, "burstzoom, 14 frames")):
    sheet.paste(picture, (left, 30))
    ImageDraw.Draw(sheet).text((left + 4, 5), caption, "black", ImageFont.load_default(18))
sheet.save(ROOT / "docs/before-after.jpg", quality=93, subsampling=0)
