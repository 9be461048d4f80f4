"""Simulated machines, a mock profiler, and faults to inject into its files.

None of it is evidence about real hardware.
"""
