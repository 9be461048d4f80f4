"""Recordings of the CPU workloads, held to their ledgers."""

SAMPLED_COMPONENT = "sampling_cpu_clock"
BYTE_COMPONENTS = ("comm_data", "kokkos_memory")
