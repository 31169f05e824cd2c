"""Messages between the R package and its Python process. ``messages.R`` holds the other half.

A message is CBOR in a file, because R's pipes are slow for large arrays. A line on the standard
input or output then says that the file is ready. The two sides take turns, so one file serves both.
"""

import os
import sys
from pathlib import Path
from typing import Any

import cbor2
import numpy as np

READY = b"sdmkit: message ready\n"


class Channel:
    def __init__(self, mailbox: Path) -> None:
        self._mailbox = mailbox
        self.received_bytes = 0  # of the latest message
        # Whatever a library prints goes to the error stream, which R shows.
        self._signals = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(self, message: dict[str, Any]) -> None:
        with self._mailbox.open("wb") as file:
            cbor2.dump(message, file, default=_encode_numpy)
        os.write(self._signals, READY)

    def receive(self) -> dict[str, Any] | None:
        """The next message, or None once R has closed the channel."""
        if not sys.stdin.buffer.readline():
            return None
        with self._mailbox.open("rb") as file:
            message = cbor2.load(file, object_hook=_decode_array)
            self.received_bytes = file.tell()
        self._mailbox.unlink()  # It holds the user's data and variables, and R may be killed.
        return message

    def call_r(self, function: str, *arguments: Any) -> Any:
        """The counterpart of ``session.call`` when R is the host."""
        self.send({"callback": function, "arguments": arguments})
        outcome = self.receive()
        if outcome is None:
            raise SystemExit
        if "error" in outcome:
            raise (ImportError if outcome["missing"] else ValueError)(outcome["error"])
        return outcome["value"]


def _encode_numpy(encoder: cbor2.CBOREncoder, value: np.ndarray | np.generic) -> None:
    if isinstance(value, np.generic):
        encoder.encode(value.item())
    else:
        doubles = value.astype(np.float64, copy=False).tobytes("F")
        encoder.encode({"dim": value.shape, "doubles": doubles})


def _decode_array(fields: Any, _: Any) -> Any:
    if not isinstance(fields.get("doubles"), bytes):
        return fields
    return np.frombuffer(fields["doubles"], np.float64).reshape(fields["dim"], order="F")
