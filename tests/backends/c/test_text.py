"""The export's tokenizer and its loops over text, against Python's, on models with random weights."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgernn.backends.c.sources import render
from edgernn.backends.plan import Plan
from edgernn.card import Card
from edgernn.data import vocabulary
from edgernn.device.programs import build
from edgernn.errors import EdgernnError
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import Interpreter
from edgernn.ir.model import Port
from edgernn.ir.schedule import Timeline
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import quantize
from edgernn.runtime.folder import signature_of
from edgernn.runtime.stream import StagedStream
from edgernn.targets import find_target
from tests.networks import add_cell, add_dense
from tests.support import need_tools

TEXTS = [
    "The cat's CATEGORY, catalogued: 42 cats!",
    'Ünïcödé Straße İstanbul ΣΟΦΟΣ "quoted" \\ */ ??/ \u2019',
    "日本語の文 😀😀 한국어 नमस्ते",
    "supercalifragilisticexpialidocious " + "😀" * 40,
] * 3
TOKENIZERS = {
    "characters": vocabulary.characters("\n".join(TEXTS), 1000),
    "stems": vocabulary.stems(TEXTS, 1000),
    "sentence pieces": vocabulary.pieces(TEXTS, 150, sentences=True, keep_case=False),
    "running pieces": vocabulary.pieces(TEXTS, 1000, sentences=False, keep_case=True),
}
SENTENCES = ["", " \t", "the cat", "  Cats\u00a0catalogued 日本 zzz\n", "Straße 😀"]
ROOM = 24

# Each zero-terminated text of the input goes through BODY, in memory of its exact size where the heap is checked.
MAIN = """
#include <stdlib.h>
#include <string.h>
#include "board.h"
#include "m.h"
static char input[4096];
static void say(const char *text) { board_write(text, strlen(text)); }
static void answer(const char *text) { BODY }
int main(void) {
    const size_t size = board_read(input, sizeof input);
    for (const char *text = input; text < input + size; text += strlen(text) + 1) {
#ifdef __SANITIZE_ADDRESS__
        char *exact = strcpy(malloc(strlen(text) + 1), text);
        answer(exact);
        free(exact);
#else
        answer(text);
#endif
        say("\\1");
    }
    return 0;
}
"""


def text_plan(task, reader, writer=None, bidirectional=False):
    rng, g = np.random.default_rng(0), Builder()

    def embedded(name, tokenizer, timeline):
        token = g.input(Port(name, 1, timeline, "token", len(tokenizer), shape=()))
        return g.lookup(rng.normal(0, 3, (len(tokenizer), 8)), token)

    x = embedded("x", reader, TIME)
    h = add_cell(g, g.reverse(x) if bidirectional else x, "gru", 8, rng)
    if task == "translate":
        h = add_cell(g, g.concat(embedded("target", writer, Timeline("target")), g.last(h) * 8), "gru", 8, rng)
    y = add_dense(g, g.last(h), 3, rng) if task == "classify" else add_dense(g, h * 4, len(writer or reader), rng)
    text = {"input": reader.to_json()} | ({"output": writer.to_json()} if writer else {})
    card = Card(task, ["a", "b", "c"] if task == "classify" else [], window=ROOM if writer else None, text=text)
    model = replace(g.build({"y": y}), card=card)
    samples = {port.name: rng.integers(port.vocabulary, size=(16, 12, 1)) for port in model.inputs}
    return Plan("m", model, quantize(calibrate(model, samples), "int8"), max_steps=None if model.streams else ROOM)


def reference(plan):
    return StagedStream(signature_of(plan), lambda: [Interpreter(graph) for graph in plan.model.graphs], integers=True)


def compiled(folder, plan, body, target="host"):
    """A function from texts to what the C says for each."""
    need_tools(*find_target(target).missing_tools)
    for path, content in (render(plan, ["portable"]) | {"main.c": MAIN.replace("BODY", body)}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content, encoding="utf-8")
    flags = ["-O1", "-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{folder / 'src'}"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if target == "host" else []
    program = build(target, [folder / name for name in ("main.c", "src/m.c", "src/m_text.c")], folder / "main", flags)

    def answers(texts):
        data = b"".join((text if isinstance(text, bytes) else text.encode()) + b"\0" for text in texts)
        return program.run(data).decode().split("\1")[:-1]

    return answers


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_any_text_gives_the_same_tokens(tmp_path, kind):
    tokenizer = TOKENIZERS[kind]
    body = """
        static int32_t tokens[4096];
        for (size_t i = 0, count = m_tokenize(text, tokens, 4096); i < count; i++) {
            const char digits[] = {(char)('0' + tokens[i] / 64), (char)('0' + tokens[i] % 64), 0};
            say(digits);
        }"""
    answers = compiled(tmp_path, text_plan("classify", tokenizer), body)
    familiar = st.sampled_from([*tokenizer.tokens, *tokenizer.aliases, " ", "  "])
    text = st.lists(familiar | st.characters(min_codepoint=1, codec="utf-8"), max_size=12).map("".join)

    @given(st.lists(text, min_size=8, max_size=8))
    def check(texts):
        texts = texts + TEXTS[:4]
        spelled = ["".join(chr(48 + t // 64) + chr(48 + t % 64) for t in tokenizer.encode(one)) for one in texts]
        assert answers(texts) == spelled

    check()
    broken = [b"cat\xf0\x9f", b"\x80\xff", b"\xc0\x80cat", b"\xf7\xbf\xbf\xbf", b"\xe2"]
    assert all(answers(broken)), "what is not UTF-8 gives tokens too, and nothing is read past its end"


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_text_gets_the_same_class(tmp_path, bidirectional):
    plan = text_plan("classify", TOKENIZERS["stems"], bidirectional=bidirectional)
    body = f"""
        static m_{"work" if bidirectional else "state"}_t memory;
        m_output_t y[M_OUTPUT_SIZE];
        const char label[] = {{(char)('a' + m_classify(&memory, text, y)), 0}};
        say(label);"""
    texts, stream = SENTENCES + TEXTS[:3] + TOKENIZERS["stems"].tokens, reference(plan)
    expected = [stream.labels[stream.run(text).argmax()] for text in texts]
    assert len(set(expected)) > 1
    assert compiled(tmp_path, plan, body)(texts) == expected


@pytest.mark.parametrize(("target", "kind"), [("host", "running pieces"), ("cortex-m0plus", "characters")])
def test_a_prompt_and_a_seed_give_the_same_text(tmp_path, target, kind):
    plan, hundredths = text_plan("generate", TOKENIZERS[kind]), (0, 1, 80, 10_000)
    body = f"""
        static m_writer_t writer;
        static const unsigned temperatures[] = {{{", ".join(map(str, hundredths))}}};
        for (int each = 0; each < {len(hundredths)}; each++) {{
            m_prompt(&writer, text, temperatures[each], 4000000000u);
            for (int i = 0; i < 20; i++) say(m_write(&writer));
        }}"""
    stream = reference(plan)
    expected = [
        "".join(stream.generate(text, 20, each / 100, 4_000_000_000) for each in hundredths) for text in SENTENCES
    ]
    assert compiled(tmp_path, plan, body, target)(SENTENCES) == expected
    assert stream.generate("the", seed=1) != stream.generate("the", seed=2)


@pytest.mark.parametrize("target", ["host", "cortex-m4"])
def test_a_sentence_gets_the_same_translation_and_no_buffer_overflows(tmp_path, target):
    plan = text_plan("translate", TOKENIZERS["sentence pieces"], TOKENIZERS["sentence pieces"])
    body = """
        static m_translator_t translator;
        static char roomy[2000], tight[3];
        say(m_translate(&translator, text, roomy, sizeof roomy) ? roomy : "too long");
        say(m_translate(&translator, text, tight, sizeof tight) || strncmp(roomy, tight, strlen(tight)) ? "?" : "");"""
    stream, long = reference(plan), "cat " * (ROOM + 1)
    expected = [stream.translate(text) for text in SENTENCES]
    assert len(set(expected)) > 1
    assert compiled(tmp_path, plan, body, target)([*SENTENCES, long]) == [*expected, "too long"]
    with pytest.raises(EdgernnError, match=f"room for {ROOM}"):
        stream.translate(long)


def test_a_vocabulary_that_does_not_fit_the_model_is_refused():
    plan = text_plan("generate", TOKENIZERS["characters"])
    card = replace(plan.model.card, text={"input": TOKENIZERS["running pieces"].to_json()})
    with pytest.raises(EdgernnError, match="does not fit"):
        render(replace(plan, model=replace(plan.model, card=card)))
