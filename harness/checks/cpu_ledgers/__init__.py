"""Compares recordings of the CPU workloads with their ledgers, the workloads' own records of what they did."""

SAMPLED_COMPONENT = "sampling_cpu_clock"
BYTES_COMPONENT = "kokkos_memory"
