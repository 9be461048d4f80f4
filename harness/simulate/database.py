"""Writes the mock profiler's rocpd database, with the same row layout as the real profiler's database."""

import os
import sqlite3
import zlib
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from harness.simulate import dialects
from harness.simulate.activity import Event
from harness.simulate.capture import Capture, copy_name, kernel_name

_ARGUMENT_TYPES = {
    **dict.fromkeys(("dst", "ptr"), "void*"),
    **dict.fromkeys(("src", "function_address"), "void const*"),
    **dict.fromkeys(("size", "sizeBytes", "sharedMemBytes"), "unsigned long"),
    **dict.fromkeys(("numBlocks", "dimBlocks"), "rocprofiler_dim3_t"),
    "kind": "hipMemcpyKind",
    "stream": "ihipStream_t*",
}


def write_database(capture: Capture, path: Path) -> None:
    guid = os.urandom(16).hex()
    tables = _Rows(capture, guid)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(Path(__file__).with_name("schema.sql").read_text().replace("@", guid))
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table.endswith(guid):
                connection.execute(f"CREATE VIEW {table.removesuffix(f'_{guid}')} AS SELECT * FROM {table}")
        for table, columns in tables.columns.items():
            insert = f"INSERT INTO rocpd_{table}_{guid} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            connection.executemany(insert, tables.rows[table])
        connection.commit()
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as file:
            connection.backup(file)


