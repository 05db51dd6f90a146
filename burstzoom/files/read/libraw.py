"""Raw files through LibRaw."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import rawpy
import tifffile
from PIL import Image

from burstzoom.core.errors import FrameError
from burstzoom.core.exif import LENS_MODEL, Exif
from burstzoom.core.geometry import Box
from burstzoom.core.spaces import SRGB
from burstzoom.core.tags import text
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.makers import corrected
from burstzoom.files.read.sensor import COPY_AGAIN, Sensor, check_size

DEVELOP_FIRST = "Export the frames from a raw editor as 16-bit TIFF, and merge those."
_CONVERT = "convert it to an uncompressed DNG with Adobe DNG Converter."
_NO_DECODER = {
    ".nef": f"Nikon's High Efficiency compression has no open decoder. Set the camera to Lossless, or {_CONVERT}",
    ".gpr": f"GoPro's compression is not supported, so {_CONVERT}",
}


def read_layout(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored size of the picture and its orientation, without decoding it."""
    with _opened(path) as raw:
        sizes = raw.sizes
    check_size(path, sizes.raw_height, sizes.raw_width)
    view = _view(sizes)
    return (view.height, view.width), Orientation.from_flip(sizes.flip)


def read_preview(path: Path) -> Image.Image | None:
    """The camera's own small picture, if there is one."""
    with _opened(path) as raw:
        try:
            preview = raw.extract_thumb()
        except (rawpy.LibRawError, NotImplementedError):  # the second for H.265 and JPEG XL
            return None
    return Image.open(io.BytesIO(preview.data)) if isinstance(preview.data, bytes) else Image.fromarray(preview.data)


def read_stored(path: Path) -> np.ndarray:
    """All the linearised counts, margins included: (channels, height, width)."""
    with _opened(path) as raw:
        return _channels_first(raw.raw_image).copy()


def read_sensor(path: Path, exif: Exif) -> Sensor:
    if path.suffix.lower() == ".nef" and _holds_jpeg_xs(path):
        raise FrameError(f"{path}: {_NO_DECODER['.nef']}")
    with _opened(path) as raw:
        raw.unpack()
        sizes, view = raw.sizes, _view(raw.sizes)
        if raw.num_colors == 4 or (raw.num_colors == 3 and raw.color_desc != b"RGBG"):
            raise FrameError(f"{path}: comes from a four-colour sensor, which is not supported. {DEVELOP_FIRST}")
        if abs(sizes.pixel_aspect - 1) > 0.02 or sizes.top_margin + sizes.height > sizes.raw_height:
            raise FrameError(f"{path}: has oblong or diagonal pixels, which are not supported. {DEVELOP_FIRST}")
        counts = _channels_first(raw.raw_image_visible)[: raw.num_colors, view.rows, view.columns].copy()
        black_dn = np.array(raw.black_level_per_channel, float)
        pattern = None
        if (cell := raw.raw_pattern) is not None and raw.num_colors == 3:
            # Asked pixel by pixel: `raw_pattern` starts in the margin, where LibRaw makes up X-Trans colours.
            top, left = sizes.top_margin + view.y, sizes.left_margin + view.x
            indices = np.reshape([raw.raw_color(top + y, left + x) for y, x in np.ndindex(cell.shape)], cell.shape)
            pattern, black_dn = np.where(indices == 3, 1, indices), black_dn[indices][None]
        else:
            black_dn = black_dn[: len(counts), None, None]
        white_dn = raw.white_level
        limits_dn = [limit for limit in raw.camera_white_level_per_channel or [] if limit > white_dn / 2]
        balance = np.array(raw.camera_whitebalance[:3])
        clip_dn = min([white_dn, *limits_dn])
        maker_tags = {LENS_MODEL: text(raw.lens.model)} if raw.lens.model else {}
        sensor = Sensor(counts, pattern, black_dn, white_dn, clip_dn, balance, _from_xyz(raw), maker_tags)
        return corrected(sensor, raw.raw_image[sizes.top_margin :, : sizes.left_margin], path, exif)


def _holds_jpeg_xs(path: Path) -> bool:
    """That is High Efficiency. LibRaw looks for it in four models only, and decodes the others' as if lossless."""
    with suppress(Exception), tifffile.TiffFile(path) as file:  # a garbled file is left to LibRaw
        for page in [file.pages.first, *(file.pages.first.pages or ())]:
            for start in page.dataoffsets[:1]:
                file.filehandle.seek(start)
                if file.filehandle.read(4) == b"\xff\x10\xff\x50":
                    return True
    return False


@contextmanager
def _opened(path: Path) -> Iterator[rawpy.RawPy]:
    try:
        # By name LibRaw reads only what it needs, but it takes only UTF-8, and prints the name when data is bad.
        with rawpy.imread(str(path) if str(path).isprintable() else io.BytesIO(path.read_bytes())) as raw:
            try:
                yield raw
            except rawpy.LibRawFileUnsupportedError as error:
                cause = _NO_DECODER.get(path.suffix.lower(), f"its compression is not supported, so {_CONVERT}")
                raise FrameError(f"{path}: {cause}") from error
    except rawpy.LibRawFileUnsupportedError as error:
        raise FrameError(
            f"{path}: is damaged, or not a raw file that LibRaw knows. If other programs open it, {_CONVERT}"
        ) from error
    except rawpy.LibRawTooBigError as error:
        raise FrameError(f"{path}: claims more pixels than LibRaw can read.") from error
    except rawpy.LibRawError as error:
        raise FrameError(f"{path}: is damaged or cut short. {COPY_AGAIN}") from error


def _channels_first(counts: np.ndarray) -> np.ndarray:
    return counts[None] if counts.ndim == 2 else counts.transpose(2, 0, 1)[:3]


def _view(sizes: rawpy.ImageSizes) -> Box:
    """The default crop within the visible area."""
    x, y = max(0, sizes.crop_left_margin - sizes.left_margin), max(0, sizes.crop_top_margin - sizes.top_margin)
    width, height = min(sizes.crop_width, sizes.width - x), min(sizes.crop_height, sizes.height - y)
    return Box(x, y, width, height) if min(width, height) > 0 else Box(0, 0, sizes.width, sizes.height)


def _from_xyz(raw: rawpy.RawPy) -> np.ndarray | None:
    if raw.rgb_xyz_matrix.any():
        return raw.rgb_xyz_matrix[:3].astype(float)
    to_srgb = raw.color_matrix[:, :3] * raw.daylight_whitebalance[:3]
    return np.linalg.pinv(SRGB.to_xyz @ to_srgb) if to_srgb.any() else None
