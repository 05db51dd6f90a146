"""Drawn pictures: what photographs lack (text, fine lines), and all the training data when there are none."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIDE = 512
CANVAS = 2 * SIDE  # drawn larger, then shrunk, for smooth edges


def generate_picture(seed: int) -> np.ndarray:
    """Dead leaves, often with lines or text on top: (SIDE, SIDE, 3) uint8 sRGB."""
    rng = np.random.default_rng(seed)
    palette = rng.uniform(20, 235, (12, 1)) + rng.normal(0, rng.uniform(5, 60), (12, 3))

    def colour() -> tuple[int, ...]:
        return tuple((palette[rng.integers(len(palette))] + rng.normal(0, 12)).clip(0, 255).astype(int))

    picture = Image.new("RGB", (CANVAS, CANVAS), colour())
    draw, kind = ImageDraw.Draw(picture), seed % 3
    radii = rng.uniform(4, 16) / np.sqrt(rng.uniform(0.001, 1, 3000)) if kind == 0 else rng.uniform(60, 300, 30)
    for radius in radii:
        x, y = rng.uniform(0, CANVAS, 2)
        corners = int(rng.choice([3, 4, 4, 32]))
        draw.regular_polygon((x, y, radius), corners, rotation=rng.uniform(0, 360), fill=colour())
    if kind == 1:
        for _ in range(25):  # fences, wires and brickwork
            start, along, ink = rng.uniform(0, CANVAS, 2), rng.normal(0, 200, 2), colour()
            pitch = rng.uniform(10, 50)
            across, width = along[::-1] * (1, -1) * pitch / np.hypot(*along), int(rng.uniform(2, 0.6 * pitch))
            for index in range(rng.choice([1, 1, 6, 16])):
                draw.line([*(start + index * across), *(start + index * across + along)], ink, width)
    if kind == 2:
        y, letters = 0, list(string.ascii_letters + string.digits + " " * 12)
        while y < CANVAS:
            size = int(20 * 5 ** rng.random())
            ink = colour() if rng.random() < 0.4 else (int(rng.choice([15, 240])),) * 3
            draw.text((0, y), "".join(rng.choice(letters, 100)), ink, ImageFont.load_default(size))
            y += round(1.3 * size)
        picture = picture.rotate(rng.normal(0, 6), Image.Resampling.BICUBIC, fillcolor=colour())
    return _textured(picture, rng)


def generate_panes(seed: int) -> np.ndarray:
    """Windows, slats and screens: strong edges that follow the rows and columns, or nearly. They show the mosaic."""
    rng = np.random.default_rng(seed)

    def colour() -> tuple[int, ...]:
        return tuple((rng.choice([20, 60, 130, 250]) + rng.normal(0, rng.choice([5, 70]), 3)).clip(0, 255).astype(int))

    picture = Image.new("RGB", (CANVAS, CANVAS), colour())
    for _ in range(90):
        corner, size, ink = rng.uniform(-100, CANVAS, 2), 6 * 80 ** rng.random(2), colour()
        pitch = rng.uniform(1.3, 3) * size * (size == size.min())
        for index in range(rng.choice([1, 1, 5])):
            ImageDraw.Draw(picture).rectangle([*(corner + index * pitch), *(corner + index * pitch + size)], ink)
    picture = picture.rotate(rng.normal(0, rng.choice([0, 0.5, 3])), Image.Resampling.BICUBIC, fillcolor=colour())
    return _textured(picture, rng)


def _textured(picture: Image.Image, rng: np.random.Generator) -> np.ndarray:
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))).reduce(2), np.float32)
    for cells in (4, 32, 256):  # shading, mottle and grain
        field = Image.fromarray(rng.normal(1, 0.2 * rng.random() / cells**0.25, (cells, cells)).astype(np.float32))
        pixels *= np.asarray(field.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None]
    return pixels.clip(0, 255).astype(np.uint8)
