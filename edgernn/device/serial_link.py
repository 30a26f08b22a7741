"""The harness on a board, over a serial line that may carry noise, lose bytes, or see the board restart."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import serial

from edgernn.backends.fingerprint import fingerprint
from edgernn.backends.plan import Plan
from edgernn.console import say
from edgernn.device.protocol import END, Action, Greeting, Reply, Request, Status, decode, encode, join, split
from edgernn.device.workload import Workload
from edgernn.errors import EdgernnError

DEFAULT_BAUD = 115200
PATIENCE_SECONDS = 3.0
_BOOTLOADER_SECONDS = 1.6
_FIRST_RETRY_SECONDS = 0.1
_SLOWEST_MULTIPLY_SECONDS = 1e-5  # an 8-bit core at a few megahertz
_MOST_RESTARTS = 3  # within one script
_LONGEST_FRAME = 256
_REBUILD = "Build and upload the harness (examples/Profile) of this export, with this export as its library."


class _Restarted(Exception):
    pass


class SerialLink:
    """One request is under way at a time, and is sent again until its own reply comes back whole."""

    def __init__(self, plan: Plan, line: serial.SerialBase) -> None:
        self.line, self.where = line, f"the board on {line.port}"
        self.fingerprint, self.number, self.pending = fingerprint(plan), 0, b""
        self.longest_step = Workload.of(plan).multiplies_per_call * _SLOWEST_MULTIPLY_SECONDS
        self.greeting = self._greet()

    def _greet(self) -> Greeting:
        greeting = Greeting.parse(self._ask(Request(Action.HELLO)))
        if not greeting:
            raise EdgernnError(f"{self.where} runs the harness of another version of edgernn.\n{_REBUILD}")
        if greeting.fingerprint != self.fingerprint:
            raise EdgernnError(
                f"{self.where} runs firmware built from another export: its fingerprint is "
                f"{greeting.fingerprint:08x}, and this one's is {self.fingerprint:08x}.\n{_REBUILD}"
            )
        return greeting

    def _ask(self, request: Request) -> Reply:
        self.number = (self.number + 1) & 0xFF
        frame, started, heard = encode(self.number, request), time.perf_counter(), b""
        patience = PATIENCE_SECONDS + (self.longest_step * request.repeats if request.action > Action.RESET else 0)
        resend_at, wait = 0.0, _FIRST_RETRY_SECONDS + (len(frame) + request.read_count) * 20 / self.line.baudrate
        while (elapsed := time.perf_counter() - started) < patience:
            if elapsed >= resend_at:
                self.line.write(frame)
                resend_at = elapsed + max(wait, elapsed / 4)
            arrived = self.line.read(self.line.in_waiting or 1)
            heard = (heard + arrived)[-60:]
            *frames, rest = (self.pending + arrived).split(END)
            self.pending = rest[-_LONGEST_FRAME:]
            for reply in map(decode, frames):
                if reply and reply.number == self.number:
                    return reply._replace(seconds=time.perf_counter() - started)
        raise EdgernnError(self._explain_silence(request, heard, patience))

    def _explain_silence(self, request: Request, heard: bytes, patience: float) -> str:
        found = (
            f"sent no reply within {patience:.0f} s, only {heard!r}" if heard else f"was silent for {patience:.0f} s"
        )
        if request.action != Action.HELLO:
            return (
                f"{self.where} {found}, in mid-run.\nIt may have crashed: check the size of its stack, and its power."
            )
        return (
            f"{self.where} {found}.\nCheck that it runs the harness (examples/Profile) at {self.line.baudrate} baud, "
            f"and that no serial monitor is open. For another speed, write --port {self.line.port}@BAUD."
        )

    def _perform(self, request: Request) -> Reply:
        parts, replies = split(request), []
        for part in parts:
            reply = self._ask(part)
            if reply.status == Status.RESTARTED:
                raise _Restarted
            if reply.status == Status.REFUSED and request.action == Action.PROFILE:
                return reply  # the firmware was built without the layers' marks
            if reply.status > Status.NEW_OUTPUT or len(reply.data) != part.read_count:
                raise EdgernnError(f"the harness on {self.line.port} does not fit its model.\n{_REBUILD}")
            replies.append(reply)
        return join(parts, replies)

    def _run(self, script: Sequence[Request]) -> list[Reply]:
        for _ in range(_MOST_RESTARTS):
            try:
                return [self._perform(request) for request in script]
            except _Restarted:
                say(f"{self.where} restarted; running this sequence again")
                self.greeting = self._greet()
        raise EdgernnError(
            f"{self.where} restarted {_MOST_RESTARTS} times in one sequence.\n"
            "Check its watchdog, the size of its stack, and its power."
        )

    def exchange(self, scripts: Sequence[Sequence[Request]]) -> list[list[Reply]]:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        shown = track(scripts, "on the board", console=console, transient=True, disable=not console.is_terminal)
        return [self._run(script) for script in shown]


def _open(port: str) -> serial.SerialBase:
    device, _, speed = port.rpartition("@") if "@" in port else (port, "", str(DEFAULT_BAUD))
    if not speed.isdecimal() or not 0 < int(speed) < 1 << 31:
        raise EdgernnError(f'"{port}" is not a port. Write it as /dev/ttyACM0, COM3 or /dev/ttyUSB0@921600.')
    try:
        return serial.Serial(device, int(speed), timeout=0.02, write_timeout=PATIENCE_SECONDS / 2, exclusive=True)
    except (OSError, ValueError) as error:
        from serial.tools.list_ports import comports

        known = ", ".join(found.device for found in comports()) or "none"
        raise EdgernnError(f"cannot open the port {device}: {error}\nPorts on this computer: {known}.") from error


def _wait_for_bootloader(line: serial.SerialBase) -> None:
    """Opening the port resets many boards, and a bootloader that hears bytes waits for an upload."""
    with suppress(OSError):
        _ = line.dsr  # fails on a port without control lines, which cannot have reset anything
        time.sleep(_BOOTLOADER_SECONDS)


@contextmanager
def open_serial(plan: Plan, port: str) -> Iterator[SerialLink]:
    """`port` is a device, with `@BAUD` after it for another speed than 115200."""
    with _open(str(port)) as line:
        _wait_for_bootloader(line)
        try:
            yield SerialLink(plan, line)
        except OSError as error:  # pyserial's own errors are of this kind too
            raise EdgernnError(
                f"lost the board on {line.port}: {error}\nIt was unplugged, has stopped reading, or has crashed."
            ) from error