class _Rows:
    """Builds the rows of every table. A row's id is its position in the table, unless it is given explicitly."""

    def __init__(self, capture: Capture, guid: str) -> None:
        self.capture = capture
        self.columns: dict[str, tuple[str, ...]] = {}
        self.rows: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self.known: dict[object, int] = {}
        self.owner = {"nid": zlib.crc32(os.uname().nodename.encode()), "pid": capture.pid}
        for tag, value in (("schema_version", "3"), ("uuid", f"_{guid}"), ("guid", guid)):
            self._add("metadata", tag=tag, value=value)
        self._process()
        self._agents()
        self._samples()
        self._regions()
        self._kernels()
        self._memory()

    def _add(self, table: str, **row: object) -> int:
        if table not in self.columns:
            self.columns[table] = tuple(row)
        self.rows[table].append(tuple(row.values()))
        return len(self.rows[table])

    def _once(self, table: str, **row: object) -> int:
        key = (table, *row.values())
        if key not in self.known:
            self.known[key] = self._add(table, **row)
        return self.known[key]

    def _string(self, text: str) -> int:
        return self._once("string", string=text)

    def _event(self, category: str, cause: int = 0) -> int:
        category_id = self._string(category)
        return self._add("event", category_id=category_id, stack_id=cause, parent_stack_id=0, correlation_id=0)

    def _span(self, span: Event, event: int) -> dict[str, int]:
        thread = self.capture.threads[span.tid] + 1
        return {**self.owner, "tid": thread, "start": span.start, "end": span.end, "event_id": event}

    def _process(self) -> None:
        capture, system, node = self.capture, os.uname(), self.owner["nid"]
        self._add(
            "info_node",
            id=node,
            hash=node,
            machine_id=f"{node:032x}",
            system_name=system.sysname,
            hostname=system.nodename,
            release=system.release,
            version=system.version,
            hardware_name=system.machine,
            domain_name="(none)",
        )
        common = {**self.owner, "ppid": os.getpid(), "start": 0, "end": 0}
        self._add("info_process", id=capture.pid, init=0, fini=0, command=capture.command[0], **common)
        for tid in capture.threads:
            self._add("info_thread", tid=tid, name=f"Thread {tid}", **common)

    def _agents(self) -> None:
        machine = self.capture.machine
        cpu = ("CPU", 0, 0, "Simulated CPU", "", "CPU", "Simulated CPU")
        gpus = [
            ("GPU", index, machine.device_id, machine.arch, "ip discovery", "AMD", f"Simulated {machine.product}")
            for index in range(len(machine.gpus))
        ]
        columns = ("type", "type_index", "uuid", "name", "model_name", "vendor_name", "product_name")
        for index, agent in enumerate([cpu, *gpus]):
            described = dict(zip(columns, agent, strict=True))
            self._add("info_agent", **self.owner, absolute_index=index, logical_index=index, user_name="", **described)

    def _samples(self) -> None:
        capture = self.capture
        for gpu, readings in capture.readings.items():
            # Version 1.8 omits per-link counters from the database. It is not known which earlier versions do so too.
            loses_links = capture.machine.profiler.startswith("1.8.")
            kept = {key: values for key, values in readings.items() if key[1] is None or not loses_links}
            series = [(*self._describe(gpu, *key), values) for key, values in kept.items()]
            if not series:
                continue
            for poll, time in enumerate(capture.times):
                event = self._event("amd_smi")
                for pmc, track, values in series:
                    self._add("pmc_event", event_id=event, pmc_id=pmc, value=values[poll])
                    self._add("sample", track_id=track, timestamp=time, event_id=event)

    def _describe(self, gpu: int, metric: str, link: int | None) -> tuple[int, int]:
        names = dialects.pmc(
            "later" if self.capture.machine.profiler_has("later_labels") else "cached", metric, gpu, link
        )
        pmc = self._add(
            "info_pmc",
            **self.owner,
            agent_id=gpu + 2,  # The profiler uses AMD SMI's index, even if KFD's order differs.
            target_arch="GPU",
            event_code=0,
            instance_id=0,
            name=names.name,
            symbol=names.symbol,
            description=names.symbol,
            units=names.units,
            value_type="ABS",
            is_constant=0,
            is_derived=0,
        )
        return pmc, self._once("track", **self.owner, name_id=self._string(names.track))

    def _regions(self) -> None:
        for call in self.capture.activity.calls:
            event = self._event("rocm_hip_api", call.call)
            self._add("region", **self._span(call, event), name_id=self._string(call.name))
            for position, (name, value) in enumerate(call.args.items()):
                kind = _ARGUMENT_TYPES.get(name, "int")
                self._add("arg", event_id=event, position=position, type=kind, name=name, value=value)
        lifetime = self.capture.lifetime
        if not (self.capture.is_child or self.capture.has_defect("database-lacks-regions")):
            self._add("region", **self._span(lifetime, self._event("host")), name_id=self._string(lifetime.name))

    def _queue_and_stream(self, span: Event) -> dict[str, int]:
        numbers = {"queue": self.capture.queues[span], "stream": self.capture.streams.get(span.call, 0)}
        for kind, number in numbers.items():
            self._once(f"info_{kind}", id=number, **self.owner, name=f"{kind.title()} {number}")
        return {f"{kind}_id": number for kind, number in numbers.items()}

    def _kernels(self) -> None:
        capture = self.capture
        for number, kernel in enumerate(capture.activity.kernels, start=1):
            agent, name = capture.agent(kernel.gpu) + 1, kernel_name(kernel)
            code = self._once(
                "info_code_object", **self.owner, agent_id=agent, uri=f"memory://{capture.pid}", storage_type="MEMORY"
            )
            mangled = name if name.endswith(".kd") else f"_Z{len(kernel.name)}{kernel.name}v.kd"
            symbol = self._once(
                "info_kernel_symbol", **self.owner, code_object_id=code, kernel_name=mangled, display_name=name
            )
            self._add(
                "kernel_dispatch",
                **self._span(kernel, self._event("rocm_kernel_dispatch", kernel.call)),
                **self._queue_and_stream(kernel),
                **{f"workgroup_size_{axis}": size for axis, size in zip("xyz", kernel.workgroup, strict=True)},
                **{f"grid_size_{axis}": size for axis, size in zip("xyz", kernel.grid, strict=True)},
                agent_id=agent,
                kernel_id=symbol,
                dispatch_id=number,
                private_segment_size=0,
                group_segment_size=0,
                region_name_id=self._string(name),
            )

    def _memory(self) -> None:
        capture = self.capture
        for copy in capture.activity.copies:
            name = self._string(copy_name(copy))
            self._add(
                "memory_copy",
                **self._span(copy, self._event("rocm_memory_copy", copy.call)),
                **self._queue_and_stream(copy),
                name_id=name,
                region_name_id=name,
                src_agent_id=capture.agent(copy.source) + 1,
                dst_agent_id=capture.agent(copy.destination) + 1,
                size=copy.bytes,
            )
        for block in capture.activity.allocations:
            self._add(
                "memory_allocate",
                **self._span(block, self._event("rocm_memory_allocate", block.call)),
                agent_id=capture.agent(block.gpu) + 1,
                type="ALLOC" if block.bytes > 0 else "FREE",
                level="REAL",
                size=max(block.bytes, 0),
                address=block.address,
            )
