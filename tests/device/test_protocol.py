"""Both ends of the protocol against arbitrary bytes, with the C under the sanitizers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgernn.backends.c.sources import render
from edgernn.backends.plan import write_files
from edgernn.backends.projects import harness_files
from edgernn.device.programs import EMULATOR_SOURCES, build
from edgernn.device.protocol import DATA_BYTES, END, VERSION, Action, Request, Status, decode, encode
from tests.device.plans import plan_for
from tests.support import need_tools

offsets = st.one_of(st.integers(0, 100), st.integers(2**32 - 300, 2**32 - 1), st.integers(0, 2**32 - 1))
# Not MEASURE_STACK: paint below the stack pointer is just what the address sanitizer forbids.
actions = st.one_of(st.integers(0, 8), st.integers(0x80, 0xBF))
framing = st.lists(st.sampled_from([0xC0, 0xDB, 0xDC, 0xDD, 0, 255]), max_size=300).map(bytes)
requests = st.builds(
    Request, actions, offsets, st.binary(max_size=130), offsets, st.integers(0, 255), st.integers(0, 3)
)
frames = st.builds(encode, st.integers(0, 255), requests)
cut_frames = st.builds(lambda frame, length: frame[:length], frames, st.integers(1, 30))


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    need_tools("cc")
    folder, plan = tmp_path_factory.mktemp("harness"), plan_for("plain")
    write_files(render(plan, instruction_sets=[]) | harness_files(plan), folder)
    sources = [*folder.glob("*.c"), folder / "src/net.c", EMULATOR_SOURCES / "harness_board.c"]
    checked = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DNET_PROFILE", "-O1"]
    return build("host", sources, folder / "harness", [f"-I{folder}", f"-I{folder}/src", *checked])


def replies(harness, data):
    return [reply for frame in harness.run(data).split(END) if (reply := decode(frame))]


@settings(max_examples=60)
@given(st.lists(st.one_of(frames, frames, cut_frames, framing, st.binary(max_size=400)), max_size=40))
def test_the_harness_survives_anything_and_then_answers(harness, pieces):
    hello = encode(7, Request(Action.HELLO))
    last = replies(harness, hello + b"".join(pieces) + hello)[-1]
    assert (last.number, last.status, last.figure) == (7, Status.DONE, VERSION)


@given(framing.map(lambda data: data[:40]))
def test_framing_bytes_in_the_data_come_back_unchanged(harness, data):
    request = Request(Action.IDLE, 0, data, 0, len(data))
    assert replies(harness, encode(1, Request(Action.HELLO)) + encode(0xC0, request))[-1].data == data


def test_no_flipped_bit_gets_through_either_way(harness):
    request = encode(1, Request(Action.HELLO, data=bytes(range(DATA_BYTES))))
    reply = harness.run(request).strip(END)

    def flips(data):
        return [
            data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for at in range(len(data)) for bit in range(8)
        ]

    assert decode(reply) and not any(map(decode, flips(reply)))
    assert not replies(harness, END.join([b"", *flips(request.strip(END)), b""]))


def test_reaching_outside_the_models_memory_is_refused(harness):
    outside = [Request(Action.IDLE, 2**32 - 1, b"xx"), Request(Action.IDLE, read_at=1 << 20, read_count=1), Request(9)]
    data = b"".join(encode(number, each) for number, each in enumerate([Request(Action.HELLO), *outside]))
    assert [reply.status for reply in replies(harness, data)[1:]] == [Status.REFUSED] * 3


@given(st.binary(max_size=64) | framing)
def test_noise_is_never_a_reply(noise):
    assert decode(noise) is None
