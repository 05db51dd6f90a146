"""Lossless codings of pieces of a picture, on all cores."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator

import imagecodecs
import numpy as np

from burstzoom.runtime.pool import Item, Result, bounded_map


def on_all_cores(work: Callable[[Item], Result], pieces: Iterable[Item]) -> Iterator[Result]:
    return bounded_map(work, pieces, os.cpu_count() or 1, ahead=0)


def in_rows_of(bands: Iterable[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    """The same pixels in bands of one height. Only the last may be lower."""
    rest: list[np.ndarray] = []
    for band in bands:
        while len(band):
            room = rows - sum(map(len, rest))
            rest, band = [*rest, band[:room]], band[room:]
            if len(rest[-1]) == room:
                yield np.concatenate(rest)
                rest = []
    if rest:
        yield np.concatenate(rest)


def deflate(data: np.ndarray, *, wbits: int = zlib.MAX_WBITS, flush: int = zlib.Z_FINISH) -> bytes:
    # Photographs of 16 bits hardly repeat themselves, so searching for matches costs much and saves nothing.
    deflater = zlib.compressobj(1, wbits=wbits, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    return deflater.compress(data.data) + deflater.flush(flush)


def deflate_differences(pixels: np.ndarray) -> bytes:
    """TIFF's predictor 2: each pixel less the one to its left."""
    differences = pixels.astype("<u2", order="C")
    np.subtract(pixels[:, 1:], pixels[:, :-1], out=differences[:, 1:])
    return deflate(differences)


def lossless_jpeg(pixels: np.ndarray) -> bytes:
    """With the first predictor, since darktable knows no other."""
    rgb = np.ascontiguousarray(pixels)
    return bytes(
        imagecodecs.jpeg8_encode(
            rgb, colorspace="RGB", outcolorspace="RGB", lossless=True, predictor=1, bitspersample=16
        )
    )
