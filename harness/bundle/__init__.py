"""Packs a run, without its secrets, into an archive to send with a bug report."""
