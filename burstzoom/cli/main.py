"""The `burstzoom` command. Nothing that it imports here may load torch, or `--help` would take seconds."""

import atexit
import ctypes
import gc
import sys

import click
from PIL import Image

from burstzoom import __version__
from burstzoom.cli.bench import bench
from burstzoom.cli.display import printable
from burstzoom.cli.enhance import enhance
from burstzoom.cli.preview import preview
from burstzoom.cli.process import lasting_output, stop_on_signals
from burstzoom.cli.train import train
from burstzoom.core.errors import BurstzoomError, SettingsError, exhausted_memory
from burstzoom.core.settings import MAX_FRAME_PIXELS

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> None:
        """Turn errors that a user can fix into a message and an exit status."""
        try:
            super().invoke(context)
        except BurstzoomError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            context.exit(2 if isinstance(error, SettingsError) else 1)
        except (MemoryError, RuntimeError) as error:
            if not (memory := exhausted_memory(error)):
                raise
            click.echo(f"Error: There is not enough {memory}. Close other programs, or ask for less at once.", err=True)
            context.exit(1)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="burstzoom")
def commands() -> None:
    """Merge a hand-held raw burst into one larger, sharper, cleaner picture."""


commands.add_command(enhance)
commands.add_command(preview)
commands.add_command(train)
commands.add_command(bench)


def _tune_allocator() -> None:
    """Make glibc reuse tiles' buffers instead of faulting them in anew, and share one heap among the threads."""
    if sys.platform == "linux":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # from malloc.h
        for option, value in ((trim_threshold, 2**30), (mmap_threshold, 2**25), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def main() -> None:
    """Set up what belongs to the whole process, and run a command."""
    stop_on_signals()
    _tune_allocator()
    gc.set_threshold(100_000)  # searching torch's many objects for cycles slows both its import and the exit
    atexit.register(gc.freeze)
    Image.MAX_IMAGE_PIXELS = MAX_FRAME_PIXELS
    with lasting_output():
        commands(prog_name="burstzoom")
