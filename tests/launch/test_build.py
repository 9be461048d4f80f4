import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from support import run

from harness.errors import HarnessError
from harness.files import shipped
from harness.launch import build as builder
from harness.launch.build import HOST, Target, build
from harness.launch.project import build_project
from harness.profiler.preset import Preset

PROJECT = """cmake_minimum_required(VERSION 3.21)
project(Apps NONE)
add_custom_target(toy ALL COMMAND sh "${CMAKE_SOURCE_DIR}/toy/toy.cpp" "${GPU_TARGETS}" VERBATIM)
"""
WORKS = 'mkdir toy; echo "for $1" > toy/toy'


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The one source file of a project that needs no compiler."""
    apps = tmp_path / "my apps"
    (apps / "toy").mkdir(parents=True)
    (apps / "CMakeLists.txt").write_text(PROJECT)
    (apps / "toy/CMakeLists.txt").touch()
    (apps / "toy/toy.cpp").write_text(WORKS)
    monkeypatch.setattr(builder, "shipped", lambda _: apps)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    return apps / "toy/toy.cpp"


def test_the_cache_is_keyed_by_sources_flags_compiler_and_architecture(source, script, monkeypatch):
    said = []

    def built(arch="gfx90a"):
        return build(["toy"], Target("amd", (arch,)), said.append)[0]

    assert built() == built()
    assert (len(said), built().read_text()) == (1, "for gfx90a\n")
    programs = {built(), built("gfx942")}
    source.write_text(f"{WORKS} # changed")
    programs.add(built())
    monkeypatch.setenv("HIPCC_COMPILE_FLAGS_APPEND", "-g")
    programs.add(built())
    monkeypatch.setenv("ROCM_PATH", str(script("bin/hipcc", "").parent.parent))
    programs.add(built())
    script("bin/hipcc", "a later release")
    assert len(programs | {built()}) == 6


def test_a_failed_build_shows_the_compilers_words_and_is_not_kept(source, tmp_path):
    source.write_text("mkdir toy; touch toy/toy; echo 'toy.cpp:1: error: no such thing' >&2; exit 1")
    with pytest.raises(HarnessError, match="error: no such thing"):
        build(["toy"], HOST, print)
    assert not list(tmp_path.glob("my cache/**/toy"))


def test_builds_that_race_without_locks_both_end_well(source, monkeypatch):
    monkeypatch.setattr(builder, "locked", lambda _: nullcontext())
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: build(["toy"], HOST, print)[0], range(2))
    assert (first, first.read_text()) == (second, "for \n")


@pytest.mark.slow
def test_what_build_copies_is_what_bin_dir_takes(launched):
    done = run("rocprof-harness", "build", "--simulate", "--rules", "gpu-connect", "--out", "my programs")
    program = Path(done.stdout.strip()).absolute()
    assert subprocess.run([program, "--help"], capture_output=True).returncode == 0
    _, record, _ = launched(preset=Preset("transferBench", args=("--help",)), command=(), bin_dir=Path("my programs"))
    assert record["command"][2] == str(program)


def test_a_misspelt_workload_gets_a_suggestion():
    done = run("rocprof-harness", "build", "--simulate", "transferbench")
    assert (done.returncode, 'did you mean "transferBench"' in done.stderr) == (2, True)


@pytest.mark.slow
def test_an_mpi_without_headers_costs_only_the_mpi_workload(tmp_path, monkeypatch):
    wrapper = tmp_path / "mpicxx"
    wrapper.write_text('#!/bin/sh\ncase "$*" in *show*) echo "-I/no/such/include -lmpi" ;; *) exit 1 ;; esac\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = build_project(shipped("apps") / "cpu", print, "mpi")
    assert subprocess.check_output([program], text=True).startswith("Skipped: built without MPI")
