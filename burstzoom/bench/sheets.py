"""Comparison pictures, and saving them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from burstzoom.core.errors import OutputError
from burstzoom.data.case import Case
from burstzoom.files.write.atomic import whole_file
from burstzoom.imaging.colour import srgb_encode

LABEL_PX, GAP_PX, SMALLEST_PANEL_PX = 26, 4, 320


def draw_sheet(case: Case, pictures: Sequence[tuple[str, Tensor]]) -> Image.Image:
    """Labelled pictures (3, H, W) beside the truth: camera RGB with white balance, one gain and the sRGB curve."""
    truth = case.truth[0]
    balance = truth.new_tensor(case.frames[0].balance).view(3, 1, 1)
    gains = balance / (truth * balance).quantile(0.99).clamp(min=1e-3)
    zoom = -(-SMALLEST_PANEL_PX // truth.shape[2])
    width, height = zoom * truth.shape[2], zoom * truth.shape[1]
    sheet = Image.new("RGB", ((len(pictures) + 1) * (width + GAP_PX) - GAP_PX, height + LABEL_PX), "white")
    for index, (label, image) in enumerate([*pictures, ("truth", truth)]):
        pixels = (255 * srgb_encode((image * gains).clamp(0, 1))).round().byte().permute(1, 2, 0).numpy()
        left = index * (width + GAP_PX)
        sheet.paste(Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST), (left, LABEL_PX))
        ImageDraw.Draw(sheet).text((left + GAP_PX, LABEL_PX / 2), label, "black", ImageFont.load_default(14), "lm")
    return sheet


def check_free(path: Path, overwrite: bool) -> None:
    """`path` may lie in a new folder, but in no more than one."""
    if path.exists() and not (overwrite and path.is_file()):
        raise OutputError(f"{path} exists. Use --overwrite to replace it.")
    if not (path.parent if path.parent.exists() else path.parent.parent).is_dir():
        raise OutputError(f"Cannot write {path}: there is no folder {path.parent}.")


def save(image: Image.Image, path: Path, overwrite: bool) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {path.parent}: {error.strerror}.") from error
    with whole_file(path, overwrite=overwrite) as file:
        image.save(file, "PNG")
