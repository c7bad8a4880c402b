"""Removes unpacked archives when a signal ends the program, which Python otherwise lets happen with no cleaning up."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from . import _native

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM)

_are_native = False


@contextlib.contextmanager
def cleaning_up() -> Iterator[None]:
    """Handle the ending signals that the program leaves at their default, from now on if temporary files remain."""
    # Python lets no other thread set a handler.
    may_take = threading.current_thread() is threading.main_thread() and not _are_native
    taken = [number for number in ENDING_SIGNALS if may_take and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _end)
    try:
        yield
    finally:
        if not _native.has_temporary_files():
            for number in taken:
                signal.signal(number, signal.SIG_DFL)


def leave_to_native_code() -> None:
    """For the command: these signals and SIGINT end the process at once, even while DuckDB keeps Python waiting."""
    global _are_native
    _are_native = True
    _native.exit_on_interrupts()


def _end(number: int, _frame: FrameType | None) -> None:
    """End as the signal would have ended the program."""
    signal.signal(number, signal.SIG_DFL)
    _native.remove_temporary_files(lambda: os.kill(os.getpid(), number))


def _reset_in_child() -> None:
    """A forked child removes none of its parent's files, so it gets the default back."""
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is _end:
            signal.signal(number, signal.SIG_DFL)


os.register_at_fork(after_in_child=_reset_in_child)
