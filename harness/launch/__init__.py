"""Probes the machine, builds a workload and launches it. This package fills run folders, but never checks them."""
