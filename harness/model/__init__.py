"""The format-independent model of a run's events: one table for each traced domain in each source."""
