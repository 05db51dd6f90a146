"""The options of `train`. What is left as None comes from the preset's recipe."""

from dataclasses import dataclass
from pathlib import Path

from burstzoom.core.errors import SettingsError
from burstzoom.core.settings import LENS, EnhanceSettings

DATASETS = ("synthetic", "syntheticburst", "burstsr")
PRESETS = ("slim", "paper")
WARPINGS = ("fourier", "bilinear")
SHIPPED = "shipped"  # as --init, the weights that come with burstzoom


@dataclass(frozen=True)
class TrainSettings:
    dataset: str = "synthetic"
    data: Path | None = None
    method: str = "lkr"
    preset: str | None = None  # that of `init`, or else slim
    warping: str | None = None
    width: float | None = None  # times the preset's channels
    depth: float | None = None  # times its blocks
    steps: int | None = None
    minutes: float | None = None
    batch: int | None = None  # bursts per step and process
    patch: int | None = None  # the side of a burst, in sensor pixels
    rate: float | None = None
    init: str | None = None
    seed: int = 0
    device: str = "auto"
    save_seconds: float = 120  # between validations, each of which saves the weights and a checkpoint
    resume: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        EnhanceSettings(device=self.device)
        if self.steps is not None and self.minutes is not None:
            raise SettingsError("Give --steps or --minutes, not both.")
        for option in ("steps", "minutes", "batch", "rate"):
            value = getattr(self, option)
            if value is not None and not 0 < value < float("inf"):
                raise SettingsError(f"--{option} must be above 0, not {value}.")
        if not 0 <= self.seed < 2**32:
            raise SettingsError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.patch is not None and (self.patch % 4 or not 16 <= self.patch <= 512):
            raise SettingsError(f"--patch must be a multiple of 4 from 16 to 512, not {self.patch}.")
        if self.warping and (self.method != "burstm" or self.init):
            raise SettingsError("--warping chooses the layers of a new BurstM: it needs --method burstm and no --init.")
        for option in ("width", "depth"):
            if (value := getattr(self, option)) is not None and not 0.25 <= value <= 8:
                raise SettingsError(f"--{option} must be from 0.25 to 8, not {value}.")
            if value and (self.init or self.preset == "paper"):
                raise SettingsError(f"--{option} sizes a new slim network, so not with --init or --preset paper.")
        if self.method == LENS and (self.dataset != "synthetic" or self.preset == "paper"):
            raise SettingsError(
                "--method lens needs our own camera model, --dataset synthetic, and has no paper preset."
            )
        if self.dataset == "burstsr" and self.data is None:
            raise SettingsError("--dataset burstsr needs --data, the folder that holds BurstSR's train and val.")
