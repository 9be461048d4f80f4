import tarfile

import pytest
from support import TRACES, recorded_copy


@pytest.fixture
def folder(tmp_path):
    return recorded_copy(tmp_path)


@pytest.fixture
def silent(tmp_path):
    return recorded_copy(tmp_path, "gpu-connect-one-gpu-silent")


@pytest.fixture(scope="session")
def launches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(TRACES / "launches.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "launches"
