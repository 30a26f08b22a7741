import pytest

from tests.support import need_module


@pytest.fixture(scope="session")
def keras():
    return need_module("keras")


@pytest.fixture(scope="session")
def keras_2():
    return need_module("tf_keras")
