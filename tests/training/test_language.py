"""Sound and text from files to an export, through the examples; and what the tasks do before any training."""

import json
import runpy
import subprocess
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import edgernn
from edgernn.errors import EdgernnError
from edgernn.training.options import Request
from edgernn.training.train import prepare
from tests import exports
from tests.support import ROOT, need_tools
from tests.test_manual import blocks


def example(name, folder):
    with chdir(folder):
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def command(*arguments, given=None):
    result = exports.command(*arguments, stdin=given)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def printed_by_the_manuals_c(page, export, body):
    """Build the page's listing for this export with a `main`, as a user would."""
    need_tools("cc")
    listings = [code for language, code in blocks(ROOT / "docs" / page) if language == "c"]
    (listing,) = (code for code in listings if f'"{export.name}.h"' in code)
    source, program = export.parent / "main.c", export.parent / "main"
    source.write_text(f"{listing}#include <stdio.h>\nint main(void) {{ {body} return 0; }}", encoding="utf-8")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{export}/src"]
    subprocess.run(["cc", *flags, source, *export.glob("src/*.c"), "-o", program], check=True)
    return subprocess.run([program], capture_output=True, encoding="utf-8", check=True).stdout


def verified(export, data):
    result = json.loads(command("verify", export, data, "--json"))
    assert result["bit_exact"] and result["error"] < 0.01
    return result


def test_sound_is_classified_from_pcm(tmp_path):
    made, export = example("sound", tmp_path), tmp_path / "whistle"
    assert made["trained"]["metrics"]["accuracy"] > 0.9
    assert verified(export, tmp_path / "whistles")["metrics"]["accuracy"] > 0.9

    stream, path = made["stream"], tmp_path / "whistles/rising/0.wav"
    counts = soundfile.read(path, dtype="int16")[0]
    whole = stream.run(path)
    np.testing.assert_array_equal([stream.run(counts), stream.run(counts / 32768)], [whole, whole])
    np.testing.assert_array_equal([stream.step(block) for block in counts.reshape(-1, 160)][-1], whole)
    for backend in ("tflite", "onnx"):
        np.testing.assert_allclose(edgernn.load(export, backend).run(path), whole, atol=0.02)
    assert command("run", export, path, "--labels").startswith("rising,")
    heard = command("run", export, "-", "--pcm", "--ends", "--labels", given=counts.tobytes() * 2)
    assert [line.split(",")[0] for line in heard.split()] == ["rising"] * 2
    body = f"""
        static const int16_t pcm[] = {{{", ".join(map(str, counts))}}};
        const char *name;
        hear_begin();
        for (const int16_t *block = pcm; !(name = hear(block)); block += WHISTLE_INPUT_SIZE) {{}}
        puts(name);"""
    assert printed_by_the_manuals_c("audio.md", export, body) == "rising\n"


def test_text_is_classified(tmp_path):
    made, export = example("text", tmp_path), tmp_path / "intent"
    assert made["trained"]["metrics"]["accuracy"] > 0.9
    assert verified(export, tmp_path / "commands.csv")["metrics"]["accuracy"] > 0.9
    lines = command("run", export, "-", "--labels", given="Stop the oven\nCHECK it\n").split()
    assert [line.split(",")[0] for line in lines] == ["off", "status"]
    assert printed_by_the_manuals_c("text.md", export, 'puts(intent_of("Power up the oven"));') == "on\n"


def test_text_is_generated(tmp_path):
    made, export = example("generate", tmp_path), tmp_path / "weather"
    assert made["trained"]["metrics"]["bits_per_token"] < 0.5 < 3 < made["trained"]["baseline"]["bits_per_token"]
    assert verified(export, tmp_path / "weather.txt")["metrics"]["bits_per_token"] < 0.5
    written = command("run", export, "--prompt", "Monday", "--length", 3000, "--temperature", 0.3, "--seed", 5)
    assert written == f"Monday{made['stream'].generate('Monday', 3000, 0.3, 5)}\n"
    assert set(written.split("\n")[-5:-2]) <= set(made["lines"]), "the state is still valid long after its start"
    assert printed_by_the_manuals_c("text.md", export, "print_report(7);") == made["stream"].generate(
        "Friday", 200, 0.5, 7
    )


def test_sentences_are_translated(tmp_path):
    made, export = example("translate", tmp_path), tmp_path / "digits"
    assert made["trained"]["metrics"]["bleu"] > 90
    assert "translation</text>" in (tmp_path / "digits.report.html").read_text(encoding="utf-8")
    (tmp_path / "few.tsv").write_text("\n".join(made["pairs"][:100]), encoding="utf-8")
    result = verified(export, tmp_path / "few.tsv")
    assert result["metrics"]["bleu"] == pytest.approx(result["source_metrics"]["bleu"], abs=1)
    assert command("run", export, "-", given="Four zero  nine\n\n") == "quatre zéro neuf\n\n"
    assert printed_by_the_manuals_c("text.md", export, 'puts(in_french("one zero two"));') == "un zéro deux\n"


