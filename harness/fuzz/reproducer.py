"""Converts a plan into a standalone C++ program that makes the same calls as the interpreter in `apps/plan`."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec.structs import asdict, replace

from harness.fuzz import plans
from harness.fuzz.plans import Plan
from harness.fuzz.program import PRINTED
from harness.profiler.plan_step import PlanStep

_STREAM = "stream({gpu}, {stream})"
_INSIDE = "..."
"""The placeholder in a code template for a step's nested steps."""


def _copy(source: str, destination: str, kind: str) -> str:
    call = f"CHECK(hipMemcpyAsync(to, from, {{bytes}}, hipMemcpy{kind}, on));"
    return _scope(f"hipStream_t on = {_STREAM};", f"void *from = {source}, *to = {destination};", "use({gpu});", call)


def _copy_2d(source: str, destination: str, kind: str) -> str:
    buffers = f"void *from = {source}, *to = {destination};".replace("{bytes}", "2 * {bytes} * {rows}")
    call = f"CHECK(hipMemcpy2DAsync(to, 2 * {{bytes}}, from, 2 * {{bytes}}, {{bytes}}, {{rows}}, hipMemcpy{kind}, on));"
    return _scope(f"hipStream_t on = {_STREAM};", buffers, call)


def _blocking_copy(source: str, destination: str, kind: str) -> str:
    call = f"CHECK(hipMemcpy(to, from, {{bytes}}, hipMemcpy{kind}));"
    return _scope(f"void *from = {source}, *to = {destination};", call)


def _scope(*lines: str) -> str:
    return "\n".join(["{{", *lines, "}}"])


