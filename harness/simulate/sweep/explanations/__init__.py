"""Explains why certain faults of the sweep cannot be detected, with one module for each kind of data.

Each text says what the fault changes, why the result is still valid or cannot be contradicted, and that no check fails.
If another file or an invariant could reveal a fault, add a check instead of an explanation.
"""
