"""TensorFlow and Keras, imported quietly and on first use, so that bad input is refused without waiting for them."""

import ctypes
import os
import platform
import sys
import warnings
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgernn.errors import EdgernnError

__all__ = ["keras", "tf"]


def _keep_freed_memory() -> None:
    """glibc hands XLA's scratch memory back after every update. Faulting it in again takes a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, 256 << 20), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@cache
def _start() -> None:
    _keep_freed_memory()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
    # TensorFlow's C++ writes to the descriptor before it reads its own log level.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            tensorflow = import_module("tensorflow")
            # XLA announces its first compilation, whatever the log level.
            tensorflow.function(lambda x: x + x, jit_compile=True, autograph=False)(tensorflow.constant(0.0))
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")  # each layer is given its mask
    tensorflow.get_logger().setLevel("ERROR")
    if (backend := import_module("keras").backend.backend()) != "tensorflow":
        raise EdgernnError(f"Keras is already running on {backend}. Set KERAS_BACKEND=tensorflow to train.")


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        _start()
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras, tf = _Deferred("keras"), _Deferred("tensorflow")
