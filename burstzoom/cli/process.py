"""How the process meets its surroundings: signals, and output that can no longer be written."""

import errno
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TextIO

_READER_LEFT = (errno.EPIPE, errno.EINVAL)  # the second on Windows


def stop_on_signals() -> None:
    """Make a kill or a closed terminal unwind like Ctrl-C, so that partial files are removed."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Wait for any import to end: torch's turns an interruption into other errors, or aborts."""
    if not any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt
    again = threading.Timer(0.02, signal.raise_signal, [number])
    again.daemon = True
    again.start()


class _Output(io.TextIOWrapper):
    """A stream that falls silent at its first failure."""

    failure: OSError | None = None

    def write(self, text: str) -> int:
        try:
            super().write(text)
            self.flush()
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)


@contextmanager
def lasting_output() -> Iterator[None]:
    """Let the work go on when its output is closed or full. Results lost to anything but a reader that left fail it."""
    sys.stdout, sys.stderr = results, _ = _wrapped(sys.stdout), _wrapped(sys.stderr)
    try:
        yield
    except SystemExit as end:
        if not end.code and results.failure and results.failure.errno not in _READER_LEFT:
            sys.exit(f"Error: Cannot write to standard output: {results.failure.strerror}.")
        raise


def _wrapped(stream: TextIO | None) -> _Output:
    if stream is None:  # closed from the start
        return _Output(io.FileIO(os.devnull, "w"), errors="backslashreplace")
    return _Output(stream.buffer, stream.encoding, "backslashreplace")  # a pipe on Windows cannot spell every name
