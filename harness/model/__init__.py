"""Presents a run's events in the same form for every file format.

Each source (a profiler's output file or a ledger) becomes one table per traced domain, such as kernels or HIP calls.
"""
