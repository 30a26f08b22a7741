"""Real programs, built from untouched exports by the tools that users have."""

import json
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from edgernn.backends import projects
from edgernn.backends.c.sources import render
from edgernn.device.local_link import LocalLink
from edgernn.device.protocol import END, MEASURE_STACK, Action, Greeting, Request, Status, decode, encode
from edgernn.device.scripts import Scripts
from edgernn.ir.interpret import run_raw
from edgernn.runtime.folder import open_export
from tests.backends.c.test_text import TOKENIZERS, text_plan
from tests.device.plans import KINDS, assert_interpreters_bits, export_to, integers_for, plan_for
from tests.support import missing, need_tools

ARDUINO_HARDWARE = Path("/usr/share/arduino/hardware")
TWO_MODELS = """
#include <stdio.h>
#include "gesture.h"
#include "wear.h"
static const int16_t x[][3] = {%s};
int main(void) {
    gesture_state_t gesture;
    wear_state_t wear;
    gesture_output_t a[GESTURE_OUTPUT_SIZE];
    wear_output_t b[WEAR_OUTPUT_SIZE];
    if (!gesture_self_test(&gesture) || !wear_self_test(&wear)) return 1;
    gesture_reset(&gesture);
    wear_reset(&wear);
    for (size_t t = 0; t < sizeof x / sizeof x[0]; t++) {
        gesture_step(&gesture, x[t], a);
        wear_step(&wear, x[t], b);
    }
    for (int i = 0; i < GESTURE_OUTPUT_SIZE; i++) printf("%%d ", a[i]);
    for (int i = 0; i < WEAR_OUTPUT_SIZE; i++) printf("%%d ", b[i]);
    return 0;
}
"""
HARNESS_ON_STDIO = """
#include <stdio.h>
#include "edgernn_cycles.h"
static void send_byte(uint8_t byte) { putchar(byte); }
static uint32_t stopped(void) { return 0; }
int main() {
    edgernn_board_t board = {send_byte, stopped, 1, 1, 0, NULL};
    edgernn_use_cycle_counter(&board);
    for (int byte; (byte = getchar()) != EOF;) edgernn_harness_receive(&board, (uint8_t)byte);
}
"""
PLAYED_PORT = """
#include <Arduino.h>
static const uint8_t requests[] PROGMEM = {%s};
static struct {
  size_t at;
  void begin(long baud) { Serial.begin(baud); }
  bool available() { return at < sizeof requests; }
  uint8_t read() { return pgm_read_byte(requests + at++); }
  void write(uint8_t value) {
    if (value < 16) Serial.print('0');
    value == 0xC0 ? Serial.println() : Serial.print(value, HEX);
  }
} played;
#define Serial played
"""
ARDUINO_H = """
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define F(text) text
extern struct Port {
  void begin(long baud);
  template <class... Values> void print(Values...);
  template <class... Values> void println(Values...);
  operator bool();
} Serial;
unsigned long millis();
void delay(unsigned long);
"""
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(firmware C CXX)
add_compile_options(-Wall -Wextra -Werror)
add_subdirectory("{exports}/gesture" gesture)
add_subdirectory("{exports}/wear" wear)
add_executable(in_c main.c)
add_executable(in_cpp main.cpp)
add_executable(profile profile.cpp)
target_link_libraries(in_c gesture wear)
target_link_libraries(in_cpp gesture wear)
target_link_libraries(profile gesture_harness)
"""


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert not done.returncode, (done.stdout + done.stderr).decode(errors="replace")[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with spaces", numbered=False)
    export_to(folder / "gesture", KINDS["windows"][0](), "gesture", window=12, hop=4)
    export_to(folder / "wear", KINDS["strided"][0](), "wear", "int16")
    export_to(folder / "whole", KINDS["bidirectional"][0](), "whole")
    return folder


def test_cmake_builds_two_models_into_one_program_in_c_and_in_cpp_and_the_harness(exports, tmp_path):
    need_tools("cmake", "make", "cc", "c++")
    plans = [open_export(exports / name).plan for name in ("gesture", "wear")]
    inputs = integers_for(plans[0], [12])
    source = TWO_MODELS % ", ".join("{" + ", ".join(map(str, row)) + "}" for row in inputs["x"][0])
    files = {"main.c": source, "main.cpp": source, "profile.cpp": HARNESS_ON_STDIO}
    for name, text in (files | {"CMakeLists.txt": PROJECT.format(exports=exports)}).items():
        (tmp_path / name).write_text(text)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")

    gesture, wear = (run_raw(plan.model, inputs)["y"][0] for plan in plans)
    for program in ("in_c", "in_cpp"):
        assert list(map(int, run(tmp_path / "build" / program).split())) == [*gesture, *wear[-1]]
    reply = run(tmp_path / "build/profile", input=encode(1, Request(Action.HELLO)))
    assert (
        f"{Greeting.parse(decode(reply.strip(END))).fingerprint:#010x}"
        in (exports / "gesture/src/gesture.h").read_text()
    )


def build_sketch(exports, sketch, scratch):
    need_tools("arduino-builder", "avr-gcc", "simavr")
    if not (ARDUINO_HARDWARE / "arduino/avr").is_dir():
        missing("arduino-core-avr")
    tools = ["-hardware", ARDUINO_HARDWARE, "-hardware", "/usr/share/arduino-builder", "-tools", "/usr/bin"]
    # Debian's AVR core uses a macro that its compiler's float.h lacks.
    options = ["-fqbn", "arduino:avr:uno", "-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=9", "-warnings", "all"]
    (scratch := scratch / "build").mkdir()
    done = subprocess.run(
        ["arduino-builder", *tools, *options, "-libraries", exports, "-build-path", scratch, sketch],
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    assert not re.search(rf"{exports.name}.*warning|WARNING", done.stdout + done.stderr), done.stderr
    return scratch / f"{sketch.name}.elf"


def serial_lines(firmware, count):
    """The first lines that an Uno prints. The simulator colours them, and shows their ends as two dots."""
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", firmware]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, bufsize=0) as simulator:
        lines, deadline = [], time.monotonic() + 60
        while len(lines) < count and select.select([simulator.stderr], [], [], deadline - time.monotonic())[0]:
            lines.append(re.sub(r"\x1b\[\d+m|\.\.\n", "", simulator.stderr.readline().decode()))
        simulator.kill()
    return lines


@pytest.mark.parametrize(("name", "steps"), [("gesture", 12), ("wear", 3), ("whole", 12)])
def test_the_arduino_example_prints_the_right_outputs_on_an_uno(exports, tmp_path, name, steps):
    verdict, printed = serial_lines(build_sketch(exports, exports / name / "examples/Predict/Predict.ino", tmp_path), 2)
    model = open_export(exports / name).plan.model
    (x,), (y,) = model.inputs, model.outputs
    zeros = integers_for(open_export(exports / name).plan, [steps])["x"][0] * 0
    expected = run_raw(model, {"x": [x.to_integers(zeros) if model.streams else zeros]})["y"][0]
    assert verdict == "self-test passed"
    expected = (y.to_real(expected) if model.streams else expected).ravel()
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-4)


def test_the_profiling_sketch_answers_on_an_uno(exports, tmp_path):
    """The simulator has no serial input, so a copy of the sketch gets a port that plays back requests."""
    plan = open_export(exports / "gesture").plan
    inputs, scripts = integers_for(plan, [3]), Scripts(plan)
    requests = scripts.run({"x": inputs["x"][0]})
    extra = [Request(Action.PROFILE), Request(Action.STEP | MEASURE_STACK)]
    sketch = shutil.copytree(exports / "gesture/examples/Profile", tmp_path / "Profile") / "Profile.ino"
    played = ", ".join(map(str, LocalLink.input_for([requests + extra])))
    (sketch.parent / "played.h").write_text(PLAYED_PORT % played)
    sketch.write_text('#include "played.h"\n' + sketch.read_text())

    lines = serial_lines(build_sketch(exports, sketch, tmp_path), 2 * (1 + len(requests) + len(extra)))
    hello, *replies, profiled, painted = (decode(bytes.fromhex(line)) for line in lines[1::2])
    assert (Greeting.parse(hello).core, Greeting.parse(hello).counter_hz) == ("avr", 16_000_000)
    assert_interpreters_bits(plan, inputs, {"y": [scripts.outputs(replies)["y"]]})
    assert 10 < replies[-1].figure / plan.model.graphs[0].multiplies < 300
    assert profiled.status == Status.NEW_OUTPUT and 50 < painted.figure < 600


@pytest.mark.parametrize("name", ["gesture", "whole"])
def test_the_arduino_example_compiles_against_the_c_library_of_32_bit_boards(exports, tmp_path, name):
    """Their Arduino.h includes a math.h that takes more names than the AVR's, such as y0."""
    need_tools("arm-none-eabi-g++")
    (tmp_path / "Arduino.h").write_text(ARDUINO_H)
    options = ["-std=gnu++11", "-fsyntax-only", "-include", tmp_path / "Arduino.h", f"-I{exports / name / 'src'}"]
    run("arm-none-eabi-g++", *options, "-x", "c++", exports / name / "examples/Predict/Predict.ino")


@pytest.mark.parametrize("text", [False, True])
def test_every_build_system_names_all_of_the_sources(text):
    plan = text_plan("classify", TOKENIZERS["characters"]) if text else plan_for("plain")
    sources, files = {path for path in render(plan) if path.endswith(".c")}, projects.render(plan)
    for listing, call in (
        ("CMakeLists.txt", "idf_component_register"),
        ("CMakeLists.txt", "add_library"),
        ("zephyr/CMakeLists.txt", "library_sources"),
    ):
        arguments = re.search(rf"{call}\((.*)\)", files[listing])[1]
        assert set(re.findall(r"src/\w+\.c", arguments)) == sources
    assert json.loads(files["library.json"])["headers"] == f"{plan.name}.h"
