"""Fills a run folder: probe, build, launch. It judges nothing."""
