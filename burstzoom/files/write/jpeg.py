"""8-bit JPEG at high quality and full colour resolution."""

import io
from typing import BinaryIO

import numpy as np
from PIL import Image

from burstzoom.core.tags import encode_block
from burstzoom.files.write.picture import Picture

MAX_JPEG_SIDE_PX = 65500
MAX_JPEG_PIXELS = 10**9  # the encoder needs the whole picture in memory


def write_jpeg(file: BinaryIO, picture: Picture) -> None:
    image, top = Image.new("RGB", picture.size[::-1]), 0
    for band in picture.bands:
        image.paste(to_image(band), (0, top))
        top += len(band)
    exif = b"Exif\0\0" + encode_block(picture.tags(is_jpeg=True))
    encoded = io.BytesIO()  # given a real file, Pillow overlooks a write that a full disk cuts short
    image.save(encoded, "JPEG", quality=95, subsampling=0, exif=exif, icc_profile=picture.profile, xmp=picture.xmp)
    file.write(encoded.getbuffer())


def to_image(pixels: np.ndarray) -> Image.Image:
    """An 8-bit image from (height, width, 3) uint16."""
    return Image.fromarray(((np.minimum(pixels, 65535 - 128) + 128) // 257).astype(np.uint8))
