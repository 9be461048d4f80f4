import pytest
from support import recorded_copy


@pytest.fixture
def folder(tmp_path):
    return recorded_copy(tmp_path)


@pytest.fixture
def silent(tmp_path):
    return recorded_copy(tmp_path, "gpu-connect-one-gpu-silent")
