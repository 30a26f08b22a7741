import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgernn.importers.onnx.schema import values_of

TYPES = "FLOAT DOUBLE FLOAT16 BFLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"


@pytest.mark.parametrize("name", TYPES.split())
def test_tensors_read_as_onnx_reads_them(name):
    kind = getattr(TensorProto, name)
    values = np.array([[0, 1.5, -2], [100, -7, 3]])
    values = (abs(values) if name[0] == "U" else values).astype(helper.tensor_dtype_to_np_dtype(kind))
    in_field, raw = helper.make_tensor("t", kind, values.shape, values.ravel()), numpy_helper.from_array(values)
    np.testing.assert_array_equal(values_of(in_field, None), values.astype(float))
    np.testing.assert_array_equal(values_of(raw, raw.raw_data), values.astype(float))


def test_the_onnx_package_is_not_imported_but_still_can_be():
    code = "import sys, edgernn.importers.onnx; assert 'onnx' not in sys.modules; import onnx; onnx.ModelProto()"
    subprocess.run([sys.executable, "-c", code], check=True)
