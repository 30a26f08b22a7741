"""Cutting a network over whole sequences into step graphs, as few as its use of time allows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from edgernn.errors import EdgernnError
from edgernn.ir.graph import EVERY_STEP, Clock, Graph, Node
from edgernn.ir.schedule import Read, Stage, Timeline

# Draft nodes that become a stage's inputs. All but the first wait for an earlier stage to end.
READS = frozenset({"input", "last", "reverse", "ahead", "whole"})
_WHY_WHOLE = {
    "reverse": "runs backwards in time (it is bidirectional or reversed)",
    "ahead": "looks ahead in time",
    "whole": "looks at all steps at once",
    "last": "yields a summary that later layers wait for",
}


@dataclass
class Draft:
    nodes: list[Node] = field(default_factory=list)
    timelines: list[Timeline | None] = field(default_factory=list)
    updates: dict[int, int] = field(default_factory=dict)
    seeded: dict[int, int] = field(default_factory=dict)  # a state's value with a computed start -> that state

    def sources(self, index: int) -> tuple[int, ...]:
        return (self.updates[index],) if self.nodes[index].op == "state" else self.nodes[index].inputs


class Place(NamedTuple):
    """A stage: those of one level run after the levels below, and among themselves by `order`."""

    level: int
    timeline: Timeline | None

    def order(self) -> tuple[int, int, int, str, int]:
        time = self.timeline
        return (self.level, time.period, time.first, time.axis, time.count or 0) if time else (self.level, 0, 0, "", 0)


def live_nodes(draft: Draft, results: dict[str, int]) -> list[int]:
    live, pending = set(), list(results.values())
    while pending:
        if (index := pending.pop()) not in live:
            live.add(index)
            pending.extend(draft.sources(index))
    return sorted(live)


def _joint(timelines: list[Timeline | None]) -> Timeline | None:
    """The one that starts last, if all of them end on the same step whatever the length."""
    times = [time for time in timelines if time]
    in_phase = len({replace(time, first=time.first % time.period) for time in times}) == 1
    return max(times, key=lambda time: time.first) if in_phase else None


def _as_stream(draft: Draft, live: list[int], results: dict[str, int]) -> Draft | str:
    """The draft with what follows `last` done at every step, or else why that would be wrong."""
    nodes, timelines = list(draft.nodes), list(draft.timelines)

    def obstacle(index: int, why: str) -> str:
        return f'layer "{nodes[index].layer}" {why}, so the model needs the whole sequence and cannot step'

    for index in live:
        if nodes[index].op in ("reverse", "ahead", "whole"):
            return obstacle(index, _WHY_WHOLE[nodes[index].op])
    summary_of: dict[int, int] = {}
    for index in live:
        if nodes[index].op == "last":
            summary_of[index] = index
            nodes[index], timelines[index] = replace(nodes[index], op="copy"), timelines[nodes[index].inputs[0]]
        elif waiting := [source for source in draft.sources(index) if source in summary_of]:
            joint = _joint([timelines[source] for source in waiting])
            if timelines[index] or not joint:
                return obstacle(summary_of[waiting[0]], _WHY_WHOLE["last"])
            summary_of[index], timelines[index] = summary_of[waiting[0]], joint
    axes = {replace(time, first=0, period=1) for index in live if (time := timelines[index])}
    if len(axes) != 1 or next(iter(axes)).count or len({timelines[index] for index in results.values()}) > 1:
        return obstacle(live[-1], "has inputs or outputs that do not step together")
    return Draft(nodes, timelines, draft.updates)


def _place(draft: Draft, live: list[int], results: dict[str, int]) -> dict[int, Place]:
    """Put each computed node in the earliest stage that has its inputs.

    Reads have no place, nor has what depends on no input, such as a counter: each stage makes its own.
    """
    nodes, timelines = draft.nodes, draft.timelines
    stored = {*results.values(), *(nodes[i].inputs[0] for i in live if nodes[i].op in READS - {"input"})}
    places: dict[int, Place] = {}

    def level(index: int) -> int:
        if nodes[index].op not in READS:
            return places[index].level
        return next((places[source].level + 1 for source in nodes[index].inputs if source in places), 0)

    def earliest(index: int) -> Place | None:
        sources = [source for source in draft.sources(index) if source in places or nodes[source].op in READS]
        # A node that samples its input steps on the input's timeline.
        own = (timelines[nodes[index].inputs[0]] if nodes[index].op == "copy" else None) or timelines[index]
        if not sources:
            return Place(0, own) if index in stored or own != timelines[index] else None
        fresh = Place(max(map(level, sources)), own)
        shared = {places.get(source) for source in sources if timelines[source]}
        joined = next(iter(shared)) if len(shared) == 1 else None
        return joined if joined and joined.level == fresh.level else fresh

    # A state belongs where its update does, which comes later: repeat until nothing moves.
    for _ in range(len(draft.updates) * 3 + 3):
        before = dict(places)
        for index in live:
            if nodes[index].op not in READS and (place := earliest(index)):
                places[index] = max(place, places.get(index, place), key=Place.order)
        if places == before:
            return places
    raise EdgernnError("a state depends on its own future")


def _tokens(draft: Draft) -> set[int]:
    """The inputs that are tokens, and what comes of them before a lookup."""
    tokens = set[int]()
    for index, node in enumerate(draft.nodes):
        if node["token"] if node.op == "input" else node.op != "lookup" and not tokens.isdisjoint(node.inputs[:1]):
            tokens.add(index)
    return tokens


class _StageWriter:
    """Builds stages last to first, so that each knows what the later ones read from it."""

    def __init__(self, draft: Draft, places: dict[int, Place]) -> None:
        self.draft, self.places, self.tokens = draft, places, _tokens(draft)
        self.wanted: dict[Place, dict[str, tuple[int, Timeline | None]]] = {place: {} for place in places.values()}

    def want(self, name: str, index: int, timeline: Timeline | None) -> str:
        self.wanted[self.places[index]][name] = (index, timeline)
        return name

    def _tensor(self, index: int, timeline: Timeline | None) -> str:
        if self.draft.nodes[index].op == "input":
            return str(self.draft.nodes[index]["name"])
        return self.want(f"%{'rows' if timeline else 'value'}{index}", index, timeline)

    def _read(self, index: int) -> Read:
        node, timelines = self.draft.nodes[index], self.draft.timelines
        if node.op == "input" or node.op not in READS:
            return Read(self._tensor(index, timelines[index]), "row" if timelines[index] else "fixed")
        if node.op == "last":
            return Read(self._tensor(node.inputs[0], None), "fixed")
        tensor = self._tensor(node.inputs[0], timelines[node.inputs[0]])
        if node.op == "ahead":
            return Read(tensor, "row", offset=node["offset"])
        return Read(tensor, "reverse") if node.op == "reverse" else Read(tensor, "whole", rows=node["rows"])

    def write(self, place: Place) -> tuple[Stage, Graph]:
        draft, base = self.draft, place.timeline

        def is_read(index: int) -> bool:
            return draft.nodes[index].op in READS or self.places.get(index, place) != place

        members, pending = set(), [index for index, _ in self.wanted[place].values()]
        while pending:
            if (index := pending.pop()) not in members:
                members.add(index)
                pending.extend(() if is_read(index) else draft.sources(index))
        graph, local, inputs = Graph(), dict[int, int](), dict[Read, int]()
        for index in sorted(members):
            node, time, clock = draft.nodes[index], draft.timelines[index], EVERY_STEP
            if is_read(index):
                if (read := self._read(index)) not in inputs:
                    plain = read.mode in ("row", "fixed") and not read.offset
                    name = read.tensor if plain else f"{read.tensor}%{read.mode}{read.offset or read.rows or ''}"
                    attrs = {"name": name, "token": index in self.tokens}
                    inputs[read] = graph.add(Node("input", (), node.size, attrs, node.layer))
                local[index] = inputs[read]
                continue
            if time and base:
                clock = Clock((time.first - base.first) // base.period, time.period // base.period)
            sources = tuple(local[source] for source in node.inputs)
            idle = node.op == "copy" and graph.nodes[sources[0]].clock == clock
            local[index] = sources[0] if idle else graph.add(replace(node, inputs=sources, clock=clock))
        states = [index for index in members if index in draft.updates and not is_read(index)]
        graph.updates = {local[state]: local[draft.updates[state]] for state in sorted(states)}
        graph.outputs = {name: local[index] for name, (index, _) in self.wanted[place].items()}
        reads = {graph.nodes[index]["name"]: read for read, index in inputs.items()}
        return Stage(base, reads, {name: time for name, (_, time) in self.wanted[place].items()}), graph


def split_into_stages(draft: Draft, results: dict[str, int]) -> tuple[list[Stage], list[Graph], str | None]:
    """Return the stages, their graphs, and why the model cannot stream if it cannot."""
    live = live_nodes(draft, results)
    stream = _as_stream(draft, live, results)
    if isinstance(stream, Draft):
        axis = next(replace(time, first=0, period=1) for index in live if (time := draft.timelines[index]))
        writer = _StageWriter(stream, dict.fromkeys(live, Place(0, axis)))
    else:
        writer = _StageWriter(draft, _place(draft, live, results))
    for name, index in results.items():
        writer.want(name, index, draft.timelines[index])
    written = [writer.write(place) for place in sorted(writer.wanted, key=Place.order, reverse=True)][::-1]
    return [stage for stage, _ in written], [graph for _, graph in written], stream if isinstance(stream, str) else None
