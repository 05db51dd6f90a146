"""Line charts, drawn with Pillow."""

import math
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 720, 400
LEFT, TOP, RIGHT, BOTTOM = 80, 40, WIDTH - 30, HEIGHT - 50
INKS = ("#1f6fb4", "#d9661f", "#2a9d4f", "#8a4fb0", "#777777", "#c2334d", "#1b9aa0")

Points = Sequence[tuple[float, float]]


def line_chart(title: str, x_label: str, lines: Mapping[str, Points]) -> Image.Image:
    lines = {name: [point for point in points if math.isfinite(point[1])] for name, points in lines.items()}
    xs, ys = zip(*([point for points in lines.values() for point in points] or [(0, 0)]))
    x_ticks, y_ticks = _ticks(min(xs), max(xs)), _ticks(min(ys), max(ys))

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = ((value - ticks[0]) / (ticks[-1] - ticks[0]) for value, ticks in ((x, x_ticks), (y, y_ticks)))
        return LEFT + across * (RIGHT - LEFT), BOTTOM - up * (BOTTOM - TOP)

    font = ImageFont.load_default(14)
    legend = max((math.ceil(font.getlength(name)) + 10 for name in lines if name), default=0)
    chart = Image.new("RGB", (WIDTH + legend, HEIGHT), "white")
    draw = ImageDraw.Draw(chart)
    draw.text((LEFT, TOP / 2), title, "black", font, "lm")
    draw.text(((LEFT + RIGHT) / 2, HEIGHT - 14), x_label, "black", font, "mm")
    for x in x_ticks:
        draw.text((place(x, 0)[0], BOTTOM + 6), f"{x:g}", "black", font, "mt")
    for y in y_ticks:
        draw.line([place(x_ticks[0], y), place(x_ticks[-1], y)], "#dddddd")
        draw.text((LEFT - 8, place(0, y)[1]), f"{y:g}", "black", font, "rm")
    for index, (name, points) in enumerate(lines.items()):
        ink, placed = INKS[index % len(INKS)], [place(*point) for point in points]
        if len(placed) > 1:
            draw.line(placed, ink, 2)
        for point in placed:
            draw.circle(point, 3, ink)
        draw.text((RIGHT + 30, TOP + 20 * index), name, ink, font, "lm")
    return chart


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range."""
    span = (high - low) or abs(high) or 1
    step = next(
        each for each in (m * 10 ** math.floor(math.log10(span / 6)) for m in (1, 2, 5, 10)) if each >= span / 6
    )
    first = math.floor(low / step)
    return [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]
