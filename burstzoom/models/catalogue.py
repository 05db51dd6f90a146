"""Every architecture, by method and preset. A configuration's defaults are the preset's sizes."""

from dataclasses import asdict, replace
from typing import Any

from burstzoom.core.settings import LENS
from burstzoom.lens.network import LensConfig, LensNetworks
from burstzoom.methods.base import Network
from burstzoom.methods.burstm.format_1 import FORMAT_1_CONFIG, BurstMFormat1
from burstzoom.methods.burstm.paper import BurstMPaper, BurstMPaperConfig
from burstzoom.methods.burstm.slim import BurstM, BurstMConfig
from burstzoom.methods.lkr.paper import LkrPaper, LkrPaperConfig
from burstzoom.methods.lkr.slim import Lkr, LkrConfig

ARCHITECTURES: dict[tuple[str, str], tuple[type[Network], Any]] = {
    ("lkr", "slim"): (Lkr, LkrConfig()),
    ("lkr", "paper"): (LkrPaper, LkrPaperConfig()),
    (LENS, "slim"): (LensNetworks, LensConfig()),
    ("burstm", "slim"): (BurstM, BurstMConfig()),
    ("burstm", "paper"): (BurstMPaper, BurstMPaperConfig()),
}
FORMAT_1_ARCHITECTURES = ARCHITECTURES | {("burstm", "slim"): (BurstMFormat1, FORMAT_1_CONFIG)}


def resized(config: Any, width: float, depth: float) -> Any:
    """A slim configuration with so many times the channels, in steps of eight, and so many times the blocks."""

    def scaled(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(scaled(name, each) for each in value)
        if "width" in name:
            return 8 * max(1, round(value * width / 8))
        return max(1, round(value * depth)) if name.endswith(("blocks", "stages")) else value

    if width == depth == 1:
        return config
    return replace(config, **{name: scaled(name, each) for name, each in asdict(config).items()})
