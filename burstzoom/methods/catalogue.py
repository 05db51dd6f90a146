"""Every architecture, by method and preset. A configuration's defaults are the preset's sizes."""

from typing import Any

from burstzoom.methods.base import Method
from burstzoom.methods.burstm.network import PAPER, BurstM, BurstMConfig
from burstzoom.methods.lkr.paper import LkrPaper, LkrPaperConfig
from burstzoom.methods.lkr.slim import Lkr, LkrConfig

ARCHITECTURES: dict[tuple[str, str], tuple[type[Method], Any]] = {
    ("lkr", "slim"): (Lkr, LkrConfig()),
    ("lkr", "paper"): (LkrPaper, LkrPaperConfig()),
    ("burstm", "slim"): (BurstM, BurstMConfig()),
    ("burstm", "paper"): (BurstM, PAPER),
}
