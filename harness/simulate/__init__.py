"""Provides simulated machines, a mock profiler, and faults to inject into a profiler's files.

A simulated run is not evidence about real hardware.
"""
