"""Implements the fault sweep, which generates faults for every column of every table in a run's files."""
