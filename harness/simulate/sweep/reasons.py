"""The accepted reasons why no check detects a generated fault. No reason may cover a change that a second source or an
invariant could reveal.
"""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct, json

from harness.run.run import Run
from harness.run.totals import names_in
from harness.simulate.sweep import conditions
from harness.simulate.sweep.faults import Generated
from harness.simulate.sweep.source import Source, slug, twins_among


class Reason(Struct, frozen=True):
    text: str
    faults: Sequence[str]
    """Regular expressions for the faults that the reason covers. Each matches a fault's name or its leading parts."""
    unless: str | None = None
    """A regular expression for `SOURCE/TABLE/COLUMN`. The reason does not apply if such a column could reveal the
    fault.
    """
    when: Callable[[Generated], bool] = lambda _: True
    needs_no_copy: bool = True
    """If true, the reason does not apply when another source has the same event's field, or the column's values."""
    only_unlisted: bool = False
    """If true, the reason applies only to regions whose names the ledger does not list."""


_KIND = "(:[^/]+)?"
_LEDGER_EVENTS = "ledger/event:.*"
_RETURNED = "(count|prop|pciBusId|ms|canAccessPeer|linktype|hopcount)"
_OF_THE_OPENMP_RUNTIME = (
    r"(\w+_data|codeptr_ra|encountering_task_frame|wait_id|hint|impl|work_type|invoker\w*|classification|properties)"
)
_BYTES_OF_A_REGION = r"ledger/(event:region/field\.|threads\.regions/)bytes"
_LEVELS = r"(gpu\.(\w*busy|temperature|power|sdma|\w+_clock)|(xgmi|pcie)\.(width|speed)|pcie\.bandwidth)"

