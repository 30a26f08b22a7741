import os
import re
import shutil
import subprocess
import sysconfig

import pytest

from tests.backends.tflite.models import converted
from tests.support import missing


def left_to_the_cpu(flatbuffer, folder):
    """How many operators Arm's compiler does not give to an Ethos-U55, and of which kinds it complains."""
    vela = os.environ.get("EDGERNN_TEST_VELA") or shutil.which("vela", path=sysconfig.get_path("scripts"))
    (folder / "net.tflite").write_bytes(flatbuffer)
    command = [vela or missing("vela, from ethos-u-vela"), "net.tflite", "--accelerator-config", "ethos-u55-128"]
    report = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return int(re.search(r"CPU operators = (\d+)", report)[1]), set(re.findall(r"operator: (\w+)", report))


@pytest.mark.parametrize("kind", ["lstm", "gru", "gru_reset_before", "rnn", "uneven", "strided", "probabilities"])
def test_an_ethos_u55_takes_all_of_an_int16_model(kind, tmp_path):
    assert left_to_the_cpu(converted(kind, "int16").stages[0].flatbuffer, tmp_path) == (0, set())


@pytest.mark.parametrize(("kind", "products"), [("lstm", 2), ("gru", 4)])
def test_int8_leaves_a_cast_for_each_product(kind, products, tmp_path):
    assert left_to_the_cpu(converted(kind, "int8").stages[0].flatbuffer, tmp_path) == (products, {"CAST"})
