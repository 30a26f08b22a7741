"""What is known about each kind of Keras layer. A rule is one function in `rules/`, registered with `@rule`."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgernn.ir.graph import Array

Options = dict[str, Any]


@dataclass(frozen=True)
class Rule:
    """How a layer is written in the graph language, and what a saved one holds."""

    # Takes a `Call`, then the layer's arguments and options under their Keras names. It accepts no others.
    lower: Callable[..., Any]
    # The names of its weights, in the order of saving. "folder/name" is a weight of a sublayer.
    weights: Callable[[Options], list[str]] = lambda options: []
    statistics: tuple[str, ...] = ()  # those of its weights that are not trained
    # Takes the layers that it wraps out of the options, and returns each, or a list, by its folder in a `.keras` file.
    inner: Callable[[Options], dict[str, Any]] = lambda options: {}
    only: Mapping[str, Any] = field(default_factory=dict)  # options that are supported at one value alone
    keeps_mask: bool = False  # its output has the mask of its input

    @property
    def accepts(self) -> set[str]:
        return set(list(inspect.signature(self.lower).parameters)[1:])


# By class name. Operations of `keras.ops` are "ops.<class>", and TensorFlow's in Keras 2 are "tf.<function>".
RULES: dict[str, Rule] = {}


def rule(*kinds: str, **facts: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(lower: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(kinds, Rule(lower, **facts)))
        return lower

    return register


def weights_named(*always: str, **unless_off: str) -> Callable[[Options], list[str]]:
    """For `Rule.weights`: `weights_named("kernel", bias="use_bias")` has a bias unless that option is false."""
    return lambda options: [*always, *(name for name, option in unless_off.items() if options.get(option, True))]


class Output(NamedTuple):
    """A tensor in a network: which output of which call of which layer."""

    layer: str
    call: int
    position: int


@dataclass(frozen=True)
class Use:
    """One call of a layer. Its arguments hold an `Output` wherever a tensor goes."""

    layer: "Layer"
    number: int
    args: list[Any]
    kwargs: Options


@dataclass(frozen=True)
class Wiring:
    """A Sequential or functional model."""

    inputs: dict[str, Output]  # by the names that the model's user knows
    outputs: list[tuple[str, Output]]
    uses: list[Use]  # in an order in which they can run


@dataclass(eq=False)
class Layer:
    """A saved layer or model."""

    kind: str
    name: str
    options: Options
    trainable: bool = True
    other_floats: bool = False  # its policy computes in 16 or 64 bits
    input_shape: list[int | None] | None = None  # with the batch axis, where the file gives it
    inner: dict[str, "Layer"] = field(default_factory=dict)
    wiring: Wiring | None = None
    weights: dict[str, Array] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # why it cannot be exported, whatever its inputs

    def parts(self) -> Iterator["Layer"]:
        """This layer and all that it holds, depth first."""
        yield self
        for layer in self.inner.values():
            yield from layer.parts()
