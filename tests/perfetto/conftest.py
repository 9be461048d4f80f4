import sys
from pathlib import Path

import pytest

from harness.profiler.formats.perfetto.reader import read_trace

sys.path.insert(0, str(Path(__file__).parent))  # `tests/perfetto` cannot be a package: the library has that name


@pytest.fixture
def read(tmp_path):
    """Reads bytes as a trace file."""

    def read_bytes(data):
        path = tmp_path / "trace.proto"
        path.write_bytes(data)
        return read_trace(path)

    return read_bytes
