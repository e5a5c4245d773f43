"""Messages and progress bars, which go to standard error."""

import gc
import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("asrkit")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)  # A live progress bar replaces sys.stderr.


@contextmanager
def command() -> Iterator[None]:
    """Show asrkit's messages, and end a fault in the user's input with one line instead of a traceback."""
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results become files, which asrkit reads as UTF-8 in any locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        yield
    except BrokenPipeError:
        sys.stdout = None
        sys.exit(1)
    except (ValueError, OSError, ImportError) as error:
        if sys.flags.dev_mode:
            raise
        log.error(f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error)
        sys.exit(1)
    except MemoryError:
        log.error("there is not enough memory for this job.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def lasting() -> Iterator[None]:
    """For imports and corpora, which make millions of objects that never die. Collecting among them wastes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def track(items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate, with a progress bar if someone is watching."""
    if len(items) < 20 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        yield from progress.track(items, description=description)
