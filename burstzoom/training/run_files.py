"""What a run leaves on disk: its weights, and beside them a checkpoint, a log and a plot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from burstzoom.files.write.atomic import whole_file
from burstzoom.files.write.charts import HEIGHT, WIDTH, line_chart
from burstzoom.methods.weights_file import Weights, save_weights
from burstzoom.training.recipes import Optimisers


class Entry(NamedTuple):
    step: int
    seconds: float
    loss: float  # the mean since the entry before
    psnr_db: float


@dataclass(frozen=True)
class RunFiles:
    weights: Path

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

    def save(self, start: Weights, optimisers: Optimisers, options: dict[str, object], entries: list[Entry]) -> None:
        """Write everything as of the last entry. The checkpoint goes first: the rest can be made again from it."""
        state = {
            f"{number}.{index}.{name}": tensor
            for number, optimiser in enumerate(optimisers)
            for index, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }
        save_weights(replace(start, optimiser=state, run={"options": options, "entries": entries}), self.checkpoint)
        total = {
            "steps": start.training.get("steps", 0) + entries[-1].step,
            "minutes": round(start.training.get("minutes", 0) + entries[-1].seconds / 60, 1),
        }
        save_weights(Weights(start.method, start.preset, start.model, total), self.weights)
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
