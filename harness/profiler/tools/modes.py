"""The launch modes other than plain `rocprof-sys-run`."""

from pathlib import PurePath

from harness.profiler.preset import BASELINE, Preset
from harness.profiler.tool import PID, Mode, Request, Step, Target
from harness.profiler.versions import has
from harness.profiler.wrappers import is_interpreter

_INSTRUMENTER = "rocprof-sys-instrument"
_ATTACHER = "rocprof-sys-attach"


class Baseline(Mode):
    """Runs the command as it is, without putting a profiler's launcher in front of it.

    This also suits a command that is itself a rocprof-sys tool, or a program that loads the profiler by itself.
    """

    name = mode = BASELINE
    formats = ()

    def steps(self, request: Request) -> list[Step]:
        return [list(request.program)]


class Sample(Mode):
    name = mode = "sample"

    def program(self, version: str, preset: Preset) -> str:
        return "rocprof-sys-sample"

    def steps(self, request: Request) -> list[Step]:
        return [[str(request.executable), *request.flags, "--", *request.program]]


class Rewrite(Mode):
    name = mode = "rewrite"
    instruments = True

    def program(self, version: str, preset: Preset) -> str:
        return _INSTRUMENTER

    def preparations(self, request: Request) -> list[Step]:
        return [
            [str(request.executable), "-o", _rewritten(request), *_instrumenting(request), "--", request.program[0]]
        ]

    def steps(self, request: Request) -> list[Step]:
        return [[str(request.launcher), "--", _rewritten(request), *request.program[1:]]]


class Instrument(Mode):
    name = mode = "instrument"
    instruments = True

    def program(self, version: str, preset: Preset) -> str:
        return _INSTRUMENTER

    def steps(self, request: Request) -> list[Step]:
        return [[str(request.executable), *_instrumenting(request), "--", *request.program]]


class Causal(Mode):
    name = mode = "causal"
    formats = ("causal",)

    def program(self, version: str, preset: Preset) -> str:
        return "rocprof-sys-causal"

    def steps(self, request: Request) -> list[Step]:
        unit = _unless_given(request, ("-m", "--mode"), "function")
        return [[str(request.executable), "--reset", *unit, *request.flags, "--", *request.program]]


class Python(Mode):
    name = mode = prerequisite = "python"

    def steps(self, request: Request) -> list[Step]:
        program = list(request.program)
        interpreter = program.pop(0) if is_interpreter(program[0]) else str(request.python or "python3")
        return [[interpreter, "-m", "rocprofsys", *request.flags, "--", *program]]


class Attach(Mode):
    """Attaches the profiler to a running program, through Dyninst or rocprofiler-sdk.

    A version that supports both uses rocprofiler-sdk for a GPU program.
    """

    name = mode = "attach"
    prerequisite = "ptrace"
    instruments = True

    def program(self, version: str, preset: Preset) -> str:
        by_sdk = has(version, "sdk_attach") and (preset.gpus_needed or not has(version, "dyninst_attach"))
        return _ATTACHER if by_sdk else _INSTRUMENTER

    def target(self, request: Request) -> Target:
        by_sdk = self.program(request.version, request.preset) == _ATTACHER
        return Target(list(request.program), {"ROCP_TOOL_ATTACH": "1"} if by_sdk else {}, outlives=by_sdk)

    def steps(self, request: Request) -> list[Step]:
        if self.program(request.version, request.preset) == _INSTRUMENTER:
            return [[str(request.executable), *request.flags, "-p", PID, "--", *request.program]]
        count = request.preset.attachments
        folders = [request.folder / f"attach-{n + 1}" for n in range(count)] if count > 1 else [request.folder]
        flags = [*_unless_given(request, ("-d", "--duration"), "5"), *request.flags]
        return [[str(request.executable), "-p", PID, *flags, "-o", str(folder)] for folder in folders]


def _rewritten(request: Request) -> str:
    return str(request.folder / f"{PurePath(request.program[0]).name}.inst")


def _instrumenting(request: Request) -> list[str]:
    lists = ["--dump-info"] if has(request.version, "instrumenter_lists_on_request") else []
    return [*request.flags, *lists, *_unless_given(request, ("--print-instrumented",), "functions")]


def _unless_given(request: Request, spellings: tuple[str, ...], value: str) -> list[str]:
    return [] if any(flag.partition("=")[0] in spellings for flag in request.flags) else [spellings[0], value]