REASONS = (
    Reason(
        "Nothing refers to this row's id, so any unused number is as good.",
        [f"database/(region|kernel_dispatch|memory_copy|memory_allocate|arg|pmc_event|sample|metadata){_KIND}/id"],
        needs_no_copy=False,
    ),
    Reason(
        "No record refers to these rows, so they say nothing about the run.",
        [
            r"database/\w+:unused/(?!guid/|nid/|pid/|\w+_id/)[^/]+",
            "database/info_(pmc|code_object|kernel_symbol):unused/(agent|instance|code_object)_id",
            "database/track:unused/name_id",
            f"database/event{_KIND}/rows/double",
            "json/kernel_symbols:unused/(rows|kernel_id)",
        ],
    ),
    Reason(
        "No event lies on this track.",
        ["trace/track:(other|thread)"],
        when=conditions.holds_no_event,
        needs_no_copy=False,
    ),
    Reason(
        "The second definition is unused, or equal to the first, and real files have such definitions too.",
        [
            f"database/(track|info_(queue|stream|pmc|code_object|kernel_symbol)){_KIND}/rows/double",
            "trace/track:[^/]+/rows/double",
            f"json/(agents|code_objects|kernel_symbols){_KIND}/rows/double",
            "csv/agent_info/rows/double",
        ],
    ),
    Reason(
        "The profiler leaves this optional field empty, and no other source has it.",
        [
            "database/[^/]+/(extdata|environment|call_stack|line_info|correlation_id)",
            "database/info_node/(system_name|hostname|release|version|hardware_name)",
            f"database/event{_KIND}/parent_stack_id",
            f"database/event{_KIND}/stack_id",
            r"json/[^/]+/correlation_id\.external",
            r"json/metadata/node\.(id|hash)",
        ],
        when=conditions.is_empty,
    ),
    Reason(
        "Only the database describes the machine, the GPU or the counter in this way.",
        [
            "database/info_node/(hash|machine_id|domain_name|system_name|release|version|hardware_name)",
            "database/info_agent/(uuid|name/(one|all)|model_name|vendor_name|product_name|extdata)",
            "database/info_pmc/(symbol|description|long_description|component|block|expression|extdata)",
            "database/info_pmc/(event_code|instance_id|value_type|is_constant|is_derived)",
            "database/info_pmc/target_arch",
            "database/metadata:(schema_creation_time|schema_version/value)",
        ],
    ),
    Reason(
        "It repeats another field of the same file, and no reader uses the copy.",
        [
            "database/metadata:upid",
            "database/info_agent/user_name",
            r"trace/track:process/process\.cmdline",
            "trace/track:thread/parent_uuid",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "rocprof-sys leaves these times at 0, or cuts them to 32 bits, in healthy runs.",
        ["database/info_(process|thread)/(init|fini|start|end|rows/backward)"],
        when=lambda fault: all((row.values["end"] or 0) < 2**32 for row in fault.table.rows),
        needs_no_copy=False,
    ),
    Reason(
        "It repeats `init` or `fini`, and no reader uses the copy.",
        ["database/info_process/(start|end|rows/backward)"],
        when=lambda fault: all(row.values["end"] == row.values["fini"] for row in fault.table.rows),
        needs_no_copy=False,
    ),
    Reason(
        "The schema lets a writer leave this column empty, and no check depends on it.",
        [
            "database/info_(process/command|agent/absolute_index|kernel_symbol[^/]*/kernel_name)/null",
            "database/info_code_object[^/]*/agent_id/null",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "Only the database has the process's environment and the profiler's settings.",
        ["database/info_process/(environment|extdata)"],
    ),
    Reason(
        "rocprof-sys numbers the agents in the order in which it met them, and no other file uses that number.",
        ["database/info_agent/absolute_index/(all|swap|one)"],
        unless=r"(csv/agent_info|json/agents)/(?i:node_id)",
        needs_no_copy=False,
    ),
    Reason(
        "It is a free label, which one writer leaves empty and another fills with the record's name or a marker's.",
        [
            "database/(kernel_dispatch|memory_copy)/region_name_id",
            r"database/string:kernel_dispatch\.region_name_id/string",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "A copy engine has no queue, and a counter of a GPU has no thread. Writers put 0 or NULL there.",
        ["database/memory_copy/queue_id", "database/track/tid"],
        when=conditions.is_empty,
        needs_no_copy=False,
    ),
    Reason(
        "The table or the track says what these records are, and a later profiler may rename their category.",
        [
            "database/event:(?i:(rocm_)?(kernel_dispatch|memory_copy))/category_id/all",
            "database/event:amd_smi/category_id",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "A cached trace gives these regions a general category, so only the database has their own.",
        ["database/event:numa/category_id/all"],
        unless="trace/slice:numa/.*",
        needs_no_copy=False,
    ),
    Reason(
        "The other event has the same category, ids and arguments.",
        ["database/region:[^/]+/event_id/swap"],
        when=conditions.events_are_alike,
        needs_no_copy=False,
    ),
    Reason(
        "Readers find an argument by its name. Its position only orders a listing.",
        [f"database/arg{_KIND}/position"],
        needs_no_copy=False,
    ),
    Reason(
        'The readings mean "not supported" before and after the change, which is reported in both cases.',
        [r"\w+/(pmc_event|counter):[^/]+/value/all"],
        when=conditions.is_unsupported,
        needs_no_copy=False,
    ),
    Reason(
        "The track still shows the bytes in flight at the start of each copy, and no reading contradicts the copies.",
        ["trace/counter:COPY_BYTES[^/]+/(timestamp/one|track/one|rows/(drop|double))"],
        needs_no_copy=False,
    ),
    Reason(
        "The track still rises by each allocation. Its readings at frees are not compared, since a free has no size.",
        [
            "trace/counter:ALLOCATE_BYTES[^/]+/((timestamp|value)/one|rows/(drop|double))",
            "both/memory_allocate:FREE/size",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "The number in this name depends on `--agent-index`, so the series is matched with its agent by its readings.",
        ["trace/track:counter/name/(one|all|swap)"],
        when=lambda fault: all(" BYTES " in row.values["name"] for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "The track then has no name, which misleads nobody, and its events still say whose they are.",
        ["trace/track:other/name/null", r"trace/track:process/process\.process_name/null"],
        needs_no_copy=False,
    ),
    Reason(
        "rocprofv3 repeats the work's own id here, where the other files have no such field.",
        ["database/event:(KERNEL_DISPATCH|MEMORY_COPY)/parent_stack_id"],
        when=lambda fault: all(row.values["parent_stack_id"] == row.values["stack_id"] for row in fault.table.rows),
        needs_no_copy=False,
    ),
    Reason(
        "The counter then states no unit, as some do in healthy files.",
        ["database/info_pmc/units/null", r"trace/track:counter/counter\.(unit|unit_name)/null"],
        needs_no_copy=False,
    ),
    Reason(
        "The annotation only repeats a time, a thread or an id that the slice, its track or its flow still gives.",
        [r"trace/slice:[^/]+/args\.(begin_ns|end_ns|delta_ns|tid|corr_id|stack_id)/null"],
        needs_no_copy=False,
    ),
    Reason(
        "The flow leads to no kernel or copy, so no arrow is drawn for it.",
        ["trace/slice:[^/]+/flow_ids"],
        when=conditions.joins_no_work,
        needs_no_copy=False,
    ),
    Reason(
        "The track moves under another one of the same process, and keeps its name and its events.",
        ["trace/track:(counter|other)/parent_uuid/(one|all|swap)"],
        needs_no_copy=False,
    ),
    Reason(
        "The track is still its process's, and each slice's annotations name the thread.",
        [r"trace/track:thread/thread\.(pid|tid)/null"],
        when=conditions.has_a_parent,
        needs_no_copy=False,
    ),
    Reason(
        "It is the SDK's own code for what the record's name and category say, and it changes between versions.",
        [r"trace/slice:(?!rocm_ompt_api)[^/]+/args\.(kind|operation|agent_type)", "json/kernel_dispatch/operation"],
        needs_no_copy=False,
    ),
    Reason(
        "It is the size of the SDK's structure in memory, which says nothing about the run.",
        [r"json/(\w+_api|kernel_dispatch|memory_\w+)/(dispatch_info\.)?size"],
        needs_no_copy=False,
    ),
    Reason(
        "Each file may number the queues for itself, and the same kernels still share a queue.",
        [
            "database/kernel_dispatch/queue_id/all",
            r"trace/slice:kernel_dispatch/args\.queue/all",
            "csv/kernel/Queue_Id/all",
            r"json/kernel_dispatch/dispatch_info\.queue_id\.handle/all",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "The CSV rounds or packs this value in its own way, and the files that have it exactly are compared.",
        ["csv/kernel/LDS_Block_Size", "csv/agent_info/(Sdma_Fw_Version|Fw_Version|Capability)"],
        needs_no_copy=False,
    ),
    Reason(
        "It comes from the code object, which is not among the run's files.",
        [
            "database/info_code_object/(uri|storage_type|load_base|load_size|load_delta|extdata)",
            "database/info_kernel_symbol/(kernel_name/(one|all|swap)|kernel_object|(group|private)_segment_size/null)",
            "database/info_kernel_symbol/(kernarg_segment_size|kernarg_segment_alignment|extdata)",
        ],
    ),
    Reason(
        "The register counts come from the code object, and no second file has them.",
        [r"database/info_kernel_symbol/\w+gpr_count"],
        unless=r"(?i).*gpr_count",
    ),
    Reason(
        "It is a label for display, and the id beside it is what records refer to.",
        ["database/info_(queue|stream|thread)/name", r"trace/track:thread/thread\.thread_name"],
        needs_no_copy=False,
    ),
    Reason(
        "An argument's type comes from the API's header, which is not among the run's files.",
        [f"database/arg{_KIND}/type", r"json/\w+/type\.\w+"],
        needs_no_copy=False,
    ),
    Reason(
        "No other source has this argument, and no recorded work depends on it.",
        [
            "(database|both)/arg:(pthread|numa)/value[^/]+",
        ],
    ),
    Reason(
        "The call returns this value to the program. The ledger does not have it, and no recorded work depends on it.",
        [rf"both/arg:(?!ucx|rocm_ompt_api)[^/]+/value\.{_RETURNED}"],
        unless=rf"ledger/event:call/field\.{_RETURNED}",
        needs_no_copy=False,
    ),
    Reason(
        "This ledger has only totals, so nothing but the profiler has a single call's arguments or its place in turn.",
        ["both/arg:[^/]+/value[^/]+", "both/region:[^/]+/name_id/swap"],
        unless=_LEDGER_EVENTS,
        needs_no_copy=False,
    ),
    Reason(
        "An unknown spelling on all rows is taken for a later version's. The copies' own ends are compared.",
        [r"both/arg:(?!rocm_ompt_api)[^/]+/value\.kind/all", "both/memory_copy/name_id/all"],
        needs_no_copy=False,
    ),
    Reason(
        "The ids are the profiler's own, and they are still unique, in order, and equal in all files.",
        ["both/event:[^/]+/stack_id/all", "both/kernel_dispatch/dispatch_id/all"],
        needs_no_copy=False,
    ),
    Reason(
        "The profiler gives such a region no id, and nothing refers to it.",
        ["both/event:[^/]+/(parent_)?stack_id"],
        when=conditions.is_empty,
        needs_no_copy=False,
    ),
    Reason(
        "Only the trace has the arguments of these calls.",
        [r"trace/slice:(pthread|numa)/args\.(?!begin_ns|end_ns|corr_id)[^/]+"],
        unless="database/arg:(pthread|numa)/.*",
        needs_no_copy=False,
    ),
    Reason(
        "The runtime chooses the queue, and only the profiler reports it.",
        ["both/kernel_dispatch/queue_id/(one|all|swap)"],
        needs_no_copy=False,
    ),
    Reason(
        "The runtime chooses the sizes of its own kernels, and the new size is a possible one.",
        [r"both/kernel_dispatch/((grid|workgroup)_size_x|(group|private)_segment_size)/(one|all|swap)"],
        when=conditions.is_of_the_runtime,
        needs_no_copy=False,
    ),
    Reason(
        "Only the profiler times a GPU's work or a poll, and a time that moves by 1 ms can still be in order.",
        [f"both/(kernel_dispatch|memory_copy|sample(?!:UCX)){_KIND}/(start|end|timestamp)/one"],
    ),
    Reason(
        "A time that moves by 1 ms is still between the ledger's readings of the clock, or the ledger lacks the call.",
        [f"both/(region|memory_allocate){_KIND}/(start|end)/one"],
        needs_no_copy=False,
    ),
    Reason(
        "The known defect region-start-corrupted has this region start at boot, and its length is reported already.",
        ["(database|both)/region:host/(start|end)"],
        when=lambda fault: all(row.values["start"] < 10**9 for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "A legacy trace reads the clock for itself, and 1 ms is within `max_region_skew_ns`.",
        ["database/region:(host|pthread|numa)/(start|end)/one"],
    ),
    Reason(
        "Only kernels and copies use this number of an agent, and none were traced.",
        ["database/info_agent/logical_index/(all|swap)"],
        unless=r"trace/slice:\w*(kernel_dispatch|memory_copy|hip_stream).*",
        needs_no_copy=False,
    ),
    Reason(
        "A GPU may lack this sensor, and a healthy profiler then leaves out its series.",
        [r"both/pmc_event:gpu\.(\w*busy|power|temperature)/rows/drop-all"],
        needs_no_copy=False,
    ),
    Reason(
        "Other processes may hold the rest of the memory, and the new readings are possible ones.",
        [r"both/pmc_event:gpu\.memory/value/all"],
        needs_no_copy=False,
    ),
    Reason(
        "Only the profiler read the sensor at that time, and the new reading is a possible one.",
        [f"both/pmc_event:{_LEVELS}/value/(one|swap)", "both/sample:amd_smi/timestamp/swap"],
        needs_no_copy=False,
    ),
    Reason(
        "No allocations were traced, from which the memory in use would follow.",
        [r"both/pmc_event:gpu\.memory/value/(one|swap)"],
        unless="database/memory_allocate.*",
        needs_no_copy=False,
    ),
    Reason(
        "Each version of the profiler gives this counter another unit, and nothing else counts the bus's traffic.",
        [r"both/pmc_event:pcie\.(total|bandwidth)/value/all"],
        needs_no_copy=False,
    ),
    Reason(
        "A healthy legacy trace may leave out a link's reading of 0.",
        [r"trace/counter:(xgmi|pcie)\.\w+/rows/drop"],
        when=lambda fault: not any(row.values["value"] for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "A healthy profiler misses a reading now and then.",
        [r"both/pmc_event:(gpu|xgmi|pcie)\.\w+/rows/drop"],
    ),
    Reason(
        "One file may have the program's arguments after its name, so a name that only goes on further is equal.",
        ["database/info_process/command/one", r"trace/track:process/process\.process_name/one"],
        needs_no_copy=False,
    ),
    Reason(
        "Only rocprofv3's JSON has this too, and the run has none.",
        [
            "database/info_process/(init|fini)",
            "database/info_kernel_symbol/(code_object_id|private_segment_size/one)",
            "database/arg:HIP_[^/]+/(event_id|name|rows/drop-all)",
            "database/info_agent/type_index",
            "database/kernel_dispatch/dispatch_id/(all|swap)",
            rf"database/arg:HIP_[^/]+/value\.({_RETURNED}|args)",
            "database/event:KERNEL_DISPATCH/correlation_id",
            "database/event:MEMORY_ALLOCATION/(category_id|stack_id/null|parent_stack_id)",
            r"database/memory_allocate:\w+/(agent_id|address|queue_id|stream_id|(type|level)/null)",
            "database/memory_allocate:FREE/(size|rows/drop(-all)?)",
            "database/region:MARKER_CORE_RANGE_API/name_id",
            r"trace/slice:hip_api/args\.stream_ID",
            "csv/memory_allocation/Agent_Id/null",
        ],
        unless="json/.*",
        needs_no_copy=False,
    ),
    Reason(
        "No second file and no ledger has this argument, and the recorded work does not contradict the new value.",
        ["database/arg:HIP_[^/]+/value[^/]+"],
        unless=rf"json/.*|{_LEDGER_EVENTS}",
        needs_no_copy=False,
    ),
    Reason(
        "The host's end of a copy may be a buffer of the runtime's own, and only the database has it.",
        ["database/memory_copy/(src|dst)_address/(one|swap)"],
        unless=rf"(trace/slice:[^/]+/args\.(src|dst)_address|{_LEDGER_EVENTS})",
        needs_no_copy=False,
    ),
    Reason(
        "With no ledger, only the profiler says which calls and regions the program made, and how long they were.",
        [
            "both/region:[^/]+/(name_id|rows/drop(-all)?|end/(all|swap))",
            "both/event:[^/]+/((parent_)?stack_id/null|parent_stack_id)",
            "both/event:MARKER_CORE_RANGE_API/stack_id",
        ],
        unless="ledger/.*",
        needs_no_copy=False,
    ),
    Reason(
        "The ledger does not list the calls that the compiler and the runtime make.",
        [
            "both/region:(HIP_COMPILER|HSA)_[^/]+/(name_id|rows/drop(-all)?)",
            "both/event:HSA_[^/]+/(parent_)?stack_id/null",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "A kernel may need more scratch memory or LDS than its symbol says, and the new size is a possible one.",
        ["both/kernel_dispatch/(group|private)_segment_size/(one|all)"],
        needs_no_copy=False,
    ),
    Reason(
        "With `--agent-index`, the other files number the agents differently, so only their grouping is compared.",
        ["database/info_agent/logical_index/(one|all|swap)"],
        unless="(csv/agent_info|json/agents)/.*",
        when=lambda fault: any("logical_node_id" in (row.values["extdata"] or "") for row in fault.table.rows),
        needs_no_copy=False,
    ),
    Reason(
        "The call is so short that half of its length is within `max_device_skew_ns`.",
        [r"trace/slice:[^/]+/args\.delta_ns/one"],
        when=lambda fault: all(row.values["args.delta_ns"] <= 2000 for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "The call moves to another part of the same API, and its name still says which function it is.",
        ["csv/(hip|hsa)_api/Domain/(one|swap)"],
        needs_no_copy=False,
    ),
    Reason(
        "It is a label for display, and the events on the track say whose they are.",
        ["database/track/name_id/one", "trace/track:other/name/one"],
        unless=r"database/pmc_event.*",
        needs_no_copy=False,
    ),
    Reason(
        "It is the workload's own measurement, and the profiler records nothing to compare it with.",
        [
            r"ledger/measurements/(name|value|unit|rows/double)",
            r"ledger/measurements\.labels/(executor|model|bytes|load)",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "A ledger may leave out a field or some events. It then says less, and its totals are still compared.",
        [
            f"ledger/event{_KIND}/([^/]+/null|rows/drop(-all)?)",
            f"ledger/events{_KIND}/(kind|left_out|rows/drop-all)",
            rf"ledger/events\.labels{_KIND}/rows/drop(-all)?",
            rf"ledger/events\.fields{_KIND}/value",
            "ledger/events:copy[^/]*/name",
            "ledger/gpus/rows",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "The copies then seem to be the host's own, or on another GPU's stream, so only their totals are compared.",
        [r"ledger/events\.labels:copy/(gpu|destination/one)"],
        needs_no_copy=False,
    ),
    Reason(
        "A warning says that the ledger's GPUs are not the machine's, and the most active GPUs are judged instead.",
        ["ledger/gpus/value/all"],
        needs_no_copy=False,
    ),
    Reason(
        "Copies were not traced, and the links' counters only bound the bytes that they moved.",
        ["ledger/copies"],
        unless="database/memory_copy/.*",
        needs_no_copy=False,
    ),
    Reason(
        "It is a reading of the clock from after the event, and a later one is true as well.",
        [f"ledger/event{_KIND}/end/(one|all)"],
        needs_no_copy=False,
    ),
    Reason(
        "The GPU began this work more than 1 ms after the ledger's reading of the clock, so the later one is true too.",
        ["ledger/event:(copy|kernel)[^/]*/start/one"],
        needs_no_copy=False,
    ),
    Reason(
        "Allocations were not traced. The calls that made them are compared.",
        [r"ledger/events?(\.\w+)?:allocation"],
        unless="database/memory_allocate.*",
        needs_no_copy=False,
    ),
    Reason(
        "HIP did this copy with a kernel, whose record has no ends or size. The arguments of its call are compared.",
        [r"ledger/event:copy\.within_a_gpu/field\.(\w+_address|bytes)", r"ledger/events\.labels:copy\.within_a_gpu"],
        needs_no_copy=False,
    ),
    Reason(
        "The host's memory then seems not to be pinned, and HIP copies such memory through a buffer of its own.",
        [r"ledger/event:copy/field\.\w+_address/one"],
        when=conditions.is_of_host_memory,
        needs_no_copy=False,
    ),
    Reason(
        "The profiler has its own numbers for streams, and the same work still shares a stream.",
        [r"ledger/event:(copy|kernel)[^/]*/field\.stream/all"],
        needs_no_copy=False,
    ),
    Reason(
        "None of the profiler's files has what a call returned.",
        ["ledger/event:call/result"],
        unless=r"json/hip_api/retval.*",
        needs_no_copy=False,
    ),
    Reason(
        "It repeats the result of the call that started the work, whose own row is compared.",
        ["ledger/event:(copy|kernel|allocation)[^/]*/result"],
        needs_no_copy=False,
    ),
    Reason(
        "A cached trace puts these calls on a track of no thread, so only the database says which thread made them.",
        ["database/region:pthread/tid", "trace/slice:rocm/track/one"],
        unless="trace/slice:numa/.*",  # only a legacy trace has this category
        needs_no_copy=False,
    ),
    Reason(
        "Only rocprofv3 records the calls that pause and resume it, so the ledger does not list them. What the pause "
        "leaves out is compared.",
        ["both/region:MARKER_CONTROL_API/(name_id|rows/drop(-all)?)", "both/event:MARKER_CONTROL_API/stack_id"],
        needs_no_copy=False,
    ),
    Reason(
        "The ids are the profiler's own, and are still possible: a range that was stopped out of order stays a parent. "
        "The nesting is compared by the times.",
        ["both/event:MARKER_CORE_RANGE_API/(stack_id/(null|swap)|parent_stack_id/(null|swap))"],
        needs_no_copy=False,
    ),
    Reason(
        "The workload's start and end are compared with the region around the whole program, and rocprofv3 has none.",
        ["ledger/top/(started|ended|rows/backward)"],
        unless="database/region:host/.*",
        needs_no_copy=False,
    ),
    Reason(
        "The memory then seems to be the host's, and the runtime may allocate more on a GPU than the ledger lists.",
        [r"ledger/events\.labels:allocation/gpu/one"],
        when=lambda fault: all(new[0]["gpu"] == "host" for new in fault.edit.changes.values()),
        needs_no_copy=False,
    ),
    Reason(
        "Two regions exchange an upper bound of the ledger's, and the recorded regions are within both.",
        [r"ledger/threads\.regions/(outer_ns|longest_ns)/swap"],
        needs_no_copy=False,
    ),
    Reason(
        "rocprofv3 names these tracks for display, and the events on them say whose they are.",
        ["trace/track:other/name/all"],
        when=lambda fault: all(row.values["name"].startswith("THREAD ") for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "The track's name still begins with that of an API, and its marks keep their messages, threads and times.",
        ["database/track/name_id/all"],
        when=lambda fault: all(row.values["name_id"].startswith("MARKER_") for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "rocprofiler-sdk gives RCCL's calls no arguments and no result, so no file has this.",
        [r"ledger/event:rccl/(result|field\.(sendbuff|recvbuff|comm|stream|root|peer|op|ndev))"],
        unless="database/arg:(?i:.*rccl).*",
        needs_no_copy=False,
    ),
    Reason(
        "The label only groups the calls that move bytes by their GPU, and those groups stay as they were.",
        [r"ledger/events\.labels:rccl/gpu/(one|all)"],
        needs_no_copy=False,
    ),
    Reason(
        "No kernel or copy refers to an RCCL call's id, and a call may have none.",
        ["both/event:rocm_rccl_api/stack_id/null"],
        needs_no_copy=False,
    ),
    Reason(
        "Only a library made calls with an event, so the ledger has none, and the recorded work is still in order.",
        [r"both/arg:[^/]+/value\.event"],
        unless=r"ledger/event:call/field\.event",
        needs_no_copy=False,
    ),
    Reason(
        "An unknown spelling on all rows is taken for a later version's, and no second file has the arguments.",
        [r"database/arg:HIP_[^/]+/value\.kind/all"],
        unless="json/.*",
        needs_no_copy=False,
    ),
    Reason(
        "No file has a kernel's dynamic LDS apart from the rest. Its launch's `sharedMemBytes` is compared.",
        [r"ledger/event:kernel/field\.dynamic_lds"],
        needs_no_copy=False,
    ),
    Reason(
        "Only the check of regions uses the workload's start and end, and this ledger lists no region.",
        ["ledger/top/(started|ended|rows/backward)"],
        when=lambda fault: not any("regions" in table.name for source in fault.changes for table in source.tables),
        needs_no_copy=False,
    ),
    Reason(
        "The ledger then names a GPU that the run's record lacks, so any number will do for it, as under a mask.",
        [
            "ledger/gpus/value/one",
            "ledger/kernels_by_gpu/key/one",
            r"ledger/events\.labels:(kernel|allocation)/gpu/all",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "A ledger may leave out `kernels_by_gpu`, and each kernel's own GPU is still compared.",
        ["ledger/kernels_by_gpu/(key/null|rows/drop)"],
        when=lambda fault: len(fault.table.rows) == 1,
        needs_no_copy=False,
    ),
    Reason(
        "The call takes a pointer, which one writer stores as an address and another as what it points to, so the "
        "ledger leaves it out. The handles that later calls take by value are compared, and so are the kernels.",
        [r"both/arg:[^/]+/value\.(args|pGraph|pGraphExec|pGraphNode|pDependencies|pNodeParams)"],
        needs_no_copy=False,
    ),
    Reason(
        "The ledger names a kernel and has no address for it. The launches of one address still have one name.",
        [r"both/arg:[^/]+/value\.function_address/(one|all)"],
        needs_no_copy=False,
    ),
    Reason(
        "This ledger does not have the mode of a capture, and no recorded work depends on it.",
        [r"both/arg:(rocm_hip_api|HIP_\w+)/value\.mode"],
        unless=r"ledger/event:call/field\.mode",
        needs_no_copy=False,
    ),
    Reason(
        "A host's name only labels the run, and people replace it in some files before they share them.",
        ["ledger/top/host", "database/info_node/hostname"],
        needs_no_copy=False,
    ),
    Reason(
        "The OpenMP runtime chooses this value, or the profiler derives it from one, so the workload cannot know it.",
        [rf"both/arg:rocm_ompt_api/value\.{_OF_THE_OPENMP_RUNTIME}"],
        needs_no_copy=False,
    ),
    Reason(
        "Which kind of barrier the OpenMP runtime reports depends on its version and on the compiler.",
        [r"both/arg:rocm_ompt_api/value\.kind/(one|swap|null)"],
        when=lambda fault: all("barrier" in row.values["value.kind"] for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "An unknown spelling of an OpenMP constant on all rows is taken for a later version's.",
        [r"both/arg:rocm_ompt_api/value\.(kind|thread_type|endpoint|prior_task_status)/all"],
        needs_no_copy=False,
    ),
    Reason(
        "The library makes this call within one of the workload's, so the ledger does not list it.",
        ["both/region:(ucx|kokkos|shmem)/(name_id/(one|swap)|(start|end)/swap|rows/(drop|double))"],
        only_unlisted=True,
        needs_no_copy=False,
    ),
    Reason(
        "The ledger does not list the calls with which a library starts and joins its threads.",
        ["both/region:pthread/(name_id|rows/drop(-all)?)"],
        only_unlisted=True,
        needs_no_copy=False,
    ),
    Reason(
        "The ledger's bound on a time or a length moves, and the recorded regions are still within it.",
        [
            r"ledger/threads\.regions/(inner_ns|shortest_ns|first_start|outer_ns|longest_ns|last_end)/(one|all)",
            r"ledger/event:region/field\.inner_(start|end)/(one|all)",
            "ledger/top/(started|ended)/one",
        ],
        needs_no_copy=False,
    ),
    Reason(
        "It repeats the length of `within`, and no reader uses the copy.",
        [r"ledger/threads\.regions/depth"],
        needs_no_copy=False,
    ),
    Reason(
        "A region has no result. A library call's is the field `return`.",
        ["ledger/event:(region|stack)/result"],
        needs_no_copy=False,
    ),
    Reason(
        "This region moves no bytes, and no counter adds up those of its kind.",
        [_BYTES_OF_A_REGION],
        when=lambda fault: not any(row.values[fault.edit.column] for row in fault.edit.changes),
        needs_no_copy=False,
    ),
    Reason(
        "The profiler counts no bytes of OpenSHMEM's calls, and has 0 for each deep copy. Both are known defects.",
        [_BYTES_OF_A_REGION],
        unless="database/pmc_event:.*Comm.*",
        needs_no_copy=False,
    ),
    Reason(
        "The profiler repeats the counter's name as the category of its readings, and no reader uses the copy.",
        [r"database/event:UCX_Comm_\w+/category_id"],
        needs_no_copy=False,
    ),
    Reason(
        "Only a legacy trace has what a call of UCX or OpenSHMEM returned.",
        [r"ledger/event:region/field\.return"],
        unless=r"(trace/slice:(ucx|shmem)/args|database/arg:(ucx|shmem)/value)\.return",
        needs_no_copy=False,
    ),
    Reason(
        "The program calls no MPI, so the profiler's files go by process ids, and the rank is only a label.",
        ["ledger/top/rank"],
        unless="database/region:mpi/.*",
        needs_no_copy=False,
    ),
    Reason(
        "By the known defect shmem-arguments-unrecorded, no file has this argument.",
        [r"ledger/event:region/field\.(nelems|pe)"],
        unless="database/arg:shmem/.*",
        needs_no_copy=False,
    ),
    Reason(
        "The profiler registers this counter and its track, and no reading refers to them.",
        ["database/(info_pmc:unused/units|track:unused/name_id)"],
        needs_no_copy=False,
    ),
    Reason(
        "The annotation only repeats the frame's name, which the slice still has.",
        [r"trace/slice:timer_sampling/args\.name/null"],
        needs_no_copy=False,
    ),
    Reason(
        "Both intervals are of one function, whose total is what the samples are compared with.",
        [r"ledger/event:stack/field\.cpu_ns/swap"],
        needs_no_copy=False,
    ),
    Reason(
        "No library made a call of its own within this region, so it does not matter whether one may.",
        [r"ledger/threads\.regions/opaque"],
        needs_no_copy=False,
    ),
    Reason(
        "The same region at another place in the call tree still gives its domain.",
        [r"ledger/threads\.regions/domain/(one|swap)"],
        needs_no_copy=False,
    ),
    Reason(
        "The events then belong to none of the ledger's regions, which are still compared by their totals.",
        ["ledger/events:region/name/(one|all)"],
        needs_no_copy=False,
    ),
    Reason(
        "The interval of this call stack becomes 1 ms shorter, and the samples within it are still compared.",
        ["ledger/event:stack/start/one"],
        needs_no_copy=False,
    ),
    Reason(
        "Only the profiler's own number for the thread changes in the track's name, and not the thread's id.",
        [r"database/(track/name_id|string:track\.name_id/string)/all", "trace/track:other/name/all"],
        when=lambda fault: all("(S) " in row.values[fault.edit.column] for row in fault.edit.changes),
        needs_no_copy=False,
    ),
)


class Reasons:
    """Finds the reason, if any, why a fault in this run cannot be detected."""

    def __init__(self, sources: Sequence[Source], run: Run) -> None:
        self._twins = twins_among(sources)
        self._listed = names_in(thread for ledger in run.ledgers for thread in ledger.threads)
        self._record = json.encode(run.record).decode()
        self._columns = {
            source: [
                f"{source.name}/{table.name}/{slug(column)}"
                for table in source.tables
                for column in table.columns
                if any(row.values.get(column) not in (None, "") for row in table.rows)
            ]
            for source in sources
        }
        self._values = {
            source: {value for table in source.tables for row in table.rows for value in row.values.values()}
            for source in sources
        }

    def of(self, fault: Generated) -> str | None:
        return next((reason.text for reason in REASONS if self._holds(reason, fault)), None)

    def _holds(self, reason: Reason, fault: Generated) -> bool:
        if not any(re.match(f"{pattern}(/|$)", fault.name) for pattern in reason.faults) or not reason.when(fault):
            return False
        if reason.only_unlisted and any(self._is_listed(row.values["name_id"]) for row in fault.edit.changes):
            return False
        # Only another file can reveal an edit of one file. An edit of all files leaves their other tables unchanged.
        columns = (own for source, own in self._columns.items() if [source] != list(fault.changes))
        if reason.unless and any(re.fullmatch(reason.unless, column) for own in columns for column in own):
            return False
        return not (reason.needs_no_copy and (self._has_a_twin(fault) or self._is_held_elsewhere(fault)))

    def _is_listed(self, name: str) -> bool:
        """True if the ledger lists the region. The profiler extends Kokkos names, and may misname a deep copy."""
        return name.endswith("[deep_copy]") or any(listed in name for listed in self._listed)

    def _has_a_twin(self, fault: Generated) -> bool:
        field = next(iter(fault.changes)).field(fault.edit.column)
        twins = (twin for row in fault.edit.changes for twin in self._twins(row) if twin[0] not in fault.changes)
        return any(source.field(column) == field for source, row in twins for column in row.values)

    def _is_held_elsewhere(self, fault: Generated) -> bool:
        """True if another source or the run record has all of the column's values. Values of up to four characters are
        ignored, since any file may have them by chance.
        """
        values = {
            value for value in conditions.column_of(fault) if len(str(value)) > 4 and isinstance(value, int | str)
        }
        others = (own for source, own in self._values.items() if source not in fault.changes)
        in_record = all(json.encode(str(value)).decode() in self._record for value in values)
        return bool(values) and (in_record or any(values <= own for own in others))
