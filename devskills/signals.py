"""Immediate shutdown on SIGINT, SIGTERM or SIGHUP, without interrupting a critical section."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

_STOP_SIGNALS = [item for item in signal.Signals if item.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_POLL_INTERVAL_SECONDS = 0.01
_SHUTDOWN_TIMEOUT = 3
_MAX_IDLE_WAKEUPS = 20


class _SignalState:
    received_signal = 0
    """The number of the stop signal, or 0."""
    is_pending = False
    """Whether the exception for `received_signal` has not been raised yet."""
    idle_wakeup_count = 0
    """The count of consecutive wakeups at which the main thread was handling no exception."""
    has_handled_wakeup = True
    is_shutting_down = False


_state = _SignalState()
_critical_threads: list[int] = []


@contextlib.contextmanager
def defer_signals() -> Iterator[None]:
    """Mark a short critical section, which neither a signal nor shutdown may interrupt."""
    thread = threading.get_ident()
    is_outermost = thread not in _critical_threads
    _critical_threads.append(thread)
    if _state.is_shutting_down and is_outermost:
        _critical_threads.remove(thread)
        threading.Event().wait()  # shutdown has begun, so block until the process exits
    try:
        yield
    finally:
        _critical_threads.remove(thread)


def install_handlers() -> None:
    """Make a stop signal raise `KeyboardInterrupt` or `SystemExit` in the main thread."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.default_int_handler)
    else:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGURG, _handle_wakeup)
        threading.Thread(target=_notify_main_thread, args=(reader,), daemon=True).start()
        sys.unraisablehook = lambda args: _state.received_signal or sys.__unraisablehook__(args)
        for signal_number in _STOP_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # ignored under nohup
                signal.signal(signal_number, _handle_stop_signal)


def get_exit_status() -> int:
    """Return 128 plus the received signal's number, or 0 if there is none."""
    return _state.received_signal and 128 + _state.received_signal


def clear_interrupt() -> None:
    """Discard a SIGINT that has been handled, so that the program can continue."""
    if _state.received_signal == signal.SIGINT and not _state.is_pending:
        _state.received_signal = 0


def begin_shutdown() -> None:
    """Wait for running critical sections and block new ones. Signals no longer raise."""
    _state.is_shutting_down = True
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
    while _critical_threads and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS / 10)


def restore_default_handlers() -> None:
    """Make a stop signal terminate the process immediately."""
    for signal_number in _STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.SIG_DFL)


def _handle_stop_signal(signal_number: int, _frame: object) -> None:
    _state.received_signal, _state.is_pending = signal_number, True
    _handle_wakeup()


def _handle_wakeup(*_: object) -> None:
    _state.has_handled_wakeup = True
    is_deferred = _state.is_shutting_down or threading.get_ident() in _critical_threads
    if is_deferred or not _state.received_signal:
        return
    # A finalizer or a library can swallow the exception, so it is raised again.
    _state.idle_wakeup_count = 0 if sys.exception() else _state.idle_wakeup_count + 1
    if _state.is_pending or _state.idle_wakeup_count >= _MAX_IDLE_WAKEUPS:
        _state.is_pending, _state.idle_wakeup_count = False, 0
        is_interrupt = _state.received_signal == signal.SIGINT
        raise KeyboardInterrupt if is_interrupt else SystemExit(get_exit_status())


if sys.platform != "win32":

    def _notify_main_thread(wakeup_descriptor: int) -> None:
        """Send SIGURG to the main thread, whose wait can miss a signal sent to another thread."""
        while signal_numbers := os.read(wakeup_descriptor, 256):
            _state.has_handled_wakeup = set(signal_numbers) == {signal.SIGURG}
            time.sleep(_POLL_INTERVAL_SECONDS)
            while _state.received_signal or not _state.has_handled_wakeup:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
                time.sleep(_POLL_INTERVAL_SECONDS)
