"""Rectangles and sizes.

Pixel `i` covers `[i, i + 1)`, so its centre is `i + 0.5`. Points and flows are `(x, y)`; sizes are `(height, width)`.
"""

from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def rows(self) -> slice:
        return slice(self.y, self.y + self.height)

    @property
    def columns(self) -> slice:
        return slice(self.x, self.x + self.width)

    def scaled_size(self, scale: float) -> tuple[int, int]:
        """The height and width of the picture that covers this box at `scale`."""
        return max(1, round(scale * self.height)), max(1, round(scale * self.width))
