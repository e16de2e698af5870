"""Faster imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Pause the garbage collector, which would otherwise search a large import's objects over and over.

    A process that froze its start-up's objects, as the window and the commands do, freezes these too: each full
    search would otherwise pause it for longer.
    """
    was_on, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules and gc.get_freeze_count():
            gc.freeze()
        if was_on:
            gc.enable()
