"""Simulated machines, a stand-in for the profiler, and faults to put into its files. No evidence about the real one."""
