"""Faults that are generated from what a run's files hold: source by table by column by operation."""
