"""Time and resident memory of one call."""

import threading
import time
from typing import Any, NamedTuple

import psutil


class Measured(NamedTuple):
    result: Any
    seconds: float
    #: Resident bytes of this process at the start, and at most during the call.
    start: int
    peak: int


def measure(function):
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        result = function()
        seconds = time.perf_counter() - started
    finally:
        done.set()
    return Measured(result, seconds, resident[0], max(*resident, process.memory_info().rss))
