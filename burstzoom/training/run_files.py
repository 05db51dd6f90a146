"""What a run leaves on disk: its best weights, and beside them a checkpoint of its latest, a log and a plot."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from burstzoom.core.errors import WeightsError
from burstzoom.files.write.atomic import whole_file
from burstzoom.files.write.charts import HEIGHT, WIDTH, line_chart
from burstzoom.models.weights_file import Weights, load_weights, save_weights
from burstzoom.training.recipes import Optimisers


class Entry(NamedTuple):
    step: int
    seconds: float
    loss: float  # the mean since the entry before
    psnr_db: float


@dataclass
class RunFiles:
    weights: Path
    best: Weights | None = None  # what the weights file holds, or is about to
    best_entry: Entry | None = None
    digests: list[str] = field(default_factory=list)  # of the best weights, and of those that they replace

    @property
    def checkpoint(self) -> Path:
        return self.weights.with_suffix(".checkpoint")

    @property
    def log(self) -> Path:
        return self.weights.with_suffix(".log.csv")

    @property
    def plot(self) -> Path:
        return self.weights.with_suffix(".plot.png")

    def existing(self) -> list[Path]:
        return [path for path in (self.weights, self.checkpoint, self.log, self.plot) if path.exists()]

    def consider(self, latest: Weights, entry: Entry) -> None:
        """Keep a copy of the weights if they score best."""
        if self.best_entry is None or entry.psnr_db >= self.best_entry.psnr_db:
            total = {
                "steps": latest.training.get("steps", 0) + entry.step,
                "minutes": round(latest.training.get("minutes", 0) + entry.seconds / 60, 1),
            }
            self.best = Weights(latest.method, latest.preset, copy.deepcopy(latest.model), total).with_halo()
            self.best_entry, self.digests = entry, [*self.digests[-1:], self.best.digest]

    def resume(self, checkpoint: Weights, last: Entry) -> bool:
        """Take up a run's best weights. Returns whether the weights file, if there is one, is that run's."""
        digests, on_disk = list(checkpoint.run.get("digests", [checkpoint.digest])), None
        with suppress(WeightsError):
            on_disk = load_weights(None, self.weights)
        if on_disk and on_disk.digest == digests[-1]:
            self.best, self.best_entry, self.digests = on_disk, Entry(*checkpoint.run.get("best", last)), digests
        self.consider(checkpoint, last)
        return on_disk.digest in digests if on_disk else not self.weights.exists()

    def save(self, latest: Weights, optimisers: Optimisers, options: dict[str, object], entries: list[Entry]) -> None:
        """Write everything as of the last entry. The checkpoint goes first: the rest can be made again from it."""
        state = {
            f"{number}.{index}.{name}": tensor
            for number, optimiser in enumerate(optimisers)
            for index, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }
        run = {"options": options, "entries": entries, "best": self.best_entry, "digests": self.digests}
        save_weights(replace(latest, optimiser=state, run=run, halo_px=None), self.checkpoint)
        save_weights(self.best or latest, self.weights)
        self.save_log(entries)

    def save_log(self, entries: list[Entry]) -> None:
        rows = [f"{step},{seconds:.1f},{loss:.6g},{psnr_db:.3f}" for step, seconds, loss, psnr_db in entries]
        with whole_file(self.log, overwrite=True) as file:
            file.write("\n".join([",".join(Entry._fields), *rows, ""]).encode())
        plot = Image.new("RGB", (WIDTH, 2 * HEIGHT))
        plot.paste(line_chart("Training loss", "step", {"": [(each.step, each.loss) for each in entries]}))
        psnr = line_chart("Validation PSNR (dB)", "step", {"": [(each.step, each.psnr_db) for each in entries]})
        plot.paste(psnr, (0, HEIGHT))
        with whole_file(self.plot, overwrite=True) as file:
            plot.save(file, "PNG")


def restore_optimisers(checkpoint: Weights, optimisers: Optimisers) -> None:
    states = [optimiser.state_dict() for optimiser in optimisers]
    for key, tensor in checkpoint.optimiser.items():
        number, index, name = key.split(".")
        states[int(number)]["state"].setdefault(int(index), {})[name] = tensor
    for optimiser, state in zip(optimisers, states):
        optimiser.load_state_dict(state)
