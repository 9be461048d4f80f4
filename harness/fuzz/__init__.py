"""Generates programs and settings, launches them, and reduces each failure to a reproducer."""
