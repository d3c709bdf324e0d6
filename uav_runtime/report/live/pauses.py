"""Keeps the interpreter's own pauses short, so that a verdict is answered quickly however large the search is."""

import contextlib
import gc
import sys
from collections.abc import Iterator, Mapping

# A verdict gives up the interpreter for each call to SQLite. At the usual 5 ms, digesting would then hold it up.
SWITCH_INTERVAL_S = 0.0005
OLDEST_GENERATION = 2


@contextlib.contextmanager
def short_pauses() -> Iterator[None]:
    """To look for garbage among 20,000 finds takes half a second, so what has outlived one look is spared the next."""

    def spare_survivors(phase: str, about: Mapping[str, int]) -> None:
        if phase == "stop" and about["generation"] == OLDEST_GENERATION:
            gc.freeze()

    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    gc.callbacks.append(spare_survivors)
    try:
        yield
    finally:
        gc.callbacks.remove(spare_survivors)
        sys.setswitchinterval(interval_s)
        look_at_everything()


def look_at_everything() -> None:
    """Call it when much has been let go of, which would otherwise never be freed."""
    gc.unfreeze()
