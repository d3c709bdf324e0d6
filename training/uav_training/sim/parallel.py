"""Spreads simulated flights over the cores."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


@contextlib.contextmanager
def mapping(processes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` whose results come in order. With several processes, all of a call's jobs are handed out at once."""
    if processes == 1:
        yield map
        return
    pool = ProcessPoolExecutor(processes, get_context("spawn"))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
