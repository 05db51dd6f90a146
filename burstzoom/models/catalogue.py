"""Every architecture, by method and preset. A configuration's defaults are the preset's sizes."""

from typing import Any

from burstzoom.core.settings import LENS
from burstzoom.lens.network import LensConfig, LensNetworks
from burstzoom.methods.base import Network
from burstzoom.methods.burstm.network import PAPER, BurstM, BurstMConfig
from burstzoom.methods.lkr.paper import LkrPaper, LkrPaperConfig
from burstzoom.methods.lkr.slim import Lkr, LkrConfig

ARCHITECTURES: dict[tuple[str, str], tuple[type[Network], Any]] = {
    ("lkr", "slim"): (Lkr, LkrConfig()),
    ("lkr", "paper"): (LkrPaper, LkrPaperConfig()),
    (LENS, "slim"): (LensNetworks, LensConfig()),
    ("burstm", "slim"): (BurstM, BurstMConfig()),
    ("burstm", "paper"): (BurstM, PAPER),
}