def pairs(folder):
    rows = [f"{form.format(n)}\tMot {'x' * (n % 4)} {n}." for n in range(60) for form in ("Word {}.", "word {}!")]
    (folder / "pairs.tsv").write_text("\n".join(rows))
    return Request(folder / "pairs.tsv", "translate")


def reviews(folder):
    rows = [f"{'so ' * (n % 4)}it is {n},{n % 2}" for n in range(60)]
    (folder / "reviews.csv").write_text("\n".join(["text,label", *rows, *map(str.upper, rows)]))
    return Request(folder / "reviews.csv", "classify")


def sounds(folder, steps=lambda take: 3 + take % 4, takes=10):
    for label in "ab":
        (folder / label).mkdir()
        for take in range(takes):
            noise = np.random.default_rng([ord(label), take]).normal(0, 0.1, 160 * steps(take))
            soundfile.write(folder / label / f"{take}.wav", noise, 8000)
    return Request(folder, "classify")


def test_no_source_sentence_is_in_two_parts(tmp_path):
    parts = prepare(pairs(tmp_path)).parts.values()
    sources = [{pair.texts[0].lower()[:-1] for pair in part} for part in parts]
    assert all(sources) and sum(map(len, sources)) == 60


def test_held_out_texts_are_new_and_add_nothing_to_the_vocabulary(tmp_path):
    task = prepare(reviews(tmp_path))
    assert sum(map(len, task.parts.values())) == 60
    assert sum(map(str.isdecimal, task.card.text["input"]["tokens"])) == len(task.parts["train"])


def test_one_long_recording_of_each_class_is_split_in_time_and_then_cut(tmp_path):
    task = prepare(sounds(tmp_path, lambda _: 1500, takes=1))
    blocks = [{block.tobytes() for window in part.inputs for block in window} for part in task.parts.values()]
    assert task.card.window == 50 and all(blocks) and len(set.union(*blocks)) == sum(map(len, blocks))


@pytest.mark.filterwarnings("ignore:Layer .* a mask")
@pytest.mark.parametrize("data", [pairs, reviews, sounds])
@pytest.mark.parametrize("choices", [{"cell": "lstm", "bidirectional": True, "layer_norm": True}, {"cell": "rnn"}])
def test_the_saved_model_computes_without_padding_what_its_twin_does_with_it(tmp_path, data, choices):
    task = prepare(data(tmp_path))
    design = replace(task.defaults, **{"units": (6, 6), "bidirectional": False} | choices)
    twin, saved = task.build(design, training=True), task.build(design, training=False)
    saved.set_weights(twin.get_weights())
    x = next(task.batches("test", design, np.random.default_rng(0)))[0]
    mask = next(each for each in x if each.dtype == bool)
    padding = [np.pad(each, [(0, 0), (0, 2)] + [(0, 0)] * (each.ndim - 2)) for each in x]
    alone = [x[0][:1, : mask[0].sum()], *padding[1 : len(saved.inputs)]]
    expected = saved([each[:1] for each in alone] if len(alone) > 1 else alone[0])
    np.testing.assert_allclose(twin(tuple(padding))[:1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (sounds, {"label": "x"}, "--label does not apply"),
        (sounds, {"task": "tag"}, "only --task classify"),
        (reviews, {"rate": 8000}, "--rate belongs to sound"),
        (reviews, {"label": "text"}, "both the text and the label"),
        (pairs, {"label": "german"}, "no column called 'german'"),
        (pairs, {"task": "classify"}, "use --task translate"),
    ],
)
def test_a_request_that_does_not_fit_the_data_is_refused(tmp_path, data, options, cause):
    with pytest.raises(EdgernnError, match=cause):
        prepare(replace(data(tmp_path), **options))


def test_a_list_of_files_is_not_learned_as_text(tmp_path):
    (tmp_path / "list.csv").write_text("\n".join(f"clips/take_{n}.wav,{n % 2}" for n in range(40)))
    with pytest.raises(EdgernnError, match="lists files"):
        prepare(Request(tmp_path / "list.csv", "classify"))


def test_a_bidirectional_model_may_not_see_the_next_token(tmp_path):
    (tmp_path / "text.txt").write_text("abc " * 200)
    with pytest.raises(EdgernnError, match="--bidirectional is refused"):
        edgernn.train(tmp_path / "text.txt", "generate", tmp_path / "model.keras", bidirectional=True)
