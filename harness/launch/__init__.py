"""Probes the machine, builds a workload and launches it into a run folder. This package checks nothing."""
