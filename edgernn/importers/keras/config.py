"""From the saved JSON to layers, noting in each whatever rules it out."""

import json
import re
from collections import Counter
from itertools import count
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.registry import RULES, Layer, Options
from edgernn.importers.keras.rules.activations import is_known
from edgernn.importers.keras.wiring import chain, connect, decode

MAX_DESCRIPTION = 2 << 20
MAX_LAYERS = 1_000
MAX_DEPTH = 16

_MODELS = ("Sequential", "Functional", "Model")
_KERAS_MODULES = ("keras", "tf_keras", "tensorflow")
HOLDS_CODE = "holds Python code, which edgernn never runs: rewrite it with built-in layers or keras.ops"
# Options that change training, speed or bookkeeping, but never a prediction.
_WITHOUT_EFFECT = re.compile(
    r"\w+_(regularizer|constraint)|name|trainable|dtype|autocast|seed|(recurrent_)?dropout|use_cudnn"
    r"|implementation|batch_(input_)?shape|input_(shape|length)"
)
_ALWAYS_ONLY = {"training": False, "quantization_config": None, "lora_rank": None, "sparse": False, "ragged": False}


def _is_built_in(saved: Options) -> bool:
    return str(saved.get("module", "keras")).split(".")[0] in _KERAS_MODULES


def _kind_of(saved: Options, options: Options) -> str:
    kind, module = str(saved["class_name"]), saved.get("module") or ""
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        return f"tf.{options.pop('function')}"
    if kind in (*_MODELS, "InputLayer") or "layers" in module or "trainable" in options:
        return kind
    return f"ops.{kind}" if f"ops.{kind}" in RULES or ".ops." in module else kind


def accepted_options(layer: Layer, options: Options) -> Options:
    """Those that the layer's rule takes. Any other that could change the result becomes a fault of the layer."""
    rule = RULES[layer.kind]
    accepts, only = rule.accepts | {"mask"}, {**_ALWAYS_ONLY, **rule.only}
    for key, value in options.items():
        if key in only:
            if value is not None and value != only[key]:
                layer.faults.append(f"has {key}={value!r:.40}, but only {only[key]!r} is supported")
        elif key not in accepts:
            if not _WITHOUT_EFFECT.fullmatch(key):
                layer.faults.append(f"has the option {key!r:.40}, which edgernn does not know")
        elif key.endswith("activation") and not is_known(value):
            layer.faults.append(f"has the {key} {value!r:.80}, which is custom code or is not supported")
    return {key: value for key, value in options.items() if key in accepts}


class _Parser:
    def __init__(self) -> None:
        self.numbers = count(1)

    def layer(self, saved: Options, depth: int) -> Layer:
        if depth > MAX_DEPTH or next(self.numbers) > MAX_LAYERS:
            raise EdgernnError(f"it is past the limit of {MAX_LAYERS:,} layers, nested at most {MAX_DEPTH} deep")
        # Up to Keras 2.2.2, a Sequential model's configuration is its list of layers.
        options = {"layers": saved["config"]} if isinstance(saved["config"], list) else dict(saved["config"])
        kind = _kind_of(saved, options)
        name = saved.get("name") or options.get("name") or f"{kind.lower()}_{next(self.numbers)}"
        layer = Layer(kind, str(name), {}, bool(options.get("trainable", True)))
        if kind == "Lambda" or not _is_built_in(saved):
            layer.faults.append(HOLDS_CODE)
        elif kind in _MODELS:
            self._model(layer, options, depth)
        elif kind in RULES:
            self._plain(layer, options, depth)
        elif kind != "InputLayer":
            layer.faults.append("is custom code, or a kind of layer that is not supported")
        layer.other_floats = bool(re.search(r"float(16|64)", str(options.get("dtype"))))
        if re.search(r"Quantized|_from_", str(options.get("dtype"))):
            layer.faults.append("was quantized by Keras: export the float model")
        shapes = [options.get(key) for key in ("batch_shape", "batch_input_shape", "build_input_shape")]
        shapes += [inner.input_shape for inner in list(layer.inner.values())[:1] if kind != "TimeDistributed"]
        shapes += [(saved.get("build_config") or {}).get("input_shape")] if layer.wiring else []
        layer.input_shape = next((decode(shape) for shape in shapes if shape), None)
        return layer

    def _group(self, group: str, saved: list[Options], depth: int) -> dict[str, Layer]:
        return {f"{group}/{index}": self.layer(each, depth + 1) for index, each in enumerate(saved)}

    def _model(self, model: Layer, options: Options, depth: int) -> None:
        if "layers" not in options:
            model.faults.append(HOLDS_CODE)
            return
        model.inner = self._group("layers", options["layers"], depth)
        layers = list(model.inner.values())
        if repeated := [name for name, times in Counter(layer.name for layer in layers).items() if times > 1]:
            raise EdgernnError(f'it has more than one layer named "{repeated[0]}"')
        model.wiring = chain(layers) if model.kind == "Sequential" else connect(options, layers)
        for use in model.wiring.uses:
            if use.layer.wiring and use.kwargs.get("training"):
                use.layer.faults.append("is called with training=True")
            elif use.layer.kind in RULES:
                for key in use.kwargs.keys() - accepted_options(use.layer, use.kwargs).keys():
                    del use.kwargs[key]

    def _plain(self, layer: Layer, options: Options, depth: int) -> None:
        inner = RULES[layer.kind].inner(options)
        for key in [key for key in options if key.endswith("activation") and isinstance(options[key], dict)]:
            if options[key]["class_name"] != "function":
                inner[key] = options.pop(key)
            elif _is_built_in(options[key]):
                options[key] = options[key]["config"]
        for folder, saved in inner.items():
            if isinstance(saved, list):
                layer.inner |= self._group(folder, saved, depth)
            else:
                layer.inner[folder] = self.layer(saved, depth + 1)
        layer.options = accepted_options(layer, decode(options))
        layer.options |= {key: layer.inner[key] for key in inner if key.endswith("activation")}


def parse_model(config: Any) -> Layer:
    if len(json.dumps(config)) > MAX_DESCRIPTION:
        raise EdgernnError(f"its description of the layers is past the limit of {MAX_DESCRIPTION >> 20} MiB")
    return _Parser().layer(config, 0)
