"""Small Keras models, and the command line, for tests of the whole path."""

import json

from click.testing import CliRunner

from edgernn.cli import main


def keras_model(cell="GRU", inputs=3, units=8, outputs=2, *, steps=None, each_step=True, activation=None, seed=0):
    import keras

    keras.utils.set_random_seed(seed)
    recurrent = getattr(keras.layers, cell)(units, return_sequences=each_step, name="memory")
    return keras.Sequential(
        [keras.Input((steps, inputs)), recurrent, keras.layers.Dense(outputs, activation, name="head")]
    )


def command(*arguments, stdin=None):
    """An exception other than a clean exit fails the test, since a user would see its traceback."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def json_of(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
