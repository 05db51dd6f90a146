"""The RGB spaces that pictures are written in."""

from dataclasses import dataclass

import numpy as np

Chromaticity = tuple[float, float]
D50, D65 = (0.3457, 0.3585), (0.3127, 0.3290)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def xy_to_xyz(x: float, y: float) -> np.ndarray:
    return np.array([x, y, 1 - x - y]) / y


@dataclass(frozen=True)
class Space:
    name: str
    primaries: tuple[Chromaticity, Chromaticity, Chromaticity]
    white: Chromaticity
    gamma: float | None  # None for the sRGB curve

    @property
    def to_xyz(self) -> np.ndarray:
        """Linear values to XYZ, adapted so that white is D65: (3, 3)."""
        white = xy_to_xyz(*self.white)
        primaries = np.stack([xy_to_xyz(*primary) for primary in self.primaries], 1)
        cone_gains = (_BRADFORD @ xy_to_xyz(*D65)) / (_BRADFORD @ white)
        adapt = np.linalg.inv(_BRADFORD) @ np.diag(cone_gains) @ _BRADFORD
        return adapt @ (primaries * np.linalg.solve(primaries, white))


SRGB = Space("sRGB", ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)), D65, None)
SPACES = {
    "srgb": SRGB,
    "adobe-rgb": Space("Compatible with Adobe RGB (1998)", ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), D65, 563 / 256),
    "prophoto": Space("ProPhoto RGB", ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)), D50, 1.8),
    "linear": Space("Linear Rec. 2020", ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), D65, 1.0),
}
