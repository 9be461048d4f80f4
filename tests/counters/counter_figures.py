"""What each counter workload should count in one launch, by arithmetic from its source. None is measured."""

import json

ARCHS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")
MIB = 2**20
FURTHER_KERNELS = {"mem_sizes": ["64b"], "wave_modes": ["wave64", "sparse"]}
"""Their values come after the kernel's and the control's."""


def figures(workload, arch):
    """A value for each of the workload's kernels, by the name that rocprofiler-sdk gives the counter on that GPU."""
    cdna = arch.startswith("gfx9")
    waves = 1024 * 256 // (64 if cdna else 32)
    lds, l2 = ("SQ", "TCC") if cdna else ("SQC", "GL2C")
    lines = 256 * MIB // 128
    reads, writes = {
        "gfx90": ("SQ_INSTS_VMEM_RD", "SQ_INSTS_VMEM_WR"),
        "gfx94": ("SQ_INSTS_VMEM_RD", "SQ_INSTS_VMEM_WR"),
        "gfx10": ("TA_FLAT_LOAD_WAVEFRONTS_sum", "TA_FLAT_STORE_WAVEFRONTS_sum"),
    }.get(arch[:5], ("SQ_INSTS_TEX_LOAD", "SQ_INSTS_TEX_STORE"))
    to_memory = {"gfx90": "TCC_EA", "gfx94": "TCC_EA0", "gfx12": "GL2C_EA"}.get(arch[:5], "GL2C_MC") + "_WRREQ_sum"
    fits, overflows = (lines - 8192, 8192), (lines // 2, lines // 2)
    by_mode = {
        "SQ_WAVE32_INSTS": (2300 * waves, 2300 * 1024, 0, 2300 * 1024),
        "SQ_WAVE64_INSTS": (0, 0, 2300 * 4096, 0),
    }

    def cache(kernel, control):
        return {f"{l2}_HIT_sum": (kernel[0], control[0]), f"{l2}_MISS_sum": (kernel[1], control[1])}

    return {
        "valu_heavy": {"SQ_INSTS_VALU": (4106 * waves, 10 * waves)},
        "salu_heavy": {"SQ_INSTS_SALU": (13056 * waves, 768 * waves)},
        "lds_basic": {"SQ_INSTS_LDS": (545 * waves, 0), f"{lds}_LDS_IDX_ACTIVE": (1088 * waves, 0)},
        "lds_conflicts": {f"{lds}_LDS_BANK_CONFLICT": (31 * 512 * waves, 0)},
        "smem": {"SQ_INSTS_SMEM": (259 * waves, 3 * waves)},
        "flat_memory": {"SQ_INSTS_FLAT": (257 * waves, waves if cdna else 0)},
        "buffer_read": {reads: (256 * waves, 0), "TA_BUSY_avr": (257 * 160, 160)},
        "buffer_write": {writes: (257 * waves, waves), to_memory: (257 * MIB // 64, MIB // 64)},
        "mem_sizes": {f"{l2}_MISS_sum": (4 * lines, lines, 2 * lines), **read_requests(arch, lines)},
        "cache_hit": cache(fits, overflows),
        "cache_miss": cache(overflows, fits),
        "wave_modes": {
            "SQ_WAVES": (waves, 1024, 4096, 1024),
            "SQ_WAVE_CYCLES": (8000 * waves, 2000 * 1024, 8000 * 4096, 2000 * 1024),
            "SQ_BUSY_CYCLES": (320_000,) * 4,
            **({} if cdna else by_mode),
        },
        "waits_stalls": {
            "SQ_WAIT_ANY": (256 * 150 * waves, 200 * waves),
            "GRBM_GUI_ACTIVE": (400_000, 40_000),
            **({"GRBM_TA_BUSY": (390_000, 500)} if cdna or arch.startswith("gfx10") else {}),
        },
        "basic_activity": {"GRBM_GUI_ACTIVE": (2_000_000, 20_000)},
    }[workload]


def read_requests(arch, lines):
    """The kernel touches four times the control's lines, and 64b twice. gfx90a fetches half lines, the rest whole."""
    none, whole = (0, 0, 0), (4 * lines, lines, 2 * lines)
    if arch == "gfx90a":
        return {"TCC_EA_RDREQ_sum": (4 * lines, 2 * lines, 2 * lines), "TCC_EA_RDREQ_32B_sum": none}
    if arch == "gfx942":
        return {"TCC_EA0_RDREQ_sum": whole, "TCC_EA0_RDREQ_32B_sum": none, "TCC_BUBBLE_sum": whole}
    if arch.startswith("gfx12"):
        return {}
    block = "TCC_EA0" if arch == "gfx950" else "GL2C_EA"
    return {f"{block}_RDREQ_32B_sum": none, f"{block}_RDREQ_64B_sum": none, f"{block}_RDREQ_128B_sum": whole}


def launches_of(workload, arch, *, swapped=False, times=4):
    sides = {"kernel": int(swapped), "control": int(not swapped)}
    sides |= {side: place for place, side in enumerate(FURTHER_KERNELS.get(workload, []), start=2)}
    return [
        (f"{workload}_{side}", {name: values[place] for name, values in figures(workload, arch).items()})
        for side, place in sides.items()
        for _ in range(times)
    ]


def write_ledger(folder, workload, launches, pid=4242, gpu="0000:05:00.0"):
    kernels = {kernel: sum(other == kernel for other, _ in launches) for kernel, _ in launches}
    ledger = {"workload": workload, "host": "node", "pid": pid, "rank": None, "verified": True, "gpus": [gpu]}
    ledger |= {"format": 1, "calls": {}, "kernels": kernels, "copies": [], "libraries": []}
    (folder / f"ledger-node-{pid}.json").write_text(json.dumps(ledger))
