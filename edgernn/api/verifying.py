"""`edgernn.verify`: an export against its source model, on the user's data."""

from os import PathLike
from typing import Any

import numpy as np

from edgernn.console import say
from edgernn.data.decoding import translate_greedily
from edgernn.data.samples import read_samples
from edgernn.data.scoring import best_classes, score
from edgernn.data.text_scoring import bleu
from edgernn.data.tokens import tokenizers
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences, run, run_raw, to_integers, to_real
from edgernn.ir.model import Model
from edgernn.passes.error import output_error
from edgernn.passes.held_out import ends_in_probabilities
from edgernn.runtime.folder import Export, open_export
from edgernn.runtime.loading import open_stream


def _is_classifier(model: Model, metrics: dict[str, float]) -> bool:
    if model.card.task:
        return model.card.task != "forecast"
    return "accuracy" in metrics if metrics else ends_in_probabilities(model)


def _outside_calibration(export: Export, inputs: Sequences) -> list[dict[str, Any]]:
    """The channels on which the data leaves the range that was calibrated, where the export may saturate."""
    found, features = [], export.plan.source.card.features
    for name, calibrated in export.manifest["calibrated_range"].items():
        rows = np.vstack(inputs[name])
        shares = ((rows < calibrated["low"]) | (rows > calibrated["high"])).mean(axis=0)
        found += [
            {
                "input": name,
                "channel": features[channel] if len(features) == len(shares) else int(channel),
                "share": float(shares[channel]),
                "found": [float(rows[:, channel].min()), float(rows[:, channel].max())],
                "calibrated": [calibrated["low"][channel], calibrated["high"][channel]],
            }
            for channel in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        ]
    return found


def _source_outputs(source: Model, inputs: Sequences) -> Sequences:
    with np.errstate(all="ignore"):
        outputs = run(source, inputs)
    if not all(np.isfinite(values).all() for each in outputs.values() for values in each):
        raise EdgernnError(
            "the source model itself overflows on this data, so there is nothing to compare with.\n"
            "Check that the data is in the units, and no longer than the sequences, that the model was trained on."
        )
    return outputs


def _through(export: Export, backend: str, inputs: Sequences) -> Sequences:
    stream = open_stream(export, backend)
    results = [stream.run_flat(dict(zip(inputs, each, strict=True))) for each in zip(*inputs.values(), strict=True)]
    return {port.name: [result[port.name] for result in results] for port in export.plan.source.outputs}


def _on_device(export: Export, inputs: Sequences, target: str, port: str | None) -> tuple[Sequences, bool]:
    """The C's outputs, and whether they equal the integer interpreter's."""
    from edgernn.device.running import run_on

    model = export.plan.model
    integers = to_integers(model.inputs, inputs)
    got, defined = run_on(export.plan, integers, target, port), run_raw(model, integers)
    exact = all(np.array_equal(a, b) for name in defined for a, b in zip(got[name], defined[name], strict=True))
    return to_real(model.outputs, got), exact


def _bleu(export: Export, inputs: Sequences, references: list[str]) -> dict[str, Any]:
    """Of what the export, on this computer, and the source model write by themselves."""
    source, formats = export.plan.source, export.manifest["formats"]
    stream, writer = open_stream(export, "native" if "c" in formats else formats[0]), tokenizers(source.card)[1]
    sentences = inputs[source.inputs[0].name]

    def next_scores(sources: list[Array], beginnings: list[Array]) -> list[Array]:
        given = dict(zip(inputs, (sources, [each[:, None] for each in beginnings]), strict=True))
        return [scores[-1] for scores in run(source, given)[source.outputs[0].name]]

    written = {
        "metrics": map(stream.translate_tokens, sentences),
        "source_metrics": translate_greedily(next_scores, sentences, source.window or 0),
    }
    return {key: {"bleu": bleu([*map(writer.decode, tokens)], references)} for key, tokens in written.items()}


def verify(
    folder: str | PathLike[str], data: Any, target: str = "host", port: str | None = None, limit: int | None = None
) -> dict[str, Any]:
    """Run the export's C on `target`, or on the board at `port`, over `data`: its test part, if it has one.

    `limit` takes an even spread of that many sequences. On the host, the `.tflite` is measured too.
    """
    if limit is not None and limit < 1:
        raise EdgernnError(f"--limit is a number of sequences above zero, and got {limit}.")
    export = open_export(folder)
    source, formats = export.plan.source, export.manifest["formats"]
    samples = read_samples(data, source, "test")
    chosen = np.unique(np.linspace(0, len(samples) - 1, min(limit or len(samples), len(samples))).round()).astype(int)
    inputs = {name: [each[index] for index in chosen] for name, each in samples.inputs.items()}
    targets = samples.targets and [samples.targets[index] for index in chosen]
    expected, first = _source_outputs(source, inputs), source.outputs[0].name
    on_host = target == "host" and not port
    if "c" in formats or not on_host:
        got, exact = _on_device(export, inputs, target, port)
    else:
        got, exact = _through(export, formats[0], inputs), None
    result = {
        "target": port or target,
        "sequences": len(chosen),
        "error": output_error(got, expected),
        "bit_exact": exact,
        "outside_calibration": _outside_calibration(export, inputs),
    }
    # A lone score that goes well below zero is a logit, and says yes from zero on.
    threshold = 0.0 if min(map(np.min, expected[first])) < -0.5 else 0.5
    if metrics := score(source.card, got[first], targets, threshold):
        result |= {"metrics": metrics, "source_metrics": score(source.card, expected[first], targets, threshold)}
    elif source.card.task == "translate" and targets:
        result |= _bleu(export, inputs, targets)
    elif targets:
        say(
            f"The data's targets are not scored: they are missing, or fit no output of shape {got[first][0].shape}. "
            "Classes count from 0."
        )
    if _is_classifier(source, metrics):
        agreed = best_classes(got[first], threshold) == best_classes(expected[first], threshold)
        result["agreement"] = float(agreed.mean())
    if on_host and "tflite" in formats:
        result["tflite_error"] = output_error(_through(export, "tflite", inputs), expected)
    return result