_ON_GPU, _PINNED, _PAGEABLE = "on_gpu({gpu}, {bytes})", "pinned({bytes})", "std::calloc({bytes}, 1)"
_EVENT = f"hipEvent_t event = recorded_event({{gpu}}, {_STREAM});"
_START, _STOP = 'unsigned long id = roctx("roctxRangeStartA", {name});', 'roctx("roctxRangeStop", id);'
_WAIT = "wait_for_stream({gpu}, {stream});"
_CODE = {
    "region": "push({name});\n...\npop({name});",
    "roctx-range": 'roctx("roctxRangePushA", {name});\n...\nroctx("roctxRangePop");',
    "roctx-start-stop": _scope(_START, _INSIDE, _STOP),
    "roctx-handover": _scope(_START, _INSIDE, f"std::thread([id] {{{{ {_STOP} }}}}).join();"),
    "roctx-mark": 'roctx("roctxMarkA", {name});',
    "overlap": "overlap({name}, {next}, {microseconds}, !user_api());",
    "roctx-overlap": "overlap({name}, {next}, {microseconds}, true);",
    "pause": 'roctx("roctxProfilerPause", 0UL);\n...\n{wait}\nroctx("roctxProfilerResume", 0UL);',
    "thread": "run_threads({count}, [] {{\n...\n{wait}\n}});",
    "detached-thread": "detach_threads({count}, [] {{\n...\n{wait}\n}});",
    "leave-thread": "std::thread([] {{ while (true) usleep(1000); }}).detach();",
    "lock": "pthread_mutex_lock(&shared_lock);\nspin({microseconds});\npthread_mutex_unlock(&shared_lock);",
    "spin": "spin({microseconds});",
    "print": f'std::puts("{PRINTED}");',
    "fork": "if (!fork()) {{\n...\n{wait_for_threads}\nstd::{child_exit}(0);\n}}\nwait_for_child();",
    "exec": 'if (!fork()) execl("/proc/self/exe", "repro", "{number}", nullptr);\nwait_for_child();',
    "exit": "std::exit({status});",
    "raise": "std::raise(SIGINT);",
    "kernel": "LAUNCH(plain_kernel, {gpu}, {stream}, dim3{blocks}, dim3{threads});",
    "template-kernel": "LAUNCH(shapes::template_kernel<3>, {gpu}, {stream}, dim3{blocks}, dim3{threads});",
    "graph": "run_graph({gpu}, {stream}, {count}, captured_graph, [] {{\n...\n}});",
    "built-graph": "run_graph({gpu}, {stream}, {count}, built_graph, [] {{\n...\n}});",
    "wait": _WAIT,
    "wait-for-gpu": "use({gpu});\nCHECK(hipDeviceSynchronize());",
    "wait-for-event": _scope(_EVENT, "CHECK(hipEventSynchronize(event));", "CHECK(hipEventDestroy(event));"),
    "join-streams": _scope(
        f"{_STREAM};",
        "hipStream_t waiting = stream({gpu}, {stream} + 1);",
        _EVENT,
        "CHECK(hipStreamWaitEvent(waiting, event, 0));",
        "CHECK(hipEventDestroy(event));",
    ),
    "destroy-stream": f"{_WAIT}\nif ({_STREAM}) CHECK(hipStreamDestroy({_STREAM}));\n"
    "streams.erase({{{gpu}, {stream}}});",
    "copy-to-gpu": _copy(_PINNED, _ON_GPU, "HostToDevice"),
    "copy-to-host": _copy(_ON_GPU, _PINNED, "DeviceToHost"),
    "copy-within-gpu": _copy(_ON_GPU, _ON_GPU, "DeviceToDevice"),
    "copy-from-pageable": _copy(_PAGEABLE, _ON_GPU, "HostToDevice"),
    "copy-to-pageable": _copy(_ON_GPU, _PAGEABLE, "DeviceToHost"),
    "copy-to-peer": _scope(
        f"hipStream_t on = {_STREAM};",
        f"void *from = {_ON_GPU}, *to = on_gpu({{peer}}, {{bytes}});",
        "use({gpu});",
        "CHECK(hipMemcpyPeerAsync(to, {peer}, from, {gpu}, {bytes}, on));",
    ),
    "copy-2d-to-gpu": _copy_2d(_PINNED, _ON_GPU, "HostToDevice"),
    "copy-2d-to-host": _copy_2d(_ON_GPU, _PINNED, "DeviceToHost"),
    "copy-2d-within-gpu": _copy_2d(_ON_GPU, _ON_GPU, "DeviceToDevice"),
    "blocking-copy-to-gpu": _blocking_copy(_PINNED, _ON_GPU, "HostToDevice"),
    "blocking-copy-to-host": _blocking_copy(_ON_GPU, _PINNED, "DeviceToHost"),
    "memset": _scope(f"hipStream_t on = {_STREAM};", f"CHECK(hipMemsetAsync({_ON_GPU}, 7, {{bytes}}, on));"),
    "allocate": _scope(f"void* memory = {_ON_GPU};", _INSIDE, "CHECK(hipFree(memory));"),
    "allocate-pinned": _scope(f"void* memory = {_PINNED};", _INSIDE, "CHECK(hipHostFree(memory));"),
    "allocate-fine-grained": _scope("void* memory = fine_grained({gpu}, {bytes});", _INSIDE, "CHECK(hipFree(memory));"),
    "fail-device": "refused(hipSetDevice(999));",
    "fail-allocation": _scope("void* memory;", "refused(hipMalloc(&memory, 1ULL << 50));"),
    "fail-free": _scope("int not_hips;", "refused(hipFree(&not_hips));"),
    "fail-launch": _scope(
        f"hipStream_t on = {_STREAM};",
        "use({gpu});",
        "hipLaunchKernelGGL(plain_kernel, dim3(1), dim3(2048), 0, on, 0);",
        "refused(hipGetLastError());",
    ),
}
_NODES = {
    "kernel": "add_node(KERNEL_ADDRESS(plain_kernel), dim3{blocks}, dim3{threads});",
    "template-kernel": "add_node(KERNEL_ADDRESS(shapes::template_kernel<3>), dim3{blocks}, dim3{threads});",
}
"""The code templates for the steps of a graph that is built node by node instead of captured."""
_STREAM_NAMES: dict[int | str, str] = {"null": "NULL_STREAM", "blocking": "BLOCKING_STREAM"}
_RUN_ALONE = (*plans.CHILDREN, *plans.ENDINGS, "pause", "graph")


