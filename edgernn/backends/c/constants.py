"""A model's constant arrays. Equal ones are stored once."""

import hashlib
from collections.abc import Iterable

import numpy as np

from edgernn.backends.c.instruction_sets import InstructionSet
from edgernn.backends.c.products import Product, weight_stream
from edgernn.backends.c.text import Names, array
from edgernn.ir.graph import Array


def _digest(arrays: Iterable[Array]) -> bytes:
    digest = hashlib.sha256()
    for each in arrays:
        digest.update(f"{each.dtype}{each.shape}".encode())
        digest.update(np.ascontiguousarray(each).data)
    return digest.digest()


class Constants:
    def __init__(self) -> None:
        self._names = Names()
        self._arrays: dict[bytes, tuple[str, Array]] = {}
        self._streams: dict[bytes, tuple[str, list[Product]]] = {}
        self.headers: set[str] = set()  # kernels that only some models need

    def add(self, stem: str, values: Array) -> str:
        """The name of an array with these values, which is the same on every core."""
        if (key := _digest([values])) not in self._arrays:
            self._arrays[key] = (self._names.new(stem), values)
        return self._arrays[key][0]

    def add_weights(self, stem: str, products: list[Product]) -> str:
        """The name of a loop's weights, which each instruction set lays out in its own way."""
        shapes = [np.array([len(each.gates), each.bits, each.shift, *each.parts]) for each in products]
        gates = [gate[attr] for each in products for gate in each.gates for attr in ("weights", "bias", "multiplier")]
        if (key := _digest([*shapes, *gates])) not in self._streams:
            self._streams[key] = (self._names.new(stem), products)
        return self._streams[key][0]

    @property
    def weight_count(self) -> int:
        """Zeros included."""
        return sum(gate["weights"].size for _, each in self._streams.values() for one in each for gate in one.gates)

    @property
    def shared_bytes(self) -> int:
        return sum(values.nbytes for _, values in self._arrays.values())

    def definitions(self) -> list[str]:
        return [array(*each) for each in self._arrays.values()]

    def weights(self, instruction_set: InstructionSet) -> dict[str, Array]:
        return {name: weight_stream(products, instruction_set) for name, products in self._streams.values()}
