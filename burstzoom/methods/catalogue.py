"""Every architecture, by method and preset. A configuration's defaults are the preset's sizes."""

from typing import Any

from burstzoom.methods.base import Method
from burstzoom.methods.burstm import PAPER, BurstM, BurstMConfig
from burstzoom.methods.lkr import Lkr, LkrConfig
from burstzoom.methods.lkr_paper import LkrPaper, LkrPaperConfig

ARCHITECTURES: dict[tuple[str, str], tuple[type[Method], Any]] = {
    ("lkr", "slim"): (Lkr, LkrConfig()),
    ("lkr", "paper"): (LkrPaper, LkrPaperConfig()),
    ("burstm", "slim"): (BurstM, BurstMConfig()),
    ("burstm", "paper"): (BurstM, PAPER),
}
