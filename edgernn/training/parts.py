"""Sensor data, read and divided into a training, a validation and a test part that share no sample."""

from dataclasses import dataclass, replace

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data.examples import labelled_stretches
from edgernn.data.recordings import Dataset, Recording, fill_leading, in_blocks, listing, moments
from edgernn.data.roles import Roles
from edgernn.data.sources import has_own_test, read_source
from edgernn.data.splitting import ENOUGH_TO_CHOOSE_FROM, Split, split_blocks, split_ends, split_latest, split_whole
from edgernn.errors import EdgernnError
from edgernn.training.options import Request
from edgernn.training.task import Part

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.125  # of the rest: a tenth of the whole


@dataclass(frozen=True)
class Parts:
    dataset: Dataset
    recordings: dict[Part, list[Recording]]
    card: Card


def read(request: Request) -> Dataset:
    names = (request.label or "").split(",") if request.task == "forecast" else [request.label or ""]
    targets, time, groups = ([name for name in given if name] for given in (names, [request.time], [request.group]))
    dataset = read_source(
        request.data, "train", request.task, Roles(list(request.features or []), targets, time, groups)
    )
    rows = sum(len(one.x) for one in dataset.recordings)
    count = len(dataset.recordings)
    say(f"Read {rows:,} steps of {dataset.width} features, in {count:,} sequence{'s' * (count > 1)}.")
    if dataset.table:
        say(f"Columns: {_roles(dataset).describe()}.")
    first = dataset.recordings[0].x[0]
    if all(np.all(block == first) for one in dataset.recordings for block in in_blocks(one.x)):
        raise EdgernnError(f"{dataset.source} is constant in every feature, so there is nothing to learn from.")
    if request.task != "forecast":
        check_classes(dataset)
    return dataset


def check_classes(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        found = f"only the class {dataset.classes[0]!r}" if dataset.classes else "no labels"
        raise EdgernnError(f"{dataset.source} has {found}. It takes two classes to learn a difference.")
    say(f"Classes: {listing(dataset.classes)}.")


def divide(dataset: Dataset, request: Request, least: int = 1, test: list[Recording] | None = None) -> Parts:
    """`least` is the fewest steps that a piece of a recording is of use with. `test` is a part that is read already."""
    rest, test = dataset.recordings, test or _given_test(dataset, request)
    if test is None:
        (rest, test), how = _split(rest, dataset, request, TEST_SHARE, least)
        say(f"Test part: {how}.")
    (train, validation), how = _split(rest, dataset, request, VALIDATION_SHARE, least)
    say(f"Validation part: {how}.")
    table = dataset.table
    if table:
        fill = moments(one.x for one in train)[0].astype(np.float32)
        fill_leading(train + validation + test, fill)
        table = {**table, "fill": fill.tolist()}
    card = Card(request.task, dataset.classes, dataset.features, dataset.targets, table=table)
    return Parts(dataset, {"train": train, "validation": validation, "test": test}, card)


def _given_test(dataset: Dataset, request: Request) -> list[Recording] | None:
    source = request.data if request.test is None else request.test
    if request.test is None and not has_own_test(source):
        return None
    test = read_source(source, "test", request.task, _roles(dataset), settled=dataset.table is not None)
    if test.width != dataset.width:
        raise EdgernnError(f"{test.source}: the test part has {test.width} features, but training has {dataset.width}.")
    if test.precut != dataset.precut and request.task == "forecast":
        raise EdgernnError(f"{test.source} must be of the same kind as {dataset.source}: both series, or both windows.")
    if any(one.y is None for one in test.recordings):
        raise EdgernnError(f"{test.source} has no column {listing(dataset.targets)}, so it cannot be scored.")
    return (test.relabel(dataset.classes) if dataset.classes else test).recordings


def _roles(dataset: Dataset) -> Roles:
    return Roles(dataset.features, dataset.targets, **dataset.table) if dataset.table else Roles()


def _split(
    recordings: list[Recording], dataset: Dataset, request: Request, share: float, least: int
) -> tuple[Split, str]:
    """By the largest unit that leaves every class well represented on both sides."""
    classes, task = len(dataset.classes), request.task
    if task == "forecast" and not dataset.precut:
        horizon = request.horizon or 1
        split = split_latest(recordings, share, least - horizon, horizon)
        if all(any(len(one.x) >= least for one in side) for side in split):
            return split, "the latest steps"
    groups = {one.group for one in recordings} - {None}
    for grouped in (True, False) if len(groups) >= 2 else (False,):
        units = recordings if grouped else [replace(one, group=None) for one in recordings]
        kept, held = split_whole(units, classes, share)
        if held and _covers(kept, held, share) and (grouped or len(units) >= ENOUGH_TO_CHOOSE_FROM):
            names = listing(sorted({str(one.group) for one in held}))
            return (kept, held), f"the groups {names}" if grouped else f"the last {len(held):,} sequences"
    if not dataset.precut and task == "classify":
        stretches = [replace(one, group=None) for one in labelled_stretches(recordings)]
        kept, held = split_whole(stretches, classes, share)
        if held and _covers(kept, held, share):
            return (kept, held), "the last stretches of each class"
        kept, held = split_ends(stretches, share, least)
        if held:
            return (kept, held), "the end of each stretch of one class"
    elif task == "tag":
        kept, held = split_blocks(recordings, classes, share)
        if held:
            return (kept, held), "the latest stretches of time that leave every class to train on"
    elif held:
        return (kept, held), f"the last {len(held):,} sequences"
    raise EdgernnError(
        f"{dataset.source} is too small to hold a part out: {_size(recordings):,} steps in {len(recordings):,} "
        f"sequences are left, and each part needs {least:,} consecutive steps. Record more, or use a shorter --window."
    )


def _size(recordings: list[Recording]) -> int:
    return sum(len(one.x) for one in recordings)


def _covers(kept: list[Recording], held: list[Recording], share: float) -> bool:
    """Whether the held part is large enough, and has the classes that make up most of the data."""
    if _size(held) < share / 3 * _size(kept):
        return False
    if held[0].y is None or held[0].y.dtype.kind == "f":
        return True
    labels = [np.concatenate([np.ravel(one.y) for one in side if one.y is not None]) for side in (kept, held)]
    return bool(np.isin(labels[0], np.unique(labels[1])).mean() >= 0.8)
