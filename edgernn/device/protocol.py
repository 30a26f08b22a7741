"""The computer's side of the frames that `firmware_export/harness/edgernn_harness.c` describes."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

VERSION = 1
DATA_BYTES = 96
MEASURE_STACK = 0x40
STACK_BEYOND_PAINT = 0xFFFFFFFF
MAX_REPEATS = 0xFFFF

END, _ESCAPE = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESCAPE = _ESCAPE + b"\xdc", _ESCAPE + b"\xdd"
_REQUEST, _REPLY, _GREETING = struct.Struct("<BBHIIB"), struct.Struct("<BBI"), struct.Struct("<5I")


class Action(IntEnum):
    HELLO = 0
    IDLE = 1
    RESET = 2
    STEP = 3  # or a whole run, for a model that cannot stream
    PROFILE = 4
    WINDOW_RESET = 5
    WINDOW_STEP = 6


class Status(IntEnum):
    DONE = 0x80
    NEW_OUTPUT = 0x81
    RESTARTED = 0x82
    REFUSED = 0x83


class Request(NamedTuple):
    """Write `data` into the harness's memory, act, then read from that memory."""

    action: int
    write_at: int = 0
    data: bytes = b""
    read_at: int = 0
    read_count: int = 0
    repeats: int = 1


class Reply(NamedTuple):
    number: int
    status: int
    figure: int  # ticks that the action took, or bytes of stack
    data: bytes
    seconds: float = 0  # at most this long passed on the board; 0 where its counter cannot wrap unseen


@dataclass(frozen=True)
class Greeting:
    fingerprint: int
    memory_bytes: int
    state_bytes: int
    counter_top: int
    counter_hz: int
    core: str

    @classmethod
    def parse(cls, reply: Reply) -> "Greeting | None":
        """None if the harness speaks another version."""
        if reply.figure != VERSION or len(reply.data) < _GREETING.size:
            return None
        fingerprint, memory, state, top, hz = _GREETING.unpack_from(reply.data)
        return cls(fingerprint, memory, state, top, hz, reply.data[_GREETING.size :].decode("ascii", "replace"))


class Link(Protocol):
    """A harness somewhere: in a program on this computer, or on a board."""

    @property
    def greeting(self) -> Greeting: ...

    def exchange(self, scripts: Sequence[Sequence[Request]]) -> list[list[Reply]]:
        """One reply for each request. A script depends on none before it, so it can be started again."""


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def encode(number: int, request: Request) -> bytes:
    action, write_at, data, read_at, read_count, repeats = request
    body = _REQUEST.pack(number & 0xFF, action, repeats, write_at, read_at, read_count) + data
    return END + (body + _checksum(body)).replace(_ESCAPE, _ESCAPED_ESCAPE).replace(END, _ESCAPED_END) + END


def decode(frame: bytes) -> Reply | None:
    """The reply in the bytes between two ENDs, or None if they are anything else."""
    plain = frame.replace(_ESCAPED_END, END).replace(_ESCAPED_ESCAPE, _ESCAPE)
    body = plain[:-4]
    if len(body) < _REPLY.size or plain[-4:] != _checksum(body) or body[1] < Status.DONE:
        return None
    number, status, figure = _REPLY.unpack_from(body)
    return Reply(number, status, figure, body[_REPLY.size :])


def split(request: Request) -> list[Request]:
    """As many requests as the data needs: all writes come before the action, and all reads after it."""
    action, write_at, data, read_at, read_count, repeats = request
    if len(data) <= DATA_BYTES and read_count <= DATA_BYTES:
        return [request]
    writes = [Request(Action.IDLE, write_at + at, data[at : at + DATA_BYTES]) for at in range(0, len(data), DATA_BYTES)]
    reads = [
        Request(Action.IDLE, read_at=read_at + at, read_count=min(DATA_BYTES, read_count - at))
        for at in range(0, read_count, DATA_BYTES)
    ]
    return [*writes, Request(action, repeats=repeats), *reads]


def join(parts: Sequence[Request], replies: Sequence[Reply]) -> Reply:
    """The reply to the request that `split` made these parts of."""
    if len(parts) == 1:
        return replies[0]
    acting = next(reply for part, reply in zip(parts, replies, strict=True) if not part.data and not part.read_count)
    return acting._replace(data=b"".join(reply.data for reply in replies))
