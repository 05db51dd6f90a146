"""Linear DNG: unbalanced camera RGB with the colour data as tags, so that an editor still treats it as raw."""

import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from burstzoom.core.exif import MAKE, MODEL
from burstzoom.core.frame import Frame
from burstzoom.core.tags import BYTE, SRATIONAL, UNDEFINED, Directory, Tag, longs, rationals, shorts, text
from burstzoom.files.read import dng
from burstzoom.files.write.compression import in_rows_of, lossless_jpeg, on_all_cores
from burstzoom.files.write.jpeg import to_image
from burstzoom.files.write.picture import Picture
from burstzoom.files.write.tiff import layout_tags, main_tags, write_directory, write_pieces, write_strips

# What LibRaw opens: it takes 8 bytes for each pixel, in a buffer of less than 2 GiB.
MIN_DNG_SIDE_PX, MAX_DNG_SIDE_PX, MAX_DNG_PIXELS = 22, 64000, 266_000_000
_PREVIEW_PX, _TILE_PX = 1024, 256
_YCBCR = 6


def write_dng(
    file: BinaryIO,
    picture: Picture,
    reference: Frame,
    baseline_stops: float,
    opcodes: bytes,
    develop: Callable[[np.ndarray], np.ndarray],
) -> None:
    """`develop` turns (height, width, 3) of the picture's values into sRGB, for the preview."""
    samples: list[np.ndarray] = []
    sampled = replace(picture, bands=_sampling(picture, samples))
    raw = _write_tiles(file, sampled) if picture.compress else write_strips(file, sampled, dng.LINEAR_RAW)
    # Black is 0 because darktable's decoder ignores the BlackLevel of a picture with three planes.
    raw |= {254: longs(0), dng.BLACK: longs(0, 0, 0), dng.WHITE: longs(*[65535] * 3)}
    if opcodes:
        raw[dng.OPCODES_3] = Tag(UNDEFINED, opcodes)
    camera = reference.camera
    main = main_tags(picture) | _write_preview(file, develop(np.concatenate(samples)))
    main |= {
        330: raw,
        dng.VERSION: Tag(BYTE, (1, 4, 0, 0)),
        dng.BACKWARD_VERSION: Tag(BYTE, (1, 3 if opcodes else 1, 0, 0)),
        dng.UNIQUE_MODEL: text(unique_model(camera.exif.text(MAKE), camera.exif.text(MODEL))),
        dng.NEUTRAL: rationals(1 / gain for gain in reference.balance),
        dng.BASELINE_EXPOSURE: rationals([baseline_stops], SRATIONAL),
    }
    main.update(
        camera.dng_colour or {dng.MATRIX_1: rationals(camera.from_xyz.flat, SRATIONAL), dng.ILLUMINANT_1: shorts(21)}
    )
    write_directory(file, main)


def unique_model(make: str, model: str) -> str:
    """The name by which editors look up a profile: the brand, once and without its company's form, and the model."""
    brand = re.sub(r"(?i)[ ,]+(corp|co\b|company|imaging|optical|camera|inc\b).*", "", make)
    model = re.sub(r"(?<=\d)Mark(?=I)", " Mark ", re.sub(r"(?<=EOS R\d)m2$", " Mark II", model))
    is_branded = model.upper().startswith((f"{brand.upper()} ", "PENTAX ", "KODAK "))
    name = (model if is_branded else f"{brand} {model}").strip() or "Unknown camera"
    return re.sub("^(NIKON|SONY|FUJIFILM|OLYMPUS|PENTAX|KODAK|SAMSUNG)", lambda found: found[0].title(), name)


def _write_tiles(file: BinaryIO, picture: Picture) -> Directory:
    """Lossless JPEG. All tiles are whole, so they are sized to reach little beyond the picture."""
    counts = (max(2, math.ceil(side / _TILE_PX)) for side in picture.size)  # LibRaw garbles a tile wider than the whole
    down, across = (16 * math.ceil(side / count / 16) for side, count in zip(picture.size, counts))

    def encode(tile: np.ndarray) -> bytes:
        return lossless_jpeg(np.pad(tile, ((0, down - len(tile)), (0, across - tile.shape[1]), (0, 0)), "edge"))

    lefts = range(0, picture.size[1], across)
    tiles = (row[:, left : left + across] for row in in_rows_of(picture.bands, down) for left in lefts)
    starts, lengths = write_pieces(file, on_all_cores(encode, tiles))
    tags: Directory = {259: shorts(7), 322: longs(across), 323: longs(down), 324: longs(*starts), 325: longs(*lengths)}
    return layout_tags(picture.size, 16, dng.LINEAR_RAW) | tags


def _sampling(picture: Picture, samples: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Pass the bands on, keeping a grid of their pixels in `samples`."""
    step, top = max(1, max(picture.size) // _PREVIEW_PX), 0
    for band in picture.bands:
        samples.append(band[-top % step :: step, ::step].copy())
        top += len(band)
        yield band


def _write_preview(file: BinaryIO, srgb: np.ndarray) -> Directory:
    image, encoded = to_image(srgb), io.BytesIO()
    image.thumbnail((_PREVIEW_PX, _PREVIEW_PX))
    image.save(encoded, "JPEG", quality=85, subsampling=0)
    at = file.tell()
    length = file.write(encoded.getbuffer())
    return layout_tags((image.height, image.width), 8, _YCBCR) | {
        254: longs(1),
        259: shorts(7),
        273: longs(at),
        278: longs(image.height),
        279: longs(length),
        529: rationals([0.299, 0.587, 0.114]),
        530: shorts(1, 1),
        531: shorts(1),
        532: rationals([0, 255, 128, 255, 128, 255]),
        50970: longs(2),  # the preview is sRGB
    }
