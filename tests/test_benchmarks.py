"""The benchmarks run and write their page. Whether the targets hold is for `python -m benchmarks` to say."""

import csv
from xml.etree import ElementTree

from benchmarks import cores, from_python
from benchmarks.__main__ import PARTS, write_page
from benchmarks.models import SHAPES, Exports, Shape
from benchmarks.results import Results, Target
from edgernn.targets import find_target
from tests.support import need_tools, shared


def test_every_part_reaches_the_page_and_the_chart(tmp_path, monkeypatch):
    for core in (*cores.FLOORS, *cores.MOST_INSTRUCTIONS_A_MULTIPLY):
        need_tools(*find_target(core).missing_tools)
    monkeypatch.setattr(cores, "SHAPES", SHAPES[:1])
    monkeypatch.setattr(cores, "LARGEST", [Shape("gru", 4, 8, 2)])
    monkeypatch.setattr(from_python, "SHAPES", SHAPES[:1])
    results, exports = Results(), Exports(tmp_path / "exports")
    for part in PARTS.values():
        part(exports, results)
    results.targets.append(Target("beyond reach", 1.999, at_least=2))

    write_page(results, tmp_path)

    page = (tmp_path / "benchmarks.md").read_text(encoding="utf-8")
    assert len(results.tables) == 7
    assert all(str(table) in page for table in results.tables.values())
    assert next(line for line in page.splitlines() if "beyond reach" in line).split()[-2] == "NO"
    assert ElementTree.parse(tmp_path / "speed.svg").getroot().tag.endswith("svg")


def test_the_cited_figures_are_the_measured_ones():
    with shared("referee/peers.csv").open(newline="") as file:
        measured = list(csv.DictReader(file))
    cited = cores.peer_figures()
    assert len(measured) == 2 * len(cited)
    for row in measured:
        found, cost = (
            cited[f"cortex-{row['core']}", row["precision"], row["model"]],
            row["cycles"] or row["instructions"],
        )
        assert found["fused" if row["peer"] == "fused" else "shipped"] == int(cost)
        assert row["peer"] != "fused" or (found["flash"], found["ram"]) == (int(row["flash"]), int(row["ram"]))
