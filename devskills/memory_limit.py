"""Running under an address space limit (`ulimit -v`), and detecting failed allocations."""

import errno
import re
import sys
import threading
lazy import ctypes
lazy import resource

from devskills.errors import InputError

_MEGABYTE = 1 << 20
# Below this, imports fail, and there may be no memory left to report that.
MIN_LIMIT_BYTES = 128 * _MEGABYTE
_THREAD_STACK_BYTES = 2 * _MEGABYTE
_M_ARENA_MAX = -8  # from glibc's malloc.h
_ALLOCATION_ERROR = (
    r"can't start new thread|failed to map segment|cannot map zero-fill pages"
    r"|[Cc]annot allocate memory|[Oo]ut of memory"
)


def get_address_space_limit() -> int | None:
    """Return the soft RLIMIT_AS in bytes, or None if there is none."""
    if sys.platform == "win32":
        return None
    else:  # noqa: RET505 - for mypy's platform check
        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        return None if limit == resource.RLIM_INFINITY else limit


def adapt_to_address_space_limit() -> None:
    """Reduce per-thread reservations under RLIMIT_AS. Raise InputError below `MIN_LIMIT_BYTES`."""
    if (limit := get_address_space_limit()) is None:
        return
    if limit < MIN_LIMIT_BYTES:
        raise _build_error()
    threading.stack_size(_THREAD_STACK_BYTES)
    # glibc reserves 64 MB for each thread's malloc arena.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def explain_exhaustion(error: BaseException) -> InputError | None:
    """Return the error to report if `error`, or one of its causes, is a failed allocation."""
    cause: BaseException | None = error
    while cause:
        is_enomem = isinstance(cause, OSError) and cause.errno == errno.ENOMEM
        message = str(cause) if isinstance(cause, RuntimeError | ImportError) else ""
        if isinstance(cause, MemoryError) or is_enomem or re.search(_ALLOCATION_ERROR, message):
            return _build_error()
        cause = cause.__cause__
    return None


def _build_error() -> InputError:
    if (limit := get_address_space_limit()) is None:
        return InputError(
            "The system could not allocate memory or start a thread.",
            hint="Free some memory, or raise `ulimit -u` or the container's limits.",
        )
    return InputError(
        f"Not enough memory: `ulimit -v` limits the address space to {limit // _MEGABYTE:,} MB.",
        hint=f"Raise it with `ulimit -v {max(2 * limit, 2048 * _MEGABYTE) // 1024}`, or start a "
        "shell that has no limit.",
    )
