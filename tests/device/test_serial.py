"""The real harness on an emulated Cortex-M, through a pseudo-terminal and a cable that can misbehave."""

import os
import pty
import random
import select
import subprocess
import threading
import tty
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edgernn import EdgernnError, bench, verify
from edgernn.device import serial_link
from edgernn.device.programs import build, compile_object
from edgernn.device.running import run_on
from edgernn.runtime.folder import open_export
from edgernn.targets import find_target
from tests.device.plans import KINDS, assert_interpreters_bits, export_to, integers_for
from tests.networks import noise, recurrent_model
from tests.support import need_tools

TARGET = "cortex-m4"
# Each instruction takes 32 ns of emulated time, and SysTick counts at 25 MHz.
TIMING, TICKS_PER_INSTRUCTION = ("-icount", "shift=5"), 0.8


class Firmware:
    """Built from an export's own files."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.plan = folder, scratch, open_export(folder).plan
        self.flags = [f"-I{folder}/src", f"-I{folder}/examples/Profile", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        self.program = cache(self._program)
        self.objects = cache(self._objects)

    def _objects(self, profiled):
        flags = self.flags + ["-DNET_PROFILE"] * profiled
        sources = [self.folder / "src/net.c", *self.folder.glob("examples/Profile/*.c")]
        return [compile_object(TARGET, each, self.scratch / f"{each.stem}{profiled}.o", flags) for each in sources]

    def _program(self, *defines, profiled=True):
        sources = [Path(__file__).with_name("uart_board.c"), *self.objects(profiled)]
        output = self.scratch / f"firmware{self.program.cache_info().currsize}"
        return build(TARGET, sources, output, self.flags + [f"-D{each}" for each in defines])


@pytest.fixture(scope="module")
def firmware_for(tmp_path_factory):
    need_tools(*find_target(TARGET).missing_tools)

    @cache
    def make(kind):
        scratch = tmp_path_factory.mktemp("firmware")
        options = {key: value for key, value in KINDS[kind][1].items() if key != "max_steps"}
        return Firmware(export_to(scratch / "net", KINDS[kind][0](), **options), scratch)

    return make


@pytest.fixture
def firmware(firmware_for):
    return firmware_for("plain")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(serial_link, "_FIRST_RETRY_SECONDS", 0.03)


@pytest.fixture
def little_patience(monkeypatch):
    monkeypatch.setattr(serial_link, "PATIENCE_SECONDS", 1.5)


class Cable:
    """Passes bytes each way through `to_board` and `from_board`, which get the cable and the bytes."""

    def __init__(self, program, to_board, from_board):
        self.program, self.to_board, self.from_board = program, to_board, from_board
        self.near, self.far = pty.openpty()
        tty.setraw(self.far)
        self.port, self.requests, self.plugged, self.board = os.ttyname(self.far), 0, True, None
        self.power_cycle()

    def power_off(self):
        if self.board:
            self.board.kill()
            self.board.communicate()

    def power_cycle(self):
        self.power_off()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = self.program.command("-serial", "stdio", *TIMING)
        self.board = subprocess.Popen(command, cwd=self.program.path.parent, bufsize=0, **pipes)

    def relay(self):
        while self.plugged:
            ready = select.select([self.near, self.board.stdout], [], [], 0.05)[0]
            if self.near in ready:
                self.requests += 1
                data = self.to_board(self, os.read(self.near, 4096))
                self.board.stdin.write(data)
            elif ready:
                os.write(self.near, self.from_board(self, self.board.stdout.read(4096)))
        os.close(self.near)


@contextmanager
def connected(program, to_board=lambda cable, data: data, from_board=lambda cable, data: data):
    cable = Cable(program, to_board, from_board)
    relay = threading.Thread(target=cable.relay)
    relay.start()
    try:
        yield cable.port
    finally:
        cable.plugged = False
        relay.join()
        cable.power_off()
        os.close(cable.far)


def assert_right_bits(firmware, port, lengths=(12, 9)):
    inputs = integers_for(firmware.plan, lengths)
    assert_interpreters_bits(firmware.plan, inputs, run_on(firmware.plan, inputs, port=port))


def noisy(share, seed):
    rng = random.Random(seed)

    def damage(byte):
        return rng.choice([b"", bytes([byte ^ 1 << rng.randrange(8)]), bytes([byte, 0xC0]), bytes([0xDB, byte])])

    return lambda cable, data: b"".join(damage(byte) if rng.random() < share else bytes([byte]) for byte in data)


def resetting(when):
    def to_board(cable, data):
        if when(cable.requests):
            cable.power_cycle()
        return data

    return to_board


def test_verify_and_bench_work_past_boot_messages(firmware):
    with connected(firmware.program()) as port:
        checked = verify(firmware.folder, noise(3, 4, 12), port=port)
        measured = bench(firmware.folder, port=f"{port}@57600", rate="1k")
    emulated = bench(firmware.folder, TARGET)
    assert checked["bit_exact"] and checked["error"] < 0.05
    assert (measured["source"], measured["target"], measured["flash"]) == ("measured", TARGET, emulated["flash"])
    assert measured["cycles"] == pytest.approx(emulated["instructions"] * TICKS_PER_INSTRUCTION, rel=0.04)
    assert measured["ram"] == pytest.approx(emulated["ram"], abs=32)
    assert measured["layers"] == pytest.approx(emulated["layers"], abs=0.04)
    assert list(measured["latency"]) == ["min", "median", "p99", "max"]
    assert sorted(measured["latency"].values()) == list(measured["latency"].values())
    assert measured["deadline"]["load"] == pytest.approx(measured["cycles"] / 25e3, rel=0.01)
    assert measured["deadline"]["holds"] is True


@pytest.mark.parametrize("kind", ["wide", "windows", "bidirectional"])
def test_long_messages_windows_and_whole_sequences_work_on_a_board(firmware_for, kind):
    firmware = firmware_for(kind)
    with connected(firmware.program()) as port:
        assert_right_bits(firmware, port)
        measured = bench(firmware.folder, port=port, rate="1M")
    expected = bench(firmware.folder, TARGET)["instructions"] * TICKS_PER_INSTRUCTION
    assert measured["cycles"] == pytest.approx(expected, rel=0.06)
    assert measured["deadline"]["holds"] is False


def test_a_sequence_that_the_firmware_has_no_room_for_is_refused(firmware_for):
    firmware = firmware_for("bidirectional")
    with connected(firmware.program()) as port, pytest.raises(EdgernnError, match=r"13 steps.*room for 12"):
        assert_right_bits(firmware, port, [13])


def test_corrupted_lost_and_added_bytes_change_no_result(firmware):
    with connected(firmware.program(), noisy(0.008, seed=1), noisy(0.008, seed=2)) as port:
        assert_right_bits(firmware, port, [30, 30])


def test_a_request_that_arrives_twice_runs_once(firmware):
    with connected(firmware.program(), to_board=lambda cable, data: data * 2) as port:
        assert_right_bits(firmware, port)


def test_a_reset_in_mid_run_starts_that_sequence_again(firmware, capsys):
    with connected(firmware.program(), resetting(lambda requests: requests == 25)) as port:
        assert_right_bits(firmware, port, [20, 20])
    assert "restarted" in capsys.readouterr().err


def test_a_board_that_keeps_resetting_is_reported(firmware):
    program = firmware.program()
    with connected(program, resetting(lambda n: n % 40 == 0)) as port, pytest.raises(EdgernnError, match="watchdog"):
        assert_right_bits(firmware, port, [100])


@pytest.mark.parametrize(
    ("from_board", "message"),
    [
        (lambda cable, data: b"", "was silent.*\n.*115200 baud"),
        (lambda cable, data: b"hello", "no reply.*hello"),
        (lambda cable, data: data * (cable.requests < 30), "mid-run"),
    ],
)
def test_a_silent_or_foreign_board_is_reported(firmware, little_patience, from_board, message):
    with connected(firmware.program(), from_board=from_board) as port, pytest.raises(EdgernnError, match=message):
        assert_right_bits(firmware, port, [50])


def test_a_console_that_echoes_is_not_taken_for_the_harness(firmware, little_patience):
    def echo(cable, data):
        os.write(cable.near, data)
        return b""

    with connected(firmware.program(), echo) as port, pytest.raises(EdgernnError, match="no reply"):
        assert_right_bits(firmware, port)


def test_an_unplugged_board_is_reported(firmware):
    def unplug(cable, data):
        cable.plugged = cable.requests < 30
        return data

    with connected(firmware.program(), unplug) as port, pytest.raises(EdgernnError, match="lost the board"):
        assert_right_bits(firmware, port, [50])


def test_firmware_from_another_export_of_the_same_shape_is_refused(firmware, tmp_path):
    other = export_to(tmp_path / "net", recurrent_model("gru", 3, 16, 4, seed=1))
    with connected(firmware.program()) as port, pytest.raises(EdgernnError, match="another export"):
        bench(other, port=port)


def test_a_counter_that_wraps_within_steps_gives_the_same_figures(firmware):
    with connected(firmware.program()) as port:
        wide = bench(firmware.folder, port=port)["latency"]
    narrow = firmware.program("COUNTER=edgernn_systick_cycles() & 0x3FFF", "COUNTER_TOP=0x3FFF", "COUNTER_HZ=4000")
    with connected(narrow) as port:
        assert bench(firmware.folder, port=port)["latency"] == pytest.approx(wide, rel=0.01)
    assert 0x3FFF / 20 < wide["median"] < 0x3FFF  # so many of the 200 steps saw it wrap


@pytest.mark.parametrize(
    ("defines", "message"),
    [
        (["COUNTER=EDGERNN_DWT_CYCCNT", "COUNTER_TOP=0xFFFFFFFF"], "does not count"),  # QEMU has no DWT
        (["COUNTER=edgernn_systick_cycles() & 0xFF", "COUNTER_TOP=0xFF"], "wraps every"),
        (["COUNTER=EDGERNN_SYST_CVR", "COUNTER_TOP=0xFFFFFF"], "backwards"),
        (["COUNTER_HZ=0"], "counter_hz"),
        (["FREE_STACK=64"], "free_stack"),
    ],
)
def test_a_board_that_cannot_measure_gives_a_message_and_no_figure(firmware, defines, message):
    with connected(firmware.program(*defines)) as port:
        with pytest.raises(EdgernnError, match=message):
            bench(firmware.folder, port=port)
        assert_right_bits(firmware, port)


def test_firmware_without_marks_is_timed_and_says_how_to_get_the_layers(firmware):
    with connected(firmware.program(profiled=False)) as port:
        measured = bench(firmware.folder, port=port)
    assert measured["cycles"] and not measured["layers"]
    assert any("-DNET_PROFILE" in note for note in measured["notes"])


@pytest.mark.parametrize(("port", "message"), [("missing", "cannot open"), ("COM3@fast", "is not a port")])
def test_a_wrong_port_is_named(firmware, tmp_path, port, message):
    with pytest.raises(EdgernnError, match=message):
        run_on(firmware.plan, {"x": [np.zeros((2, 3), int)]}, port=str(tmp_path / port))
