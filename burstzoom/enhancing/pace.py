"""How far a whole job has come, from the steps of its bursts."""

import math

from burstzoom.core.progress import Progress
from burstzoom.enhancing.task import Task


class Pace(Progress):
    """Passes all on to `progress`, and tells it the share of the job too."""

    def __init__(self, progress: Progress, tasks: list[Task]) -> None:
        self._progress, self._costs, self._index = progress, [_costs(task) for task in tasks], -1
        self._total, self._before = sum(sum(each.values()) for each in self._costs), 0.0

    def next_burst(self) -> None:
        self._before += sum(self._costs[self._index].values()) if self._index >= 0 else 0
        self._index += 1

    def advance(self, step: str, done: float, total: float) -> None:
        costs = self._costs[self._index]
        if step in costs:
            earlier = sum(list(costs.values())[: list(costs).index(step)])
            share = (self._before + earlier + costs[step] * done / total) / self._total
            self._progress.overall(self._index + 1, len(self._costs), share)
        self._progress.advance(step, done, total)

    def note(self, message: str) -> None:
        self._progress.note(message)


def _costs(task: Task) -> dict[str, float]:
    """Each step's time, roughly and in no unit."""
    frames, pixels = len(task.burst.headers), math.prod(task.burst.headers[0].size)
    region = math.prod(task.size) / task.settings.scale**2
    merged = min(frames, task.settings.frames or frames)
    return {
        "Reading": frames * pixels,
        "Aligning": frames * pixels + 1.5 * merged * region,
        "Merging": (60 + merged) * region,
    }
