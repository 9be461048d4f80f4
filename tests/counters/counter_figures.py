"""What each counter workload should count in one launch, by arithmetic from its source. None is measured."""

import json

ARCHS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")
MIB = 2**20


def figures(workload, arch):
    """The kernel's and the control's value, by the name that rocprofiler-sdk gives the counter on that GPU."""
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
        "mem_sizes": cache((100, 4 * lines), (lines, lines)),
        "cache_hit": cache(fits, overflows),
        "cache_miss": cache(overflows, fits),
        "wave_modes": {"SQ_WAVES": (waves, 1024)},
        "waits_stalls": {"SQ_WAIT_ANY": (256 * 150 * waves, 200 * waves), "GRBM_GUI_ACTIVE": (400_000, 40_000)},
        "basic_activity": {"GRBM_GUI_ACTIVE": (2_000_000, 20_000)},
    }[workload]


def launches_of(workload, arch, *, swapped=False, times=4):
    sides = {"kernel": swapped, "control": not swapped, **({"64b": True} if workload == "mem_sizes" else {})}
    return [
        (f"{workload}_{side}", {name: pair[second] for name, pair in figures(workload, arch).items()})
        for side, second in sides.items()
        for _ in range(times)
    ]


def write_ledger(folder, workload, launches, pid=4242, gpu="0000:05:00.0"):
    kernels = {kernel: sum(other == kernel for other, _ in launches) for kernel, _ in launches}
    ledger = {"workload": workload, "host": "node", "pid": pid, "rank": None, "verified": True, "gpus": [gpu]}
    ledger |= {"format": 1, "calls": {}, "kernels": kernels, "copies": [], "libraries": []}
    (folder / f"ledger-node-{pid}.json").write_text(json.dumps(ledger))
