import tarfile

import pytest
from support import TRACES, recorded_copy


@pytest.fixture
def folder(tmp_path):
    return recorded_copy(tmp_path)


@pytest.fixture
def silent(tmp_path):
    return recorded_copy(tmp_path, "gpu-connect-one-gpu-silent")


def unpacked(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(TRACES / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="session")
def launches(tmp_path_factory):
    return unpacked("launches", tmp_path_factory)


@pytest.fixture(scope="session")
def virtual(tmp_path_factory):
    return unpacked("virtual-gpus", tmp_path_factory)


@pytest.fixture(scope="session")
def cpu(tmp_path_factory):
    return unpacked("cpu", tmp_path_factory)


@pytest.fixture(scope="session")
def formats(tmp_path_factory):
    return unpacked("formats", tmp_path_factory)


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    return unpacked("emulated", tmp_path_factory)


@pytest.fixture(scope="session")
def real_shapes(tmp_path_factory):
    return unpacked("real-shapes", tmp_path_factory)


@pytest.fixture(scope="session")
def real_stack(tmp_path_factory):
    return unpacked("real-stack", tmp_path_factory)


@pytest.fixture(scope="session")
def modes(tmp_path_factory):
    return unpacked("modes", tmp_path_factory)


@pytest.fixture(scope="session")
def live_runs(tmp_path_factory):
    return unpacked("live-runs", tmp_path_factory)


@pytest.fixture(scope="session")
def cpu_1_8(tmp_path_factory):
    return unpacked("cpu-1.8", tmp_path_factory)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return unpacked("programs", tmp_path_factory)


@pytest.fixture(scope="session")
def families(tmp_path_factory):
    return unpacked("families", tmp_path_factory)


@pytest.fixture(scope="session")
def fuzz_cases(tmp_path_factory):
    return unpacked("fuzz", tmp_path_factory)


@pytest.fixture(scope="session")
def cpu_domains(tmp_path_factory):
    return unpacked("domains-cpu", tmp_path_factory)


@pytest.fixture(scope="session")
def gpu_domains(tmp_path_factory):
    return unpacked("domains-gpu", tmp_path_factory)
