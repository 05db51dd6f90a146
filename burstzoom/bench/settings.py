"""The options of `bench`."""

from dataclasses import dataclass
from pathlib import Path

from burstzoom.core.errors import SettingsError
from burstzoom.core.settings import MAX_SCALE, MAX_USEFUL_SCALE, EnhanceSettings

DATASETS = ("synthetic", "lens", "syntheticburst", "syntheticburst-val", "burstsr", "burst", "large")
FRAMES, MOST_FRAMES = 14, 100
LARGE_SIZE, LARGE_FRAMES = (3000, 4000), 20
_SCALES = {"syntheticburst": (2, 3, 4), "syntheticburst-val": (4,), "burstsr": (4,)}  # the last is the default


@dataclass(frozen=True)
class BenchSettings:
    dataset: str = "synthetic"
    data: Path | None = None
    method: str | None = None  # by default all of them
    weights: tuple[Path, ...] = ()  # by default the shipped ones
    scale: float | None = None  # by default the data set's own
    frames: int | None = None  # by default 14, or all of a user's burst
    bursts: int | None = None  # by default one from each picture or folder
    ablation: bool = False
    counts: bool = False  # of a GPU's launches and waits, taken on the CPU
    repeats: int = 3  # timed runs; with none, neither time nor memory is measured
    seed: int = 0
    device: str = "auto"
    pictures: Path | None = None
    plot: Path | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        EnhanceSettings(self.output_scale, method=self.method or "lkr", frames=self.frames, device=self.device)
        if self.dataset not in DATASETS:
            raise SettingsError(f"--dataset must be one of {', '.join(DATASETS)}, not {self.dataset}.")
        is_stored = self.dataset not in ("synthetic", "lens", "syntheticburst", "large")
        if is_stored and self.data is None:
            raise SettingsError(f"--dataset {self.dataset} needs --data, the folder that holds it.")
        if self.output_scale not in _SCALES.get(self.dataset, [self.output_scale]):
            scales = ", ".join(map(str, _SCALES[self.dataset]))
            raise SettingsError(f"--dataset {self.dataset} has no --scale {self.scale:g}, only {scales}.")
        if self.dataset in ("synthetic", "lens") and self.output_scale > MAX_USEFUL_SCALE:
            raise SettingsError(
                f"Simulated bursts have a truth up to --scale {MAX_USEFUL_SCALE}. Up to {MAX_SCALE}, time a real one."
            )
        if self.counts and self.dataset != "large":
            raise SettingsError("--counts needs --dataset large.")
        scores = self.ablation or self.pictures or self.plot or self.bursts or not self.repeats
        if scores and self.dataset in ("burst", "large"):
            raise SettingsError(
                f"--dataset {self.dataset} has no truth and is only timed, so it cannot be used with --ablation, "
                "--pictures, --plot, --bursts or --repeats 0."
            )
        if self.dataset != "burst" and (self.frames or 0) > (most := FRAMES if is_stored else MOST_FRAMES):
            raise SettingsError(f"--dataset {self.dataset} has at most {most} frames, not {self.frames}.")
        if self.ablation and (self.method not in (None, "lkr") or len(self.weights) > 1):
            raise SettingsError("--ablation is of --method lkr, with one set of weights.")
        for option, least in (("bursts", 1), ("repeats", 0), ("seed", 0)):
            if (value := getattr(self, option)) is not None and value < least:
                raise SettingsError(f"--{option} must be {least} or more, not {value}.")
        if self.plot and self.plot.suffix.lower() != ".png":
            raise SettingsError(f"--plot {self.plot} must end in .png.")

    @property
    def output_scale(self) -> float:
        return _SCALES.get(self.dataset, [EnhanceSettings.scale])[-1] if self.scale is None else self.scale
