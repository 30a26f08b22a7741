"""Finding each layer's weights: by folder in a `.keras` file, and by order in a `.h5` file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from edgernn.importers.keras.archive import Saved
from edgernn.importers.keras.hdf5 import Hdf5
from edgernn.importers.keras.registry import RULES, Layer

Slot = tuple[Layer, str]
# Keras 2.13 stores layers under this list, where each one with weights comes twice.
_OLD_LIST = "layer_checkpoint_dependencies"


def attach_weights(model: Layer, saved: Saved) -> None:
    """A layer whose saved weights are not those of its kind gets a fault."""
    if saved.is_archive:
        _attach_by_folder(model, saved.weights)
    else:
        for layer in model.inner.values():
            _attach_in_order(layer, saved.weights)


def _names(layer: Layer) -> list[str]:
    return RULES[layer.kind].weights(layer.options) if layer.kind in RULES else []


def _fill(owner: Layer, slots: list[Slot], paths: list[str], file: Hdf5) -> None:
    if len(slots) != len(paths):
        owner.faults.append(f"has {len(paths)} arrays of weights, not {len(slots)}: it is custom code, or is damaged")
        return
    for (layer, name), path in zip(slots, paths, strict=True):
        layer.weights[name] = file.array(path)


def _inner_folders(layer: Layer, listed_twice: bool) -> Iterator[tuple[str, Layer]]:
    """The layers of a list lie under their classes, as dense, dense_1 and simple_rnn."""
    seen = Counter[str]()
    for key, inner in layer.inner.items():
        group, in_list, _ = key.partition("/")
        word = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", inner.kind).lower()
        yield (f"{group}/{word}{f'_{seen[word]}' if seen[word] else ''}" if in_list else key), inner
        seen[word] += 2 if listed_twice and layer.wiring and any(map(_names, inner.parts())) else 1


def _attach_by_folder(model: Layer, file: Hdf5) -> None:
    folders: dict[str, dict[int, str]] = defaultdict(dict)
    for path in file.paths:
        # Older releases wrote backslashes on Windows, and the names of private attributes.
        plain = re.sub(r"[\\/]_?", "/", f"/{path}").replace(f"/{_OLD_LIST}/", "/layers/")
        if found := re.fullmatch(r"(.*/)vars/(\d{1,4})", plain):
            folders[found[1]][int(found[2])] = path
    loaded: dict[str, Layer] = {}
    listed_twice = any(_OLD_LIST in path for path in file.paths)

    def attach(layer: Layer, folder: str, label: str) -> None:
        names = _names(layer)
        homes = dict.fromkeys(["", *(name[: name.rfind("/") + 1] for name in names)])
        paths = [path for home in homes for _, path in sorted(folders[folder + home].items())]
        if names and not paths and label in loaded:  # a layer that two nested models share is stored once
            layer.weights = loaded[label].weights
        elif not layer.faults:
            _fill(layer, [(layer, name) for name in names], paths, file)
            loaded[label] = layer
        for key, inner in _inner_folders(layer, listed_twice):
            attach(inner, f"{folder}{key}/", inner.name if layer.wiring else f"{label}/{key}")

    attach(model, "/", "")


def _slots(layer: Layer) -> tuple[list[Slot], list[Slot]]:
    """Keras lists a layer's trained weights, its sublayers' among them, and then the others."""
    statistics = RULES[layer.kind].statistics if layer.kind in RULES else ()
    trained = [(layer, name) for name in _names(layer) if name not in statistics]
    frozen = [(layer, name) for name in _names(layer) if name in statistics]
    for inner in layer.inner.values():
        for group, more in zip((trained, frozen), _slots(inner), strict=True):
            group.extend(more)
    return (trained, frozen) if layer.trainable else ([], trained + frozen)


def _attach_in_order(layer: Layer, file: Hdf5) -> None:
    if not any(part.faults for part in layer.parts()):
        group = f"model_weights/{layer.name}"
        names = file.names(group, "weight_names") if group in file.paths else []
        trained, frozen = _slots(layer)
        _fill(layer, trained + frozen, [f"{group}/{name}" for name in names], file)
