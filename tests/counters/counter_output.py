"""Counter values in each collector's own format. A launch is a kernel's name and its values by counter."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import harness

PID = 4242
LENGTH = 50_000
"""Of a launch, in nanoseconds. Each starts as the one before ends."""


def start_of(number):
    return 10**12 + number * LENGTH


def signature(kernel):
    return f"{kernel}(unsigned int*, unsigned int)"


def write_trace(folder, launches, arch):
    """As in a real trace from an MI250X: a track `GPU NAME [0]`, with the value at the start and 0 at the end."""
    trace = Trace()

    def packet(time=0):
        return trace.packet.add(trusted_packet_sequence_id=1, timestamp=time)

    process = packet().track_descriptor
    process.uuid, process.process.pid = 1, PID
    queue = packet().track_descriptor
    queue.uuid, queue.parent_uuid, queue.name = 2, 1, "GPU Kernel Dispatch [0] Queue 1"
    tracks = {}
    for number, (kernel, values) in enumerate(launches):
        begin = packet(start_of(number)).track_event
        begin.type, begin.track_uuid, begin.name = TrackEvent.TYPE_SLICE_BEGIN, 2, f"{signature(kernel)} [clone .kd]"
        begin.categories.append("rocm_kernel_dispatch")
        end = packet(start_of(number + 1)).track_event
        end.type, end.track_uuid = TrackEvent.TYPE_SLICE_END, 2
        for name, value in values.items():
            if name not in tracks:
                track = packet().track_descriptor
                track.uuid = tracks[name] = 10 + len(tracks)
                track.static_name, track.counter.unit = f"GPU {name} [0]", 2
            for time, reading in ((start_of(number), value), (start_of(number + 1), 0)):
                sample = packet(time).track_event
                sample.type, sample.track_uuid = TrackEvent.TYPE_COUNTER, tracks[name]
                sample.double_counter_value = reading
    (folder / "perfetto-trace.proto").write_bytes(trace.SerializeToString())


def write_database(folder, launches, arch):
    """rocprof-sys gives each value an event and a sample of its own, and the counter its track's name."""
    guid = "0" * 32
    schema = (Path(harness.__file__).parent / "simulate/schema.sql").read_text().replace("@", guid)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(schema)
        known = {}

        def add(table, **row):
            marks = ", ".join("?" * len(row))
            insert = f"INSERT INTO rocpd_{table}_{guid} ({', '.join(row)}) VALUES ({marks})"
            return connection.execute(insert, list(row.values())).lastrowid

        def once(table, **row):
            key = (table, *row.values())
            return known.get(key) or known.setdefault(key, add(table, **row))

        def event(category):
            return add("event", category_id=once("string", string=category))

        for tag, value in (("schema_version", "3"), ("uuid", f"_{guid}"), ("guid", guid)):
            add("metadata", tag=tag, value=value)
        owner = {"nid": add("info_node", hash=1, machine_id="1", hostname="node")}
        owner["pid"] = add("info_process", id=PID, pid=PID, **owner)
        agent = add("info_agent", type="GPU", type_index=0, logical_index=1, name=arch, **owner)
        code = add("info_code_object", **owner)
        dispatch = {
            "tid": add("info_thread", tid=PID, **owner),
            "queue_id": add("info_queue", **owner),
            "stream_id": add("info_stream", **owner),
            **{f"{size}_size_{axis}": 1 for size in ("grid", "workgroup") for axis in "yz"},
        }
        for number, (kernel, values) in enumerate(launches):
            add(
                "kernel_dispatch",
                kernel_id=once("info_kernel_symbol", code_object_id=code, display_name=signature(kernel), **owner),
                event_id=event("rocm_kernel_dispatch"),
                agent_id=agent,
                dispatch_id=number + 1,
                workgroup_size_x=64,
                grid_size_x=64 * max(values.get("SQ_WAVES", 1), 1),
                start=start_of(number),
                end=start_of(number + 1),
                **dispatch,
                **owner,
            )
            for counter, value in values.items():
                name = f"GPU {counter} [0]"
                pmc = once("info_pmc", agent_id=agent, name=name, symbol=name, units="Unit Count", **owner)
                track = once("track", name_id=once("string", string=name), **owner)
                for time, reading in ((start_of(number), value), (start_of(number + 1), 0)):
                    cause = event("rocm_counter_collection")
                    add("pmc_event", event_id=cause, pmc_id=pmc, value=reading)
                    add("sample", event_id=cause, track_id=track, timestamp=time)
        connection.commit()
        connection.execute("VACUUM INTO ?", [str(folder / "rocpd.db")])


def write_rocprofv3(folder, launches, arch):
    header = (
        "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id Kernel_Name "
        "Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Counter_Name Counter_Value "
        "Start_Timestamp End_Timestamp"
    )
    lines = [",".join(f'"{column}"' for column in header.split())]
    lines += (
        f'{number},{number},"Agent 1",1,{PID},{PID},262144,17,"{signature(kernel)}",256,0,0,8,0,16,"{name}",'
        f"{value:{'f' if value else '.8e'}},{start_of(number)},{start_of(number + 1)}"
        for number, (kernel, values) in enumerate(launches, start=1)
        for name, value in values.items()
    )
    (folder := folder / "pmc_1/node").mkdir(parents=True)
    (folder / f"{PID}_counter_collection.csv").write_text("\n".join(lines) + "\n")
    (folder / f"{PID}_agent_info.csv").write_text(f'"Node_Id","Agent_Type","Name"\n0,"CPU","EPYC"\n1,"GPU","{arch}"\n')


def write_rocprof(folder, launches, arch):
    """With `--stats` it adds times, a summary, and a database that is not rocpd."""
    names = list(dict.fromkeys(name for _, values in launches for name in values))
    before = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,sgpr,wave_size,sig,obj"
    with (folder / "rocprof.csv").open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*before.split(","), *names, "DispatchNs", "BeginNs", "EndNs", "CompleteNs", "DurationNs"])
        for number, (kernel, values) in enumerate(launches):
            fixed = [2, 0, number, PID, PID, 262144, 256, 0, 0, 8, 16, 64, "0x0", "0x7fead980e800"]
            times = [start_of(number)] * 2 + [start_of(number + 1)] * 2 + [LENGTH]
            readings = [float(values[name]) if name in values else "" for name in names]
            writer.writerow([number, f"{signature(kernel)} [clone .kd]", *fixed, *readings, *times])
    (folder / "rocprof.stats.csv").write_text('"Name","Calls","TotalDurationNs","AverageNs","Percentage"\n')
    with closing(sqlite3.connect(folder / "rocprof.db")) as connection:
        connection.execute('CREATE TABLE KERN ("Index" INTEGER)')


def write_perf(folder, launches, arch, pmu="amdgpu_pmu"):
    """`perf stat -x ,` of one process a kernel."""
    totals = {kernel: {} for kernel, _ in launches}
    for kernel, values in launches:
        for name, value in values.items():
            totals[kernel][name] = totals[kernel].get(name, 0) + value
    for kernel, own in totals.items():
        lines = "".join(f"{value:.0f},,{pmu}/{name.lower()}/,1302208,100.00,,\n" for name, value in own.items())
        (folder / f"perf-{kernel}.csv").write_text(f"# started on Mon Jan  5 10:00:00 2026\n\n{lines}")


def write_both(folder, launches, arch):
    write_trace(folder, launches, arch)
    write_database(folder, launches, arch)


WRITERS = {
    "trace": write_trace,
    "database": write_database,
    "rocprofv3": write_rocprofv3,
    "rocprof": write_rocprof,
    "perf": write_perf,
}
