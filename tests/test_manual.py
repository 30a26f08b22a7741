"""What the manual shows really runs."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from edgernn.cli import main
from tests.exports import command
from tests.support import ROOT, need_tools

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        for part in line.removeprefix("$ ").split("|"):
            if part.strip().startswith("edgernn "):
                yield shlex.split(re.split(r" [<>] ", part)[0], comments=True)[1:]


@each_page
def test_every_command_shown_is_one_that_edgernn_takes(page):
    for name, *arguments in (words for _, code in blocks(page) for words in commands(code)):
        assert main.get_command(None, name).make_context(name, arguments).params


@each_page
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def follow(page):
    """Do as the page says, short of what needs a board. Return what the commands printed."""
    names, printed = {}, []
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for words in commands(code):
            if "--port" not in words:
                result = command(*words)
                assert result.exit_code == 0, result.stderr
                printed.append(result.stdout)
    return printed


def build_with(page, folder, program):
    need_tools("cc")
    Path("main.c").write_text(next(code for language, code in blocks(page) if language == "c") + program)
    sources = ["main.c", *Path(folder, "src").glob("*.c")]
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", f"-I{folder}/src", *sources, "-o", "firmware"], check=True)
    return subprocess.run(["./firmware"], capture_output=True, text=True, check=True).stdout


def test_the_tutorial_leads_to_firmware_that_knows_standing_still(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {line.split(",")[0] for line in follow(ROOT / "docs/tutorial.md")[3].splitlines()} == {
        "still",
        "walk",
        "run",
    }
    program = """#include <stdio.h>
        int main(void) {
            const int16_t level[] = {0, 0, 8192};
            const char *name;
            activity_begin();
            while (!(name = activity_sample(level))) {}
            return puts(name) < 0;
        }"""
    assert build_with(ROOT / "docs/tutorial.md", "walk", program) == "still\n"


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow(ROOT / "docs/python.md")
    assert len(capsys.readouterr().out.splitlines()) == 3
