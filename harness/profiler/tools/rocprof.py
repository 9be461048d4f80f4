"""Collects counters with `rocprof` v1, a shell script that does not quote its arguments."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.profiler.preset import Preset
from harness.profiler.tool import Request, Step, Tool, counter_list


class Rocprof(Tool):
    name = "rocprof"

    def steps(self, request: Request) -> list[Step]:
        flags = ["-i", str(counter_list(request)), "-o", str(request.folder / "rocprof.csv"), "--stats"]
        return [[str(request.executable), *flags, *request.program]]

    def why_unsupported(self, arch: str) -> str | None:
        if arch.startswith(("gfx8", "gfx90", "gfx94")):
            return None
        return f"rocprof v1 does not support {arch}; use --collector rocprofv3"

    def refuse(self, preset: Preset, command: Sequence[str], out: Path) -> None:
        if re.search(r"[^\w/.,+@=:-]", str(out)):
            raise UsageError(f"rocprof passes {out} to a shell unquoted; choose an --out without spaces or symbols")
        for word in (*command, *preset.args):
            if re.search(r'["$`\\]', word):
                raise UsageError(f"rocprof would pass the argument {word} to a shell unquoted; run it from a script")