def reproducer(plan: Plan) -> str:
    """Returns the plan as C++ source, with only those helpers from `reproducer.txt` that it uses."""
    body = list(_Writer(plan).main())
    parts: list[str] = []
    for names, code in reversed(_helpers()):
        if re.search(rf"\b({'|'.join(names)})\b", "\n".join([*body, *parts])):
            parts.insert(0, code)
    includes = [part for part in parts if part.startswith("#include")]
    return "\n\n".join(filter(None, ["\n".join(includes), *parts[len(includes) :], _indented(body)])) + "\n"


@cache
def _helpers() -> list[tuple[list[str], str]]:
    """Parses `reproducer.txt` into its C++ helpers, and returns the names that each helper defines with its code.

    In the file, a line `== NAME ...` starts each helper. A helper may use only the helpers above it.
    """
    pieces = re.split(r"(?m)^== (.*)\n", Path(__file__).with_name("reproducer.txt").read_text())[1:]
    return [(names.split(), code.strip()) for names, code in zip(pieces[::2], pieces[1::2], strict=True)]


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        uses_streams = any("stream" in _CODE[one.step.do] for one in plans.walk(plan))
        self.wait = "wait_for_streams();" * uses_streams
        self.wait_for_threads = "wait_for_detached_threads();" * bool(plans.steps_of(plan, ["detached-thread"]))

    def main(self) -> Iterator[str]:
        children = [(number, step) for number, step in enumerate(self.plan) if step.do == "exec"]
        yield "int main(int argc, char** argv) {" if children else "int main() {"
        yield "std::setvbuf(stdout, nullptr, _IOLBF, 0);" * bool(plans.steps_of(self.plan, ["print"]))
        for number, step in children:
            yield f"if (argc > 1 && std::atoi(argv[1]) == {number}) {{"
            yield from (*self._inside(step), self.wait_for_threads, "return 0;", "}")
        peers = {(one.step.gpu, one.step.peer) for one in plans.steps_of(self.plan, ["copy-to-peer"])}
        yield from (f"enable_access({gpu}, {peer});" for gpu, peer in sorted(peers))
        for number, step in enumerate(self.plan):
            yield self.wait_for_threads * (step.do in _RUN_ALONE)
            yield self.wait * (step.do in plans.ENDINGS)
            yield from self._step(step, number)
        if not plans.steps_of(self.plan, plans.ENDINGS):
            yield from (self.wait_for_threads, self.wait)
        yield from ("return 0;", "}")

    def _step(self, step: PlanStep, number: int = 0, code: Mapping[str, str] = _CODE) -> Iterator[str]:
        values = asdict(step) | {"name": _literal(step.name), "next": _literal(f"{step.name}_next"), "number": number}
        values["stream"] = _STREAM_NAMES.get(step.stream, step.stream)
        # HIP's exit handlers must not run in a forked child.
        values |= vars(self) | {"child_exit": "_Exit" if plans.gpus_needed(self.plan) else "exit"}
        yield f"for (int round = 0; round < {step.times}; ++round) {{" * (step.times > 1)
        yield self.wait * (step.do == "pause")
        for line in code[step.do].split("\n"):
            yield from self._inside(step) if line == _INSIDE else [line.format(**values)]
        yield "}" * (step.times > 1)

    def _inside(self, step: PlanStep) -> Iterator[str]:
        for inner in step.steps:
            placed = replace(inner, gpu=step.gpu, stream=step.stream) if step.do == "graph" else inner
            yield from self._step(placed, code=_NODES if step.do == "built-graph" else _CODE)


def _literal(text: str) -> str:
    """Returns the text as a C++ string literal.

    Escapes are octal because an octal escape ends after three digits. `?` is escaped because it could begin a trigraph.
    """
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _indented(lines: list[str]) -> str:
    depth, result = 0, []
    for line in filter(None, lines):
        depth -= line.startswith("}")
        result.append("    " * depth + line)
        depth += line.endswith("{")
    return "\n".join(result)
