"""Daemon threads. Unlike those of `ThreadPoolExecutor`, they never delay exit after Ctrl-C."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial

# SIGINT does not interrupt a lock wait on Windows, nor when another thread receives it.
_POLL_INTERVAL_SECONDS = 0.2


class _InterruptibleFuture[Result](Future[Result]):
    def result(self, timeout: float | None = None) -> Result:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self.done() and (remaining_seconds := deadline - time.monotonic()) > 0:
            wait([self], min(remaining_seconds, _POLL_INTERVAL_SECONDS))
        return super().result(0)


def run_in_background[Result](function: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = _InterruptibleFuture()

    def run_and_set_result() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # re-raised by `future.result()`
            future.set_exception(error)

    threading.Thread(target=run_and_set_result, daemon=True).start()
    return future


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, max_workers: int
) -> list[Result]:
    """Apply `function` to `items` in up to `max_workers` threads, preserving their order."""
    semaphore = threading.Semaphore(max_workers)

    def run_and_release(item: Item) -> Result:
        try:
            return function(item)
        finally:
            semaphore.release()

    futures = []
    for item in items:
        while not semaphore.acquire(timeout=_POLL_INTERVAL_SECONDS):
            pass
        futures.append(run_in_background(partial(run_and_release, item)))
    return [future.result() for future in futures]
