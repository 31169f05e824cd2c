"""The Python process of the R package: ``python -m sdmkit.r.worker MAILBOX R_PROCESS_ID``."""

import gc
import os
import sys
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path
from typing import NoReturn

import psutil

import sdmkit
from sdmkit.r.channel import Channel
lazy from sdmkit.r import bridge

WATCH_SECONDS = 0.2
#: Collecting garbage takes a tenth of a second, which is too long to follow every small call.
LARGE_REQUEST_BYTES = 2**25


def serve(channel: Channel) -> None:
    """Say which version this is, then answer R's calls until it closes the channel."""
    call = bridge.call  # A library that fails to load is then reported as a fault of the set-up.
    channel.send({"version": sdmkit.__version__})
    variables: dict[str, str] = {}
    while request := channel.receive():
        is_large = channel.received_bytes > LARGE_REQUEST_BYTES
        # R's folder and variables, such as a bucket's keys, may have changed since the last call.
        for name in variables.keys() - request["variables"].keys():
            os.environ.pop(name, None)
        variables = request["variables"]
        os.environ.update(variables)
        with chdir(request["folder"]):
            outcome = call(request["name"], request["arguments"], request["output"], channel.call_r)
        channel.send(outcome)
        # An idle worker should hold no raster, not even through objects that refer to each other.
        del request, outcome
        if is_large:
            gc.collect()


def end_with(r_process: psutil.Process) -> NoReturn:
    """A busy worker does not read the channel, so it would not notice that R was killed."""
    with suppress(psutil.NoSuchProcess):
        while r_process.is_running() and r_process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(WATCH_SECONDS)
    end()


def end() -> NoReturn:
    """End at once, together with the processes that fit folds."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    os._exit(0)


if __name__ == "__main__":
    mailbox, r_process_id = sys.argv[1:]
    threading.Thread(target=end_with, args=[psutil.Process(int(r_process_id))], daemon=True).start()
    serve(Channel(Path(mailbox)))
    end()
