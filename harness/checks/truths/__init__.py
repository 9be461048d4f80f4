"""Recordings of the CPU workloads, held to their ledgers."""
