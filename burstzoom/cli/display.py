"""The terminal: bars, notes and tables. Results go to standard output, and all else to standard error."""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Self

import click
from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from burstzoom.core.progress import Progress

_PLAIN_INTERVAL_S = 10


def printable(text: str) -> str:
    """Text with control characters spelled out, since a file name must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)  # in a pipe, no path is broken across lines
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_list(start: str, names: Sequence[str]) -> None:
    """On one line. A terminal gets as many names as fit."""
    names, width = [printable(name) for name in names], Console().width if sys.stdout.isatty() else math.inf
    lengths = accumulate(cell_len(name) + 2 for name in names)
    count = max(1, sum(len(start) + length + len(f" and {len(names)} more") < width for length in lengths))
    click.echo(f"{start} {', '.join(names[:count])}" + (f" and {len(names) - count} more" if names[count:] else ""))


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 100 else f"{minutes} min" if minutes < 100 else f"{minutes / 60:.1f} h"


class TerminalProgress(Progress):
    """A bar with the time left, or when piped a plain line now and then. Use it in a `with` block."""

    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(30),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[left]}"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._is_live = sys.stderr.isatty()
        self._task = self._bar.add_task("", left="")
        self._step, self._first, self._done = "", 0.0, 0.0  # a resumed run does not start from nothing
        self._job: tuple[str, float] | None = None  # which burst, and the share of all the work
        self._started = self._printed = time.monotonic()
        self._notes: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hide()

    def overall(self, burst: int, bursts: int, share: float) -> None:
        self._job = f", burst {burst} of {bursts}" if bursts > 1 else "", share

    def advance(self, step: str, done: float, total: float) -> None:
        now, label = time.monotonic(), step
        if self._job:  # the whole job is then one step
            step, label, done, total = (
                "job",
                step + self._job[0],
                max(self._job[1], self._done * (self._step == "job")),
                1,
            )
        if step != self._step or done < self._done:
            self._step, self._started, self._first = step, now, done
        self._done = done
        is_known = self._first < done < total and now - self._started > 3
        left = f"{_duration((now - self._started) * (total - done) / (done - self._first))} left" if is_known else ""
        if self._is_live:
            self._bar.update(self._task, description=printable(label), completed=done, total=total, left=left)
            self._bar.start()
        elif left and now - max(self._printed, self._started) > _PLAIN_INTERVAL_S:
            self._printed = now
            self._print(f"{label}: {done / total:.0%}, about {left}")

    def note(self, message: str) -> None:
        if message not in self._notes:  # a batch would repeat its advice for each burst
            self._notes.add(message)
            self._print(message)

    def result(self, line: str) -> None:
        """Print a line to standard output, clear of the bar."""
        self._hide()
        click.echo(printable(line))

    def _print(self, message: str) -> None:
        self._hide()
        click.echo(printable(message), err=True)

    def _hide(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
