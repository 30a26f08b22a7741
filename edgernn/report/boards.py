"""Common boards, as their makers specify them."""

from typing import NamedTuple


class Board(NamedTuple):
    name: str
    target: str
    megahertz: int
    flash_kib: int
    ram_kib: int


BOARDS = (
    Board("NUCLEO-G031K8", "cortex-m0plus", 64, 64, 8),
    Board("Arduino Zero, MKR", "cortex-m0plus", 48, 256, 32),
    Board("Raspberry Pi Pico", "cortex-m0plus", 133, 2048, 264),
    Board("Arduino UNO R4", "cortex-m4", 48, 256, 32),
    Board("NUCLEO-L432KC", "cortex-m4", 80, 256, 64),
    Board("Arduino Nano 33 BLE", "cortex-m4", 64, 1024, 256),
    Board("Raspberry Pi Pico 2", "cortex-m33", 150, 4096, 520),
    Board("Teensy 4.0", "cortex-m7", 600, 1984, 1024),
    Board("ESP32-C3-DevKitM-1", "rv32", 160, 4096, 400),
)
