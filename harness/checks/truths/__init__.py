"""Recordings of the CPU workloads, held to their ledgers."""

SAMPLED_COMPONENT = "sampling_cpu_clock"
BYTES_COMPONENT = "kokkos_memory"
